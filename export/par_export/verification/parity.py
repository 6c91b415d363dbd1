"""Parity checks. Each raises `BundleError` if an output's error exceeds the tolerance."""

import itertools
import os
from collections.abc import Callable, Iterable, Sequence

from par_export.graph_variants import list_graph_variants
from par_export.verification.cases import CaseGenerator
from par_export.verification.fp16_emulation import Fp16EmulationBackend
from par_runtime.bundle import Bundle, OnnxGraph, ReferenceCase, load_reference_cases
from par_runtime.core import BundleError, Size
from par_runtime.engines import CpuBackend, Engine, verify_engine

NONZERO_PERSON_COUNTS = (1, 20, 64)
PERSON_COUNTS = (0, *NONZERO_PERSON_COUNTS)


def _create_cpu_engine(graph: OnnxGraph) -> Engine:
    return Engine(graph, CpuBackend(graph, 0, os.process_cpu_count() or 1))


def _require_parity(engine: Engine, cases: Iterable[ReferenceCase], condition: str) -> float:
    """Return the largest error. `condition` describes `cases` in the error message."""
    graph = engine.graph
    verification = verify_engine(engine, cases)
    if not verification.passed:
        raise BundleError(
            f"{graph.name} in {graph.precision} differs from PyTorch {condition}: {verification}"
        )
    return verification.error


def verify_cases(graph: OnnxGraph, cases: Iterable[ReferenceCase]) -> float:
    """Return the largest error of `graph` on `cases`."""
    return _require_parity(_create_cpu_engine(graph), cases, "on the reference cases")


def verify_graph(graph: OnnxGraph, generator: CaseGenerator) -> float:
    """Return the largest error of `graph` for `PERSON_COUNTS`, with and without padding."""
    engine = _create_cpu_engine(graph)
    errors = []
    for person_count in PERSON_COUNTS:
        cases = generator.create_cases(graph.name, graph.size, person_count)
        for is_padded in (False, True):
            engine.backend.fixed_shapes = is_padded
            condition = f"with {person_count} people, {'padded' if is_padded else 'unpadded'}"
            errors.append(_require_parity(engine, cases, condition))
    return max(errors)


def verify_fp16_arithmetic(graph: OnnxGraph, generator: CaseGenerator) -> tuple[float, float]:
    """Return the largest error and the largest fp16 magnitude of `graph` under fp16 emulation.

    The magnitude covers extreme inputs too. An overflow raises `BundleError`.
    """
    backend = Fp16EmulationBackend(graph)
    cases = itertools.chain.from_iterable(
        generator.create_cases(graph.name, graph.size, count) for count in NONZERO_PERSON_COUNTS
    )
    error = _require_parity(Engine(graph, backend), cases, "in fp16 arithmetic")
    for inputs in generator.create_extreme_inputs(graph.name, graph.size):
        backend.run(inputs)
    return error, backend.max_magnitude


def verify_bundle(
    bundle: Bundle,
    generator: CaseGenerator,
    float_precisions: Sequence[str],
    engine_sizes: Sequence[Size],
    report: Callable[[str], None],
) -> None:
    """Verify every graph of the network, in every precision.

    Float backbones run at the first input size, the last, and `engine_sizes`. 8-bit backbones run
    on the stored cases of every size, as they will when a model loads.
    """
    settings = bundle.settings
    first_size = settings.input.sizes[0]
    sizes = dict.fromkeys([first_size, settings.input.sizes[-1], *engine_sizes])
    variants = list_graph_variants(settings, sizes)
    for (name, size), precision in itertools.product(variants, float_precisions):
        graph = bundle.load_graph(name, precision, size)
        error = verify_graph(graph, generator)
        size_text = f" at {size[0]}x{size[1]}" if size else ""
        report(f"{name} {precision}{size_text} matches PyTorch to {error:.1e}")
        if precision == "fp16" and size in (None, first_size):
            error, magnitude = verify_fp16_arithmetic(graph, generator)
            report(f"  and to {error:.1e} in fp16 arithmetic, with values up to {magnitude:.0f}")
    quantized_precisions = bundle.get_quantization_errors("backbone")
    for size, precision in itertools.product(settings.backbone_sizes, quantized_precisions):
        graph = bundle.load_graph("backbone", precision, size)
        verify_cases(graph, load_reference_cases(bundle, graph))
