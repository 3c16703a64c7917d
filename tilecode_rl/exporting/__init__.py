"""Writing a model as a C header or an ONNX graph, shrunk to a size if asked."""
