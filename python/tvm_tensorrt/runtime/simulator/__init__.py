"""Runs a TensorRT network on the host with NumPy, to check results. See docs/simulator.md."""

from .engine import SimulatedEngine
from .program import Program

__all__ = ["Program", "SimulatedEngine"]
