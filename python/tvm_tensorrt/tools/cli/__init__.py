"""The `tvm-tensorrt` command. See docs/cli.md."""

from .dispatch import main

__all__ = ["main"]
