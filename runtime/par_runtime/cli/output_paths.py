"""Validation and creation of `par-run`'s output paths."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from par_runtime.cli.common import create_run_directory, validate_output_paths
from par_runtime.core import InputError
from par_runtime.outputs import STDOUT
from par_runtime.sources import Source


def _drop_unset(*paths: Path | None) -> list[Path]:
    return [path for path in paths if path]


def _append_index(path: Path | None, index: int) -> Path | None:
    return path.with_stem(f"{path.stem}-{index}") if path else None


@dataclass(kw_only=True)
class OutputPaths:
    """The output paths of one source. None disables an output."""

    # Shared by all sources
    results: Path | None
    events: Path | None
    report: Path | None
    # Separate for each source
    video: Path | None
    mot: Path | None
    timeline: Path | None
    mesh_directory: Path | None

    def list_files(self) -> list[Path]:
        """Return the output files, excluding standard output and the glTF files."""
        paths = self._list_shared_files() + self._list_per_source_files()
        return [path for path in paths if path != STDOUT]

    def has_gltf_files(self) -> bool:
        return self.mesh_directory is not None and any(self.mesh_directory.glob("*.glb"))

    def expand_for_sources(
        self, source_count: int, input_paths: Sequence[Path]
    ) -> list[OutputPaths]:
        """Return the paths of each source, suffixed with its index if there are several.

        Writes nothing. Raises `InputError` if an output would overwrite one of `input_paths` or
        another output.
        """
        self._validate_options(source_count)
        per_source = [self]
        if source_count > 1:
            per_source = [self._copy_for_source(index) for index in range(source_count)]
        files = self._list_shared_files()
        for paths in per_source:
            files += paths._list_per_source_files()
        validate_output_paths(files, input_paths)
        for paths in per_source:
            if paths.has_gltf_files():
                raise InputError(
                    f"{paths.mesh_directory} holds glTF files already; choose another directory"
                )
        return per_source

    def create_paths(self, source: Source, has_meshes: bool) -> None:
        """Create the directories and files, in a new run directory if no output was requested."""
        if not (self.results or self.events or self._list_per_source_files()):
            self._set_default_paths(source, has_meshes)
        if self.mesh_directory:
            self.mesh_directory.mkdir(parents=True, exist_ok=True)
        for path in self.list_files():
            path.parent.mkdir(parents=True, exist_ok=True)
            if not path.is_fifo():
                path.open("a").close()  # An unwritable output fails before another is truncated.

    def _list_shared_files(self) -> list[Path]:
        return _drop_unset(self.results, self.events, self.report)

    def _list_per_source_files(self) -> list[Path]:
        return _drop_unset(self.video, self.mot, self.timeline)

    def _validate_options(self, source_count: int) -> None:
        if STDOUT in (self.video, self.timeline, self.report, self.mesh_directory):
            raise InputError("only -o, --events-out and --mot-out can write to standard output")
        if self.mot == STDOUT and source_count > 1:
            raise InputError("--mot-out can write to standard output only with one source")
        if self.mesh_directory and self.mesh_directory.suffix.lower() in (".glb", ".gltf"):
            raise InputError(
                f"{self.mesh_directory}: --mesh-out names a directory, which gets one file a frame"
            )
        if self.timeline and self.timeline.suffix.lower() != ".png":
            raise InputError(f"{self.timeline}: --timeline-out must be a .png file")

    def _copy_for_source(self, source_index: int) -> OutputPaths:
        return replace(
            self,
            video=_append_index(self.video, source_index),
            mot=_append_index(self.mot, source_index),
            timeline=_append_index(self.timeline, source_index),
            mesh_directory=_append_index(self.mesh_directory, source_index),
        )

    def _set_default_paths(self, source: Source, has_meshes: bool) -> None:
        """A live source gets no video, and only a single image gets a glTF file."""
        run_name = source.path.resolve().stem if source.path else "live"
        run_directory = create_run_directory(run_name)
        self.results = run_directory / "results.jsonl"
        if not source.is_live:
            self.video = run_directory / "annotated.mp4"
        if has_meshes and not self.mesh_directory and len(source.image_paths) == 1:
            self.mesh_directory = run_directory
