"""Runs a TensorRT network on the host with NumPy, to check results."""

from .engine import SimulatedEngine
from .program import Program

__all__ = ["Program", "SimulatedEngine"]
