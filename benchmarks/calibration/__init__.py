"""Calibration beside NVIDIA's Model Optimizer, on labelled data. See docs/reference/results.md."""

BATCH = 8
