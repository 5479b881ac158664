"""Seeded random ONNX graphs, compared with onnxruntime. See docs/conformance.md."""
