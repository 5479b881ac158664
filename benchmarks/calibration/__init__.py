"""Calibration beside NVIDIA's Model Optimizer, on labelled data. See docs/performance.md."""

BATCH = 8
