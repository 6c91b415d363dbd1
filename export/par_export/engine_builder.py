"""Ahead-of-time building of a bundle's TensorRT engines."""

import itertools
from collections.abc import Callable, Sequence

from par_export.graph_variants import list_graph_variants
from par_runtime.bundle import Bundle
from par_runtime.core import Size
from par_runtime.engines import tensorrt_plans


def list_engine_targets() -> list[str]:
    """Return the GPU architectures to build for, or raise `EngineError` if there are none.

    TensorRT-RTX builds for any GPU from Turing on, whereas TensorRT builds for the local one.
    """
    if tensorrt_plans.is_rtx_installed():
        return [tensorrt_plans.TURING, tensorrt_plans.AMPERE_AND_LATER]
    return [tensorrt_plans.select_local_target()]


def build_engines(
    bundle: Bundle, backbone_sizes: Sequence[Size], report: Callable[[str], None]
) -> None:
    """Write a plan into the bundle's directory for each graph, GPU precision and target."""
    targets = list_engine_targets()
    variants = list_graph_variants(bundle.settings, backbone_sizes)
    if detector := bundle.settings.detection.external_detector:
        variants.append(("detector", detector.size))
    for name, size in variants:
        has_int8 = "int8" in bundle.get_quantization_errors(name)
        precisions = ["fp16", "int8"] if has_int8 else ["fp16"]
        for precision, target in itertools.product(precisions, targets):
            graph = bundle.load_graph(name, precision, size)
            if target == tensorrt_plans.TURING and graph.precision == "fp32":
                report(f"no {name} engine for Turing, where TensorRT-RTX needs fp16")
                continue
            plan = tensorrt_plans.build_plan(graph, target)
            plan_name = tensorrt_plans.get_plan_name(graph, target)
            path = tensorrt_plans.save_plan(bundle.directory, plan_name, plan)
            report(f"built {path.name}")
