"""Checks against ONNX's node tests and against real models; see docs/conformance.md."""
