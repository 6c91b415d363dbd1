"""The `par-run` command."""

import json
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

import click
import cv2

from par_runtime.cli.common import (
    DIRECTORY,
    FILE,
    Command,
    engine_option,
    list_bundle_files,
    model_option,
    parse_size,
    parse_time,
    precision_option,
    print_status,
    threads_option,
)
from par_runtime.cli.display import PreviewWindows, require_display
from par_runtime.cli.output_paths import OutputPaths
from par_runtime.cli.signals import exit_on_signals
from par_runtime.cli.source_runner import SourceRunner
from par_runtime.core import InputError, LatencyLog, Size
from par_runtime.outputs import Annotator, format_latency_table
from par_runtime.pipeline import Model, Recognizer
from par_runtime.sources import (
    DEFAULT_TIMEOUT_SECONDS,
    DEMO_VIDEO,
    IMAGE_SEQUENCE_FPS,
    CameraMode,
    Source,
    read_mot,
)


def _parse_threshold(text: str) -> float:
    threshold = float(text)
    if not 0 < threshold <= 1:  # `click.FloatRange` accepts NaN.
        raise ValueError(f"it must be above 0 and at most 1, not {text}")
    return threshold


def _list_input_paths(
    sources: list[Source], bundle_directory: Path | None, boxes_path: Path | None
) -> list[Path]:
    paths = list_bundle_files(bundle_directory)
    if boxes_path:
        paths.append(boxes_path)
    for source in sources:
        if source.path:
            paths += [source.path, *source.image_paths]
    return paths


def _print_source_notes(sources: list[Source], fps: float | None) -> None:
    if any(source.path == DEMO_VIDEO for source in sources):
        print_status("The demo is a rendered clip.")
    if not fps and any(len(source.image_paths) > 1 for source in sources):
        print_status(
            f"Reading the images as a sequence at {IMAGE_SEQUENCE_FPS:g} fps; --fps overrides that."
        )


def _report_run(latency_log: LatencyLog, model: Model, output_paths: list[OutputPaths]) -> None:
    """Print the latency summary, write it to `--report`, and list the outputs that have content."""
    if not latency_log.frames:
        return
    report = latency_log.report(model.engines)
    print_status(format_latency_table(report))
    if report_path := output_paths[0].report:
        report_path.write_text(json.dumps(report, indent=2) + "\n", encoding="utf-8")
    unique_files = dict.fromkeys(path for paths in output_paths for path in paths.list_files())
    for path in unique_files:
        if path.is_file() and path.stat().st_size:
            print_status(f"wrote {path}")
    for paths in output_paths:
        if paths.has_gltf_files():
            print_status(f"wrote {paths.mesh_directory}")


