"""The steps of an export: convert, quantize, write, verify and build engines."""

import tempfile
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from par_export.bundle_files import ExportedGraph, validate_output_directory, write_bundle_files
from par_export.conversion import convert_to_fp16, export_graph, fold_input_scaling
from par_export.engine_builder import build_engines
from par_export.graph_variants import GraphVariant
from par_export.quantization import CalibrationFrames, quantize_backbone
from par_export.verification import CaseGenerator, verify_bundle, verify_cases
from par_runtime.bundle import Bundle, ReferenceCase, Settings, serialize_reference_cases
from par_runtime.core import Arrays, BundleError, Size, replace_directory
from par_train.inference import build_export_module, build_graph_signature
from par_train.models import AnyNetwork

if TYPE_CHECKING:  # It imports Transformers, which is an extra.
    from par_export.conversion.hub_detector import HubDetector

FLOAT_PRECISIONS = ("fp32", "fp16")

ReferenceCases = dict[GraphVariant, list[ReferenceCase]]


def _export_detector(
    detector: HubDetector,
    case: ReferenceCase,
    precisions: Sequence[str],
    report: Callable[[str], None],
) -> ExportedGraph:
    """Export and verify the `detector` graph. If fp16 fails verification, fp32 replaces it."""
    graph = ExportedGraph("detector", detector.signature, {"fp32": detector.export_onnx(case)})
    width, height = detector.settings.size

    def verify_precision(precision: str) -> None:
        error = verify_cases(graph.select_precision(precision, (width, height)), [case])
        report(f"detector {precision} at {width}x{height} matches PyTorch to {error:.1e}")

    verify_precision("fp32")
    if "fp16" in precisions:
        graph.onnx["fp16"] = convert_to_fp16(graph.onnx["fp32"])
        try:
            verify_precision("fp16")
        except BundleError as error:
            report(f"keeping fp32: {error}")
            del graph.onnx["fp16"]
        else:
            if "fp32" not in precisions:
                del graph.onnx["fp32"]
    return graph


def _export_precisions(
    network: AnyNetwork, graph_name: str, precisions: Iterable[str], example_inputs: Arrays
) -> ExportedGraph:
    signature = build_graph_signature(network, build_export_module(network, graph_name))
    onnx = {
        precision: export_graph(network, graph_name, precision, example_inputs)
        for precision in precisions
    }
    return ExportedGraph(graph_name, signature, onnx)


def _add_quantized_precisions(
    backbone: ExportedGraph,
    frames: CalibrationFrames,
    cases: ReferenceCases,
    settings: Settings,
    report: Callable[[str], None],
) -> None:
    """Add uint8 and int8 to `backbone`, which must have fp32 and fp16."""
    # The reference inputs are calibrated on too: a graph that clips them is rejected as it loads.
    reference_inputs = [cases["backbone", size][0].inputs for size in settings.backbone_sizes]
    frames = frames._replace(calibration=frames.calibration + reference_inputs)
    fp32_graph = backbone.select_precision("fp32")
    quantized = quantize_backbone(fp32_graph, backbone.onnx["fp16"], frames, settings)
    for precision, (onnx, errors) in quantized.items():
        backbone.onnx[precision] = onnx
        backbone.quantization_errors[precision] = errors
        summary = ", ".join(f"{name} {points:g}" for name, points in errors.items())
        report(f"backbone {precision} quantization error, in points: {summary}")


def _export_backbone(
    network: AnyNetwork,
    cases: ReferenceCases,
    precisions: Sequence[str],
    calibration: CalibrationFrames | None,
    report: Callable[[str], None],
) -> ExportedGraph:
    example_inputs = cases["backbone", network.settings.input.sizes[0]][-1].inputs
    # Quantization starts from both float precisions, even if the bundle stores only one.
    temporary_precisions = set(FLOAT_PRECISIONS) - set(precisions) if calibration else set()
    all_precisions = [*precisions, *temporary_precisions]
    backbone = _export_precisions(network, "backbone", all_precisions, example_inputs)
    if calibration is not None:
        _add_quantized_precisions(backbone, calibration, cases, network.settings, report)
    # Folding comes last, so that its rounding does not affect the calibration.
    backbone.onnx = {
        precision: fold_input_scaling(onnx)
        for precision, onnx in backbone.onnx.items()
        if precision not in temporary_precisions
    }
    return backbone


def export_bundle(
    network: AnyNetwork,
    output_directory: Path,
    precisions: Sequence[str],
    engine_sizes: Sequence[Size],
    report: Callable[[str], None],
    detector: HubDetector | None = None,
    calibration: CalibrationFrames | None = None,
) -> None:
    """Write `network` as a bundle. `output_directory` changes only if every step succeeds.

    Args:
        network: The network to export.
        output_directory: A directory that is missing, empty, or contains only a bundle.
        precisions: "fp32", "fp16" or both.
        engine_sizes: The backbone's input sizes to build TensorRT engines for. If it is empty,
            no engine is built.
        report: Called with each status message.
        detector: A model that detects people in place of the backbone.
        calibration: If present, the backbone is also written in 8 bits.
    """
    output_directory = output_directory.resolve()
    validate_output_directory(output_directory)
    output_directory.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=output_directory.parent, prefix=".export-") as temporary:
        report("exporting the ONNX graphs")
        settings = network.settings
        generator = CaseGenerator(network)
        cases = generator.create_stored_cases()
        graphs = []
        if detector is not None:
            case = detector.create_case(generator.image)
            cases["detector", detector.settings.size] = [case]
            settings = detector.add_to_settings(settings)
            graphs.append(_export_detector(detector, case, precisions, report))
        graphs.append(_export_backbone(network, cases, precisions, calibration, report))
        for name in settings.mesh_graphs + settings.label_graphs:
            graphs.append(
                _export_precisions(network, name, precisions, cases[name, None][-1].inputs)
            )
        serialized_cases = serialize_reference_cases(generator.image, cases)

        staging_directory = Path(temporary, "new")
        staging_directory.mkdir()
        write_bundle_files(staging_directory, network, settings, graphs, serialized_cases)
        bundle = Bundle(staging_directory)
        verify_bundle(bundle, generator, precisions, engine_sizes, report)
        if engine_sizes:
            build_engines(bundle, engine_sizes, report)
        validate_output_directory(output_directory)  # It may have changed during the export.
        replace_directory(staging_directory, output_directory)
