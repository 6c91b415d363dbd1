"""The protocol that back ends implement, and the validation and padding that they share."""

import threading
from bisect import bisect_left
from collections.abc import Callable, Mapping
from functools import cache, partial
from typing import Any, Protocol

import numpy as np

from par_runtime.bundle import OnnxGraph
from par_runtime.core import MAX_PEOPLE, Array, Arrays, EngineError, ParError

BUCKETS = (16, 32, 64, 128, MAX_PEOPLE)

EngineInputs = Mapping[str, Array]


class Backend(Protocol):
    name: str
    device: str
    fixed_shapes: bool  # If True, each shape is prepared once, so people are padded to a bucket.

    def run(self, inputs: EngineInputs, person_count: int) -> Arrays:
        """Return the graph's outputs by name. The caller owns the arrays."""

    def close(self) -> None: ...


def get_buckets(graph: OnnxGraph) -> tuple[int, ...]:
    """Return the person counts that a back end with fixed shapes prepares `graph` for.

    The cost of a graph that takes a whole image hardly depends on the count, so it has only one.
    """
    return BUCKETS if graph.per_person_input and not graph.size else (MAX_PEOPLE,)


def _pad_array(array: Array, shape: tuple[int, ...]) -> Array:
    if array.shape == shape:
        return array
    padded = np.zeros(shape, array.dtype)
    padded[tuple(map(slice, array.shape))] = array
    return padded


def _list_expected_inputs(
    graph: OnnxGraph, person_count: int
) -> list[tuple[str, np.dtype[Any], tuple[int, ...]]]:
    shapes = graph.get_shapes(graph.inputs, person_count)
    return [(name, np.dtype(dtype), shapes[name]) for name, (dtype, _) in graph.inputs.items()]


def _list_output_slices(graph: OnnxGraph, person_count: int) -> list[tuple[str, tuple[slice, ...]]]:
    shapes = graph.get_shapes(graph.outputs, person_count)
    return [(name, tuple(map(slice, shape))) for name, shape in shapes.items()]


class Engine:
    """A graph on a back end. It accepts any number of people, from any thread."""

    def __init__(self, graph: OnnxGraph, backend: Backend) -> None:
        self.graph = graph
        self.backend = backend
        self.lock = threading.RLock()
        self.list_output_slices = cache(partial(_list_output_slices, graph))
        self._list_expected_inputs = cache(partial(_list_expected_inputs, graph))
        self._buckets = get_buckets(graph)
        self._is_closed = False
        self._is_prepared = False

    def __str__(self) -> str:
        return f"{self.backend.name} {self.graph.precision} on {self.backend.device}"

    def _select_inputs(self, inputs: EngineInputs, person_count: int) -> EngineInputs:
        selected = {}
        for name, dtype, shape in self._list_expected_inputs(person_count):
            value = inputs.get(name)
            if value is None or value.dtype != dtype or value.shape != shape:
                raise EngineError(f"the {self.graph.name} graph needs {name} as {dtype} {shape}")
            selected[name] = value
        return selected

    def call_locked[Result](self, function: Callable[..., Result], *arguments: Any) -> Result:
        """Call `function` with exclusive use of the back end. Failures raise `EngineError`."""
        with self.lock:
            if self._is_closed:
                raise EngineError("the model has been closed")
            try:
                return function(*arguments)
            except ParError:
                raise
            except Exception as error:  # The libraries' exceptions share no narrower base.
                raise EngineError(f"the {self.graph.name} graph failed: {error}") from error

    def run(self, inputs: EngineInputs, person_count: int) -> Arrays:
        """Return the outputs for `person_count` people. Unused entries of `inputs` are ignored.

        Padding is zeros, which the graphs treat as absent people, and is cut from the outputs.
        """
        inputs = self._select_inputs(inputs, person_count)
        padded_count = person_count or 1
        if self.backend.fixed_shapes:
            padded_count = self._buckets[bisect_left(self._buckets, person_count)]
        if padded_count == person_count:
            return self.call_locked(self.backend.run, inputs, person_count)
        expected_inputs = self._list_expected_inputs(padded_count)
        padded = {name: _pad_array(inputs[name], shape) for name, _, shape in expected_inputs}
        outputs = self.call_locked(self.backend.run, padded, padded_count)
        return {name: outputs[name][rows] for name, rows in self.list_output_slices(person_count)}

    def prepare_shapes(self) -> None:
        """Run each shape once, so that no later call compiles, captures or allocates for it."""
        if self._is_prepared:
            return
        for person_count in self._buckets if self.backend.fixed_shapes else (1,):
            expected_inputs = self._list_expected_inputs(person_count)
            inputs = {name: np.ones(shape, dtype) for name, dtype, shape in expected_inputs}
            self.run(inputs, person_count)
        self._is_prepared = True

    def close(self) -> None:
        """Release the back end, after any run in another thread has finished."""
        with self.lock:
            if not self._is_closed:
                self._is_closed = True
                self.backend.close()
