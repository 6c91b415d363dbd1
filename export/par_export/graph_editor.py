"""Editing of ONNX graphs with NumPy constants, on top of `onnx_ir`."""

import itertools
from collections.abc import Callable, Iterable
from typing import Any, Self

import onnx
import onnx_ir as ir
from onnx_ir.passes.common import RemoveUnusedNodesPass

from par_runtime.core import Array, Arrays
from par_runtime.engines import create_unoptimized_session

Operand = ir.Value | Array  # An array becomes an initializer.
GraphRunner = Callable[[Arrays], dict[ir.Value, Array]]


def get_input(node: ir.Node, index: int = 0) -> ir.Value:
    """Return an input of `node` that is not optional."""
    value = node.inputs[index]
    assert value is not None
    return value


def get_producer(value: ir.Value) -> ir.Node:
    """Return the node that computes `value`, which must not be a graph input or an initializer."""
    node = value.producer()
    assert node is not None
    return node


def get_constant_input(node: ir.Node, index: int) -> Array:
    """Return the array of an input of `node` that is an initializer."""
    tensor = get_input(node, index).const_value
    assert tensor is not None
    return tensor.numpy()


class GraphEditor:
    """Nodes may be added in any order: `serialize` sorts them and removes the unused ones."""

    def __init__(self, model: ir.Model) -> None:
        self.model = model
        self.graph = model.graph

    @classmethod
    def from_bytes(cls, serialized: bytes) -> Self:
        return cls(ir.serde.deserialize_model(onnx.load_from_string(serialized)))

    def add_constant(self, array: Array) -> ir.Value:
        """Add an initializer, under a name that no earlier edit of the graph has used."""
        initializers = self.graph.initializers
        names = (f"constant_{index}" for index in itertools.count(len(initializers)))
        name = next(name for name in names if name not in initializers)
        value = ir.Value(name=name, const_value=ir.tensor(array))
        self.graph.register_initializer(value)
        return value

    def _convert_operand(self, operand: Operand) -> ir.Value:
        return operand if isinstance(operand, ir.Value) else self.add_constant(operand)

    def add_node(self, op_type: str, *operands: Operand, **attributes: Any) -> ir.Value:
        """Add a node with one output, and return that output."""
        inputs = [self._convert_operand(operand) for operand in operands]
        return ir.node(op_type, inputs, attributes, graph=self.graph).outputs[0]

    def set_input(self, node: ir.Node, index: int, operand: Operand) -> None:
        """Replace an input of `node`, or append one."""
        node.resize_inputs(max(len(node.inputs), index + 1))
        node.replace_input_with(index, self._convert_operand(operand))

    def insert_after(self, value: ir.Value, transform: Callable[[ir.Value], ir.Value]) -> None:
        """Make the present consumers of `value` read `transform(value)` instead."""
        uses = value.uses()
        transformed = transform(value)
        for consumer, index in uses:
            consumer.replace_input_with(index, transformed)

    def serialize(self) -> bytes:
        """Return the model, with types and shapes for the graph's inputs and outputs only."""
        self.graph.sort()
        RemoveUnusedNodesPass()(self.model)
        proto = ir.serde.serialize_model(self.model)
        del proto.graph.value_info[:]
        serialized: bytes = proto.SerializeToString()
        return serialized

    def create_runner(self, extra_outputs: Iterable[ir.Value]) -> GraphRunner:
        """Return a function that computes the graph's outputs and `extra_outputs` from inputs.

        It runs the graph as it is now, without optimizations.
        """
        outputs = self.graph.outputs
        output_count = len(outputs)
        outputs.extend(extra_outputs)
        values = list(outputs)
        session = create_unoptimized_session(self.serialize())
        while len(outputs) > output_count:
            outputs.pop()
        return lambda inputs: dict(zip(values, session.run(None, inputs), strict=True))
