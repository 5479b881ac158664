"""The types of a module's inputs and outputs."""

from typing import Any

from ..errors import ModelError
from ..ir.specs import Dimension, TensorSpec
from . import installed_host


def module_types(module: Any) -> tuple[list[TensorSpec], list[TensorSpec]]:
    """The parameters and results of a module's `main`, under TVM's names. Results have none."""
    parameters, result = installed_host().signature(module)

    def leaves(name: str, kind: Any) -> list[TensorSpec]:
        if hasattr(kind, "fields"):
            return [leaf for part in kind.fields for leaf in leaves(name, part)]
        if type(kind).__name__ != "TensorType":
            raise ModelError(f"{f'input {name!r}' if name else 'an output'} is not a tensor")
        return [TensorSpec(name, _shape(kind), str(kind.dtype))]

    return [leaf for name, kind in parameters for leaf in leaves(name, kind)], leaves("", result)


def _shape(tensor_type: Any) -> tuple[Dimension, ...] | None:
    dims = tensor_type.shape
    # Relax may know only the rank, or not even that.
    if hasattr(tensor_type, "ndim") and (dims := getattr(dims, "values", None)) is None:
        return (None,) * tensor_type.ndim if tensor_type.ndim >= 0 else None
    return tuple(int(n) if type(n).__name__ == "IntImm" else getattr(n, "name", None) for n in dims)
