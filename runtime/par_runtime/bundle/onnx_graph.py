"""One ONNX graph of a bundle, with the types and shapes of its tensors."""

from dataclasses import dataclass
from pathlib import Path
from typing import TypedDict

from par_runtime.core import Size

PEOPLE_AXIS = "people"  # the name of every axis whose length is the number of people

Signature = dict[
    str, tuple[str, tuple[int | str, ...]]
]  # tensor name: dtype, axis lengths or names


class GraphSignature(TypedDict):
    inputs: Signature
    outputs: Signature


@dataclass(frozen=True)
class OnnxGraph:
    """A graph in one precision and, if it takes an image, at one input size."""

    name: str
    precision: str
    size: Size | None
    onnx: bytes
    inputs: Signature
    outputs: Signature
    directory: Path
    frame_size: Size | None = None  # the input of the `resize` graph, whose output is `size`

    @property
    def per_person_input(self) -> str | None:
        """The name of an input with one row per person, if the graph has one."""
        names = (name for name, (_, axes) in self.inputs.items() if axes[0] == PEOPLE_AXIS)
        return next(names, None)

    @property
    def image_axes(self) -> dict[str, int]:
        """The length of each named axis that does not count people."""
        axes: dict[str, int] = {}
        if self.size:
            axes["width"], axes["height"] = self.size
        if self.frame_size:
            axes["frame_width"], axes["frame_height"] = self.frame_size
        return axes

    def get_axes(self, person_count: int) -> dict[str, int]:
        """Return the length of each named axis."""
        return {PEOPLE_AXIS: person_count, **self.image_axes}

    def get_shapes(self, signature: Signature, person_count: int) -> dict[str, tuple[int, ...]]:
        axes = self.get_axes(person_count)
        return {
            name: tuple(axes[axis] if isinstance(axis, str) else axis for axis in shape)
            for name, (_, shape) in signature.items()
        }
