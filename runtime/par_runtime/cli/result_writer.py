"""Writing one source's results to each of `par-run`'s outputs."""

import json
import math
from collections.abc import Mapping
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import Any

from par_runtime.cli.output_paths import OutputPaths
from par_runtime.cli.threading_utils import BackgroundWorker
from par_runtime.core import Scene
from par_runtime.outputs import (
    Annotator,
    LineWriter,
    Timeline,
    VideoWriter,
    format_mot_rows,
    save_gltf,
)
from par_runtime.pipeline import Recognizer
from par_runtime.recognition import Events
from par_runtime.sources import Frame, Source


class ResultWriter(ExitStack):
    """A context manager that owns one source's outputs.

    Create it after the first result, so that a run that fails to start modifies no file.
    """

    def __init__(
        self,
        source: Source,
        stream_index: int | None,
        paths: OutputPaths,
        recognizer: Recognizer,
        shared_writers: Mapping[Path, LineWriter],
    ) -> None:
        """`stream_index` is None for an only source. The caller closes `shared_writers`."""
        super().__init__()
        paths.create_paths(source, recognizer.mesh)
        self._source = source
        self._stream_index = stream_index
        self._paths = paths
        self._is_panorama = recognizer.panorama
        self._annotator = Annotator(recognizer.model.settings, recognizer.panorama)
        self._events = Events()
        self._timeline = Timeline()
        self._last_time = 0.0
        self._first_time = math.inf
        self._line_writers = dict(shared_writers)
        for path in (paths.results, paths.events, paths.mot):
            if path and path not in self._line_writers:
                self._line_writers[path] = self.enter_context(closing(LineWriter(path)))
        if paths.timeline:
            self.callback(self._save_timeline, paths.timeline)
        self._video_writer: VideoWriter | None = None
        if paths.video:
            video_writer = VideoWriter(paths.video, source.is_live, source.thread_count)
            self._video_writer = self.enter_context(closing(video_writer))
        # Entered last, so that its jobs finish before the video is closed.
        self._worker = self.enter_context(closing(BackgroundWorker()))

    def write_result(self, frame: Frame, scene: Scene) -> None:
        """Write the text outputs now, and queue the video frame and the glTF file."""
        paths = self._paths
        self._first_time = min(self._first_time, scene.time)
        self._last_time = scene.time
        if paths.results:
            record = self._create_record(frame, scene)
            self._line_writers[paths.results].write_lines([json.dumps(record)])
        if paths.mot:
            self._line_writers[paths.mot].write_lines(format_mot_rows(scene))
        if paths.events or paths.timeline:
            self._write_events(frame, scene)
        if paths.video or paths.mesh_directory:
            self._worker.submit_job(partial(self._write_video_and_meshes, frame, scene))

    def _get_source_fields(self, frame: Frame) -> dict[str, Any]:
        image_paths = self._source.image_paths
        name = str(image_paths[frame.index]) if image_paths else self._source.name
        fields: dict[str, Any] = {"source": name}
        if self._stream_index is not None:
            fields["stream"] = self._stream_index
        return fields

    def _create_record(self, frame: Frame, scene: Scene) -> dict[str, Any]:
        record = scene.to_dict() | self._get_source_fields(frame)
        if not self._source.path:
            record["dropped"] = frame.dropped
        if self._is_panorama:
            record["panorama"] = True
        return record

    def _write_events(self, frame: Frame, scene: Scene) -> None:
        events = self._events.update(scene)
        if self._paths.events:
            source_fields = self._get_source_fields(frame)
            lines = [json.dumps(event.to_dict() | source_fields) for event in events]
            self._line_writers[self._paths.events].write_lines(lines)
        if self._paths.timeline:
            self._timeline.add_events(events)

    def _write_video_and_meshes(self, frame: Frame, scene: Scene) -> None:
        if self._video_writer:
            image = self._annotator(frame.image, scene)
            self._video_writer.write_frame(image, frame.time - self._first_time)
        if self._paths.mesh_directory and scene.people:
            save_gltf(scene, self._paths.mesh_directory / f"{scene.frame:06}.glb")

    def _save_timeline(self, path: Path) -> None:
        self._timeline.add_events(self._events.finish())
        start_time = min(self._first_time, self._last_time)
        path.write_bytes(self._timeline.render_png(self._source.name, self._last_time, start_time))
