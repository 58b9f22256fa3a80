"""Read an ONNX graph, infer its shapes and cost its nodes."""
