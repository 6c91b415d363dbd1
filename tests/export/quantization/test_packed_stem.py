from dataclasses import replace

from par_export.quantization.qdq import quantize_graph
from par_export.verification import verify_cases
from par_runtime.bundle import Bundle, load_reference_cases


def test_the_packed_stem_matches_the_float_stem(load_backbone):
    """This stem reads BGR, whereas the one that an export quantizes reads RGB."""
    graph = load_backbone("fp32")
    cases = load_reference_cases(Bundle(), graph)
    case = next(case for case in cases if case.inputs["use_given"][0])
    quantized = quantize_graph(graph.onnx, [case.inputs], "uint8")
    verify_cases(replace(graph, precision="uint8", onnx=quantized), [case])
