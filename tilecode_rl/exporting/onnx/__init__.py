"""The writer of ONNX graphs. It needs the `onnx` extra."""
