"""Comparison of an engine's outputs with PyTorch's, at load, in `par-bench` and at export."""

from collections.abc import Iterable
from typing import NamedTuple

from par_runtime.bundle import TOLERANCE, ReferenceCase, measure_errors
from par_runtime.engines.base import Engine


class Verification(NamedTuple):
    """The largest error of any output in any case."""

    error: float
    output_name: str
    tolerance: float

    @property
    def passed(self) -> bool:
        return self.error <= self.tolerance

    def __str__(self) -> str:
        limit = f"the limit is {self.tolerance:g}"
        return f"{self.output_name} has an error of {self.error:.2g}; {limit}"


def verify_engine(engine: Engine, cases: Iterable[ReferenceCase]) -> Verification:
    graph = engine.graph
    errors: list[tuple[str, float]] = []
    for case in cases:
        person_count = len(case.inputs[graph.per_person_input]) if graph.per_person_input else 1
        actual = engine.run(case.inputs, person_count)
        errors += measure_errors(case, actual, graph.precision).items()
    output_name, error = max(errors, key=lambda item: item[1], default=("", 0.0))
    return Verification(error, output_name, TOLERANCE[graph.precision])
