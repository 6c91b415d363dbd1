import numpy as np
import onnx

from par_export.graph_editor import GraphEditor, get_constant_input
from par_runtime.bundle import Bundle, load_reference_cases
from par_runtime.engines.onnx_runtime import onnxruntime


def test_every_int8_zero_point_is_zero(load_backbone):
    serialized = load_backbone("int8").onnx
    onnx.checker.check_model(serialized, full_check=True)
    zero_points = [
        get_constant_input(node, 2)
        for node in GraphEditor.from_bytes(serialized).graph
        if node.op_type in ("QuantizeLinear", "DequantizeLinear")
    ]
    assert len(zero_points) > 100
    assert all(array.dtype == np.int8 and not array.any() for array in zero_points)


def test_uint8_never_saturates_on_a_cpu_without_vnni(load_backbone):
    graph = load_backbone("uint8")
    tensors = GraphEditor.from_bytes(graph.onnx).graph.initializers.tensors()
    dense_weights = [
        array.astype(int)
        for array in (tensor.numpy() for tensor in tensors)
        if array.dtype == np.int8 and array.ndim == 4 and array.shape[1] > 1
    ]
    assert len(dense_weights) > 30
    for weight in dense_weights:
        assert 255 * np.abs(weight[:, ::2] + weight[:, 1::2]).max() < 2**15

    inputs = load_reference_cases(Bundle(), graph)[0].inputs
    scores = []
    for avoids_saturation in ("0", "1"):
        options = onnxruntime.SessionOptions()
        options.add_session_config_entry("session.x64quantprecision", avoids_saturation)
        scores.append(onnxruntime.InferenceSession(graph.onnx, options).run(["scores"], inputs))
    assert np.allclose(*scores, atol=1e-6)
