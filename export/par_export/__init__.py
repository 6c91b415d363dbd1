"""Checkpoints to ONNX graphs and TensorRT engines."""
