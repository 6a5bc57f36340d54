"""Inference on a CPU, in ONNX Runtime with 8-bit weights."""
