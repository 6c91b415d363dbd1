from dataclasses import replace

import pytest
import torch

from par_export.conversion import export_graph
from par_export.verification import CaseGenerator, verify_fp16_arithmetic, verify_graph
from par_runtime import BundleError
from par_runtime.bundle import TOLERANCE, Bundle


@torch.no_grad()
def test_an_overflow_that_the_cpu_provider_hides_is_detected(network):
    """Two layers with inverse scales compute the same function, through values beyond fp16."""
    first_layer = network.heads.action_head[0]
    second_layer = network.heads.action_head[3]
    gain = 6e4 / float(max(first_layer.weight.abs().max(), first_layer.bias.abs().max()))
    first_layer.weight *= gain
    first_layer.bias *= gain
    second_layer.weight /= gain
    generator = CaseGenerator(network)
    (example,) = generator.create_cases("dann", None, person_count=5)
    onnx = export_graph(network, "dann", "fp16", example.inputs)
    graph = replace(Bundle().load_graph("dann", "fp16"), onnx=onnx)
    assert verify_graph(graph, generator) < TOLERANCE["fp16"]
    with pytest.raises(BundleError, match="overflows fp16"):
        verify_fp16_arithmetic(graph, generator)
