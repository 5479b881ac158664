"""Relay (TVM 0.19): its reader, its writer and its code generator."""

from . import operators, output_shapes, shape_functions  # noqa: F401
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

output_shapes.register()
shape_functions.register()
