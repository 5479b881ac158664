"""Measures models and libraries. See docs/bench.md."""

from .api import bench
from .result import Benchmark

__all__ = ["Benchmark", "bench"]
