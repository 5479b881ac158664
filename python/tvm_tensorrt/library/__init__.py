"""From a model file to one library, and from that library to results."""

from .compiling import compile_model
from .library import Library, load_library

__all__ = ["Library", "compile_model", "load_library"]
