"""Relax (apache-tvm): its reader, its writer and its code generator."""

from . import operators  # noqa: F401  (importing them registers them)
from .codegen import build, compile_region, run
from .partition import host_programs, hosts, inline, partition, region_program, regions, typed

__all__ = [
    "build",
    "compile_region",
    "host_programs",
    "hosts",
    "inline",
    "partition",
    "region_program",
    "regions",
    "run",
    "typed",
]
