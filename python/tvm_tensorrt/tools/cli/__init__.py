"""The `tvm-tensorrt` command. See docs/reference/commands.md."""

from .dispatch import main

__all__ = ["main"]
