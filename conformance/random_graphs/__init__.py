"""Seeded random ONNX graphs, compared with onnxruntime. See docs/reference/results.md."""
