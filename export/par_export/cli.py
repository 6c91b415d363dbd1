"""The `par-export` command."""

from collections.abc import Sequence
from pathlib import Path

import click

from par_export.engine_builder import list_engine_targets
from par_runtime.bundle import Settings
from par_runtime.cli.common import DIRECTORY, FILE, Command, parse_size, print_status, require_extra
from par_runtime.core import EngineError, Size
from par_train.cli.common import smpl_option

DEFAULT_PRECISIONS = ("fp16", "fp32")
DEFAULT_FRAME_SIZES = ((640, 480), (1280, 720))


def _select_engine_sizes(settings: Settings, frame_sizes: Sequence[Size]) -> list[Size]:
    """Return the backbone's input sizes for `frame_sizes`, or none if TensorRT cannot build."""
    try:
        list_engine_targets()
    except EngineError as error:
        print_status(f"building no engines: {error}")
        return []
    sizes = {settings.input.create_letterbox(size).input_size for size in frame_sizes}
    if settings.detection.downscaled_view_size:
        sizes.add(settings.detection.downscaled_view_size)
    return sorted(sizes)


@click.command(cls=Command)
@click.argument("checkpoint", metavar="CKPT", type=FILE)
@click.option(
    "-o", "--output", "output_directory", type=DIRECTORY, default="bundle", show_default=True
)
@click.option(
    "--precision",
    "precisions",
    type=click.Choice([*DEFAULT_PRECISIONS, "int8"]),
    multiple=True,
    help="May be repeated. By default fp32 for CPUs and fp16 for GPUs; int8 is added to those.",
)
@click.option(
    "--calibrate",
    "calibration_source",
    metavar="VIDEO",
    help="A video or a directory of images that is representative of the input. Implies int8.",
)
@click.option(
    "--size",
    "frame_sizes",
    type=parse_size,
    multiple=True,
    metavar="WxH",
    help="Frame size to build engines for; may be repeated. By default 4:3 and 16:9.",
)
@smpl_option
@click.option("--no-engines", is_flag=True, help="Leave TensorRT engines to be built on first use.")
@click.option(
    "--detector",
    "detector_name",
    metavar="NAME_OR_DIRECTORY",
    help="A Hugging Face object-detection model that detects the people.",
)
@click.option("--detector-size", type=parse_size, metavar="WxH", help="The detector's input size.")
@click.option(
    "--detector-threshold",
    type=click.FloatRange(0, 1, min_open=True),
    help="By default 0.9 for softmax scores such as DETR's, and 0.5 for others.",
)
@click.option(
    "--detector-label",
    "detector_labels",
    multiple=True,
    help="The detector's person class, if that is not `person`; may be repeated.",
)
def main(
    checkpoint: Path,
    output_directory: Path,
    precisions: tuple[str, ...],
    calibration_source: str | None,
    frame_sizes: tuple[Size, ...],
    smpl: Path | None,
    no_engines: bool,
    detector_name: str | None,
    detector_size: Size | None,
    detector_threshold: float | None,
    detector_labels: tuple[str, ...],
) -> None:
    """Convert a par-edge or ROMP checkpoint to a bundle, and verify it against PyTorch."""
    require_extra("train", "torch", "timm", "onnx", "onnx_ir", "onnxscript", "scipy")
    from par_export.bundle_writer import export_bundle
    from par_export.quantization import read_calibration_frames
    from par_train.checkpoints import load_weights

    if detector_name is None and (detector_size or detector_threshold or detector_labels):
        raise click.UsageError("the --detector-* options need --detector")
    if "int8" in precisions and calibration_source is None:
        raise click.UsageError("int8 needs frames to calibrate on: add --calibrate VIDEO")
    network = load_weights(checkpoint, smpl)

    calibration = None
    if calibration_source is not None:
        calibration = read_calibration_frames(calibration_source, network.settings)

    detector = None
    if detector_name is not None:
        require_extra("teacher", "transformers")
        from par_export.conversion.hub_detector import HubDetector

        detector = HubDetector(detector_name, detector_size, detector_threshold, detector_labels)

    engine_sizes = []
    if not no_engines:
        engine_sizes = _select_engine_sizes(network.settings, frame_sizes or DEFAULT_FRAME_SIZES)
    float_precisions = [precision for precision in DEFAULT_PRECISIONS if precision in precisions]
    export_bundle(
        network,
        output_directory,
        float_precisions or DEFAULT_PRECISIONS,
        engine_sizes,
        print_status,
        detector,
        calibration,
    )
    print_status(f"wrote {output_directory}")
