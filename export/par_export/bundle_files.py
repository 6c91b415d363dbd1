"""The files in a bundle's directory, and the manifest that lists them."""

import io
import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from par_runtime.bundle import (
    BUNDLE_FORMAT,
    FACES_FILE,
    MANIFEST_FILE,
    REFERENCE_FILE,
    GraphSignature,
    OnnxGraph,
    Settings,
    add_checksum,
    compute_digest,
    serialize_settings,
)
from par_runtime.core import InputError, Size
from par_train.models import AnyNetwork

GRAPH_NAMES = ("backbone", "detector", "pose", "mesh", "graph", "dann")


@dataclass
class ExportedGraph:
    """A graph in all of its precisions, which are the keys of both dictionaries."""

    name: str
    signature: GraphSignature
    onnx: dict[str, bytes]
    quantization_errors: dict[str, dict[str, float]] = field(default_factory=dict)

    def select_precision(self, precision: str, size: Size | None = None) -> OnnxGraph:
        onnx = self.onnx[precision]
        return OnnxGraph(self.name, precision, size, onnx, directory=Path(), **self.signature)

    def get_file_name(self, precision: str) -> str:
        return f"{self.name}.onnx" if precision == "fp32" else f"{self.name}.{precision}.onnx"

    def create_manifest_entry(self) -> dict[str, Any]:
        file_names = {precision: self.get_file_name(precision) for precision in self.onnx}
        entry: dict[str, Any] = {"files": file_names, **self.signature}
        if self.quantization_errors:
            entry["losses"] = self.quantization_errors
        return entry


def write_bundle_files(
    directory: Path,
    network: AnyNetwork,
    settings: Settings,
    graphs: list[ExportedGraph],
    serialized_cases: bytes,
) -> None:
    """Write `graphs`, the reference cases, the mesh faces of `network`, and the manifest."""
    files = {REFERENCE_FILE: serialized_cases}
    if network.body is not None:
        buffer = io.BytesIO()
        np.save(buffer, network.body.faces.numpy())
        files[FACES_FILE] = buffer.getvalue()
    for graph in graphs:
        files |= {graph.get_file_name(precision): onnx for precision, onnx in graph.onnx.items()}
    manifest = {
        "format": BUNDLE_FORMAT,
        "settings": serialize_settings(settings),
        "graphs": {graph.name: graph.create_manifest_entry() for graph in graphs},
        "files": {name: compute_digest(content) for name, content in files.items()},
        "training": network.training_record,
    }
    files[MANIFEST_FILE] = json.dumps(add_checksum(manifest), indent=1).encode() + b"\n"
    for name, content in files.items():
        (directory / name).write_bytes(content)


def _is_bundle_file(name: str) -> bool:
    is_graph_file = name.split(".")[0] in GRAPH_NAMES and name.endswith((".onnx", ".engine"))
    return is_graph_file or name in (MANIFEST_FILE, REFERENCE_FILE, FACES_FILE)


def validate_output_directory(directory: Path) -> None:
    """Raise `InputError` unless `directory` is missing, empty, or contains only a bundle."""
    names = {path.name for path in directory.glob("*")}
    if names and not (MANIFEST_FILE in names and all(map(_is_bundle_file, names))):
        raise InputError(
            f"{directory} contains files that are not part of a bundle; "
            "specify another output directory"
        )
