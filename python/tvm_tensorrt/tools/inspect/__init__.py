"""What a library holds, and whether this machine can run it. None of the library's code is run."""

from .contents import describe

__all__ = ["describe"]
