"""Calibration beside NVIDIA's Model Optimizer, on labelled data. See docs/calibration.md."""

BATCH = 8
