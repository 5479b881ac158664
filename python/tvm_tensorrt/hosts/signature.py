"""The types of a module's inputs and outputs."""

from typing import Any

from ..errors import ModelError
from ..ir.specs import TensorSpec
from . import installed_host


def module_types(module: Any) -> tuple[list[TensorSpec], list[TensorSpec]]:
    """The parameters and results of a module's `main`, under TVM's names. Results have none."""
    host = installed_host()
    parameters, result = host.signature(module)

    def leaves(name: str, kind: Any) -> list[TensorSpec]:
        if hasattr(kind, "fields"):
            return [leaf for part in kind.fields for leaf in leaves(name, part)]
        if type(kind).__name__ != "TensorType":
            raise ModelError(f"{f'input {name!r}' if name else 'an output'} is not a tensor")
        return [TensorSpec(name, host.shape_of(kind), str(kind.dtype))]

    return [leaf for name, kind in parameters for leaf in leaves(name, kind)], leaves("", result)