@click.command(cls=Command)
@click.argument("source_names", metavar="SOURCE...", nargs=-1, required=True)
@click.option(
    "-o", "--output", type=FILE, help="JSON Lines, one line a frame; - is standard output."
)
@click.option("--video-out", type=FILE, help="The annotated video, as H.264 in MP4.")
@click.option(
    "--events-out", type=FILE, help="JSON Lines, one line an event; - is standard output."
)
@click.option("--mot-out", type=FILE, help="The tracks, in MOT format.")
@click.option("--timeline-out", type=FILE, help="A chart of the activities over time, as PNG.")
@click.option("--show", is_flag=True, help="Show a live preview window; Q or Esc ends the run.")
@model_option
@click.option("--boxes", type=FILE, help="A MOT file, whose boxes replace the detector.")
@click.option(
    "--threshold",
    type=_parse_threshold,
    metavar="SCORE",
    help="The score, above 0 and at most 1, from which a detected person is reported.  "
    "[default: the bundle's]",
)
@click.option(
    "--start",
    type=parse_time,
    metavar="TIME",
    help="Skip a recording's frames before this time, in seconds or as [H:]MM:SS.",
)
@click.option(
    "--end",
    type=parse_time,
    metavar="TIME",
    help="Stop at this time, counted from the source's first frame.",
)
@click.option(
    "--fps",
    type=float,
    help="A constant frame rate that overrides the source's timestamps.  "
    f"[default for a directory: {IMAGE_SEQUENCE_FPS:g}]",
)
@click.option(
    "--timeout",
    default=DEFAULT_TIMEOUT_SECONDS,
    show_default=True,
    help="Seconds without data after which a stream counts as disconnected.",
)
@click.option(
    "--reconnect",
    type=float,
    help="Seconds for which a disconnected camera or stream is retried, at the start too; inf is "
    "no limit.  [default: no limit, once it has delivered a frame]",
)
@click.option(
    "--ca-file", type=FILE, help="PEM certificates to trust for TLS, in place of the system's."
)
@click.option("--camera-size", type=parse_size, metavar="WxH", help="A camera's frame size.")
@click.option("--camera-fps", type=float, help="A camera's frame rate.")
@click.option("--camera-format", metavar="FOURCC", help="A camera's pixel format, such as MJPG.")
@engine_option
@precision_option
@threads_option
@click.option("--panorama", is_flag=True, help="Treat the left and right edges as adjacent.")
@click.option("--mesh", is_flag=True, help="Estimate each person's 3D body and keypoints.")
@click.option(
    "--mesh-out", type=DIRECTORY, help="A directory for one glTF file a frame; implies --mesh."
)
@click.option("--report", type=FILE, help="The latency summary, as JSON.")
def main(
    source_names: tuple[str, ...],
    output: Path | None,
    video_out: Path | None,
    events_out: Path | None,
    mot_out: Path | None,
    timeline_out: Path | None,
    show: bool,
    model: Path | None,
    boxes: Path | None,
    threshold: float | None,
    start: float | None,
    end: float | None,
    fps: float | None,
    timeout: float,
    reconnect: float | None,
    ca_file: Path | None,
    camera_size: Size | None,
    camera_fps: float | None,
    camera_format: str | None,
    engine: str,
    precision: str,
    threads: int | None,
    panorama: bool,
    mesh: bool,
    mesh_out: Path | None,
    report: Path | None,
) -> None:
    """Recognize the activity of each person, each group and the scene in every frame of SOURCE.

    SOURCE is a video, an image, a directory of images, a camera index, a stream URL, or `demo`.
    With no output option, results are written to a new directory under runs/.
    """
    camera_mode = CameraMode(camera_size, camera_fps, camera_format)
    sources = [
        Source(
            name,
            fps,
            timeout,
            reconnect,
            threads,
            ca_file=ca_file,
            camera_mode=camera_mode,
            start=start,
            end=end,
        )
        for name in source_names
    ]
    if boxes and len(sources) > 1:
        raise InputError(f"--boxes needs exactly one source, not {len(sources)}")
    if show:
        require_display()
    external_boxes = read_mot(boxes) if boxes else None
    requested_paths = OutputPaths(
        results=output,
        events=events_out,
        report=report,
        video=video_out,
        mot=mot_out,
        timeline=timeline_out,
        mesh_directory=mesh_out,
    )
    input_paths = _list_input_paths(sources, model, boxes)
    output_paths = requested_paths.expand_for_sources(len(sources), input_paths)
    _print_source_notes(sources, fps)
    cv2.setNumThreads(1)  # OpenCV's pool spins after each call, on cores that inference needs.
    with exit_on_signals(), ExitStack() as stack:
        loaded_model = Model(model, engine, threads=threads, precision=precision)
        stack.enter_context(loaded_model)
        for source in sources:  # They were validated before the model, which is slower to load.
            source.is_pinned = loaded_model.is_on_gpu
        create_recognizer = partial(
            Recognizer,
            loaded_model,
            panorama=panorama,
            mesh=mesh or bool(mesh_out),
            threshold=threshold,
        )
        windows = None
        if show:
            annotator = Annotator(loaded_model.settings, panorama)
            windows = stack.enter_context(closing(PreviewWindows(sources, annotator)))
        runner = SourceRunner(sources, output_paths, create_recognizer, external_boxes, windows)
        stack.callback(_report_run, runner.latency_log, loaded_model, output_paths)
        runner.run_sources()
