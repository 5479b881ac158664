"""ONNX models as modules of the installed TVM."""

from .convert import convert
from .reading import read
from .signature import signature

__all__ = ["convert", "read", "signature"]
