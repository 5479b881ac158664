"""Measures models and libraries. See docs/reference/commands.md."""

from .api import bench
from .result import Benchmark

__all__ = ["Benchmark", "bench"]
