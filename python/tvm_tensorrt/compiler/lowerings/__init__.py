"""One lowering for each operator, in a module for each family. None of them knows TVM."""

import importlib

from . import counts  # noqa: F401  (it offloads nothing)

# In the order of the table of operators. Importing one registers its lowerings.
_NAMES = """convolution linear pooling normalization activation elementwise reduction shape
    slicing indexing creation noise threefry resize sampling quantization fixed_point qnn control
    selections"""
FAMILIES = [importlib.import_module(f"{__name__}.{name}") for name in _NAMES.split()]
