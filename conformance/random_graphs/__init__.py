"""Seeded random ONNX graphs, compared with onnxruntime. docs/conformance.md has the command."""
