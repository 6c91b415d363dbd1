"""Reading and verifying the directory that `par-export` writes."""

import hashlib
import io
import json
import re
from pathlib import Path
from typing import Any, Literal

import msgspec
import numpy as np

from par_runtime.bundle.onnx_graph import OnnxGraph
from par_runtime.bundle.stored_keys import parse_settings
from par_runtime.core import ASSETS_DIRECTORY, Array, BundleError, Size

BUNDLE_FORMAT = 7
FIRST_FORMAT_WITH_CHECKSUM = 5
MANIFEST_FILE = "bundle.json"
FACES_FILE = "faces.npy"
DEFAULT_BUNDLE = ASSETS_DIRECTORY / "edge"
# ONNX's key for an external weight file, after its length in either protobuf varint encoding
_EXTERNAL_DATA = re.compile(rb"location(?:(?<=\x08location)|(?<=[\x88\x80]\x00location))")

_StoredSignature = dict[str, tuple[Literal["uint8", "int32", "float32"], tuple[int | str, ...]]]


class _GraphEntry(msgspec.Struct):
    files: dict[str, str]  # by precision
    inputs: _StoredSignature
    outputs: _StoredSignature
    quantization_errors: dict[str, dict[str, float]] = msgspec.field(default={}, name="losses")


class _Manifest(msgspec.Struct):
    settings: dict[str, Any]
    graphs: dict[str, _GraphEntry]
    files: dict[str, str]  # SHA-256 by file name


def compute_digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def add_checksum(manifest: dict[str, Any]) -> dict[str, Any]:
    """Return `manifest` with "sha256" set to the digest of its other entries."""
    entries = {key: value for key, value in manifest.items() if key != "sha256"}
    return entries | {"sha256": compute_digest(json.dumps(entries, sort_keys=True).encode())}


class Bundle:
    def __init__(self, directory: Path = DEFAULT_BUNDLE) -> None:
        self.directory = directory
        try:
            stored = json.loads((directory / MANIFEST_FILE).read_bytes())
            if stored["format"] > BUNDLE_FORMAT:
                raise BundleError(f"{directory}: format {stored['format']} needs a newer par-edge")
            manifest = msgspec.convert(stored, _Manifest)
            for name in manifest.files:
                self._validate_file_name(name)
            has_checksum = stored["format"] >= FIRST_FORMAT_WITH_CHECKSUM or "sha256" in stored
            if has_checksum and stored != add_checksum(stored):
                path = directory / MANIFEST_FILE
                raise BundleError(f"{path}: damaged or changed since it was exported")
            self.settings = parse_settings(manifest.settings)
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise BundleError(f"{directory}: not a bundle from par-export ({error})") from error
        self.file_digests = manifest.files
        self._graphs = manifest.graphs

    def _validate_file_name(self, name: str) -> None:
        """Installers may symlink every file, so a link may resolve beside the manifest's target."""
        manifest_target = (self.directory / MANIFEST_FILE).resolve()
        allowed_directories = self.directory.resolve(), manifest_target.parent
        target = (self.directory / name).resolve()
        if Path(name).name != name or target.parent not in allowed_directories:
            raise BundleError(f"{self.directory}: {name!r} is outside the bundle's directory")

    def verify_files(self) -> None:
        """Raise `BundleError` if any file is missing or does not match its digest."""
        for name in self.file_digests:
            self.read_file(name)

    def read_file(self, name: str) -> bytes:
        """Return one of the bundle's files, verified against its digest."""
        if name not in self.file_digests:
            raise BundleError(f"{self.directory}: {name!r} is not one of the bundle's files")
        path = self.directory / name
        if not path.is_file():
            raise BundleError(f"{path}: the file is missing")
        try:
            data = path.read_bytes()
        except OSError as error:
            raise BundleError(f"{path}: {error.strerror}") from error
        if compute_digest(data) != self.file_digests[name]:
            raise BundleError(f"{path}: damaged or changed since it was exported")
        return data

    def load_faces(self) -> Array:
        """Return the triangles [F, 3] of the `mesh` graph's vertices."""
        faces: Array = np.load(io.BytesIO(self.read_file(FACES_FILE)))
        return faces

    def _get_entry(self, name: str) -> _GraphEntry:
        entry = self._graphs.get(name)
        if entry is None or not entry.files:
            raise BundleError(f"{self.directory}: it lacks the {name} graph")
        return entry

    def get_quantization_errors(self, name: str) -> dict[str, float]:
        """Return, for each 8-bit precision of graph `name`, its largest error in points."""
        errors = self._get_entry(name).quantization_errors
        return {precision: max(points.values()) for precision, points in errors.items()}

    def load_graph(self, name: str, precision: str, size: Size | None = None) -> OnnxGraph:
        """Return graph `name` in `precision`, or else in the first precision that is listed."""
        entry = self._get_entry(name)
        if precision not in entry.files:
            precision = next(iter(entry.files))
        file_name = entry.files[precision]
        onnx = self.read_file(file_name)
        if _EXTERNAL_DATA.search(onnx):
            path = self.directory / file_name
            raise BundleError(f"{path}: it names a file outside the bundle's directory")
        return OnnxGraph(
            name, precision, size, onnx, dict(entry.inputs), dict(entry.outputs), self.directory
        )
