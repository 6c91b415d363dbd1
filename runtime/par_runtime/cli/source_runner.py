"""Running `par-run`'s sources in threads, so that the main thread can handle signals."""

import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, closing
from time import perf_counter

from tqdm import tqdm

from par_runtime.cli.common import print_status
from par_runtime.cli.display import PreviewWindows
from par_runtime.cli.output_paths import OutputPaths
from par_runtime.cli.result_writer import ResultWriter
from par_runtime.cli.threading_utils import prefetch
from par_runtime.core import LatencyLog, PersonBoxes, Scene, SourceError, get_image_size
from par_runtime.outputs import LineWriter
from par_runtime.pipeline import Recognizer
from par_runtime.sources import EMPTY_PERSON_BOXES, POLL_INTERVAL_SECONDS, Frame, Source

_PREVIEW_POLL_INTERVAL_SECONDS = 0.005
_PROGRESS_INTERVAL_SECONDS = 0.5


class SourceRunner:
    """Runs each camera and URL in its own thread, and the files sequentially in one more."""

    def __init__(
        self,
        sources: Sequence[Source],
        output_paths: Sequence[OutputPaths],
        create_recognizer: Callable[[], Recognizer],
        external_boxes: Mapping[int, PersonBoxes] | None,
        windows: PreviewWindows | None,
    ) -> None:
        """`output_paths` has one entry for each source. `external_boxes` is by frame index."""
        self.latency_log = LatencyLog()
        self._sources = sources
        self._output_paths = output_paths
        self._create_recognizer = create_recognizer
        self._external_boxes = external_boxes
        self._windows = windows
        self._has_multiple_sources = len(sources) > 1
        self._stop = threading.Event()
        self._statistics_lock = threading.Lock()
        shared_paths = (output_paths[0].results, output_paths[0].events)
        self._shared_writers = {path: LineWriter(path) for path in shared_paths if path}

    def run_sources(self) -> None:
        """Process every source. Raises `SourceError` at the end if any of them failed."""
        with ExitStack() as stack:
            for writer in self._shared_writers.values():
                stack.callback(writer.close)
            progress_bar: tqdm[None] = tqdm(
                unit="frame",
                mininterval=_PROGRESS_INTERVAL_SECONDS,
                delay=_PROGRESS_INTERVAL_SECONDS,
                disable=None,
            )
            stack.enter_context(progress_bar)
            file_executor = stack.enter_context(ThreadPoolExecutor(1))
            live_executor = stack.enter_context(ThreadPoolExecutor(len(self._sources)))
            stack.callback(self._stop.set)  # runs before the executors join their threads
            futures = []
            for source_index, source in enumerate(self._sources):
                executor = file_executor if source.path else live_executor
                futures.append(executor.submit(self._try_source, source_index, progress_bar))
            self._wait_for_sources(futures)
        failure_count = sum(not future.result() for future in futures)
        if failure_count:
            raise SourceError(f"{failure_count} of {len(futures)} sources failed")

    def _wait_for_sources(self, futures: list[Future[bool]]) -> None:
        """Return when `futures` are done or the user has closed the preview."""
        timeout = _PREVIEW_POLL_INTERVAL_SECONDS if self._windows else POLL_INTERVAL_SECONDS
        while wait(futures, timeout).not_done or self._is_previewing_single_image():
            if self._windows and not self._windows.refresh():
                return

    def _is_previewing_single_image(self) -> bool:
        """A single image stays in its window until the user closes it."""
        if not self._windows or self._stop.is_set():
            return False
        return len(self._sources[-1].image_paths) == 1 and self.latency_log.frames > 0

    def _try_source(self, source_index: int, progress_bar: tqdm[None]) -> bool:
        """Return False if one of multiple sources is unreadable. Other errors stop all sources."""
        try:
            if not self._stop.is_set():
                self._process_source(source_index, progress_bar)
        except Exception as error:
            if self._has_multiple_sources and isinstance(error, SourceError):
                print_status(f"Error: {error}")
                return False
            self._stop.set()
            raise
        return True

    def _process_source(self, source_index: int, progress_bar: tqdm[None]) -> None:
        source = self._sources[source_index]
        recognizer = self._create_recognizer()
        frames = source.read_frames(self._stop)
        if source.path:  # A live source has its own thread, and prefetching would add lag.
            frames = prefetch(frames)
        with closing(frames), ExitStack() as stack:
            writer = None
            read_start_time = perf_counter()
            for frame in frames:
                decode_ms = (perf_counter() - read_start_time) * 1e3
                if writer is None:  # Keeps engine preparation out of the first frame's latency.
                    recognizer.warmup(get_image_size(frame.image))
                scene = self._recognize_frame(recognizer, frame)
                scene.frame = frame.index  # The recognizer counts from `--start`.
                if writer is None:
                    writer = stack.enter_context(self._create_writer(source_index, recognizer))
                    progress_bar.total = self._get_progress_total(source, frame.index)
                writer.write_result(frame, scene)
                if self._windows:
                    self._windows.submit_frame(source_index, frame.image, scene)
                with self._statistics_lock:
                    self.latency_log.add(scene.latency_ms, decode_ms)
                    progress_bar.update()
                read_start_time = perf_counter()
        if source.is_exhausted and not self._stop.is_set():
            self._report_unused_boxes(source, frame_count=frame.index + 1)

    def _get_progress_total(self, source: Source, first_index: int) -> int | None:
        """Return the number of frames to process, or None if it is not known in advance."""
        if self._has_multiple_sources or source.frame_count is None or source.end is not None:
            return None
        return max(source.frame_count - first_index, 0)

    def _report_unused_boxes(self, source: Source, frame_count: int) -> None:
        """Report rows past the end of `source`, which suggest the boxes of another video."""
        boxes = self._external_boxes or {}
        row_count = sum(len(boxes[index].boxes) for index in boxes if index >= frame_count)
        if row_count:
            print_status(
                f"Warning: {source.name} ends at frame {frame_count}, but --boxes continues to "
                f"frame {max(boxes) + 1}; unused rows: {row_count}"
            )

    def _recognize_frame(self, recognizer: Recognizer, frame: Frame) -> Scene:
        if self._external_boxes is None:
            return recognizer(frame.image, frame.time)
        people = self._external_boxes.get(frame.index, EMPTY_PERSON_BOXES)
        return recognizer(
            frame.image, frame.time, boxes=people.boxes, ids=people.ids, scores=people.scores
        )

    def _create_writer(self, source_index: int, recognizer: Recognizer) -> ResultWriter:
        source = self._sources[source_index]
        stream_index = source_index if self._has_multiple_sources else None
        paths = self._output_paths[source_index]
        return ResultWriter(source, stream_index, paths, recognizer, self._shared_writers)
