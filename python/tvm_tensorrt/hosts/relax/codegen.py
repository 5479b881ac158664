"""What ``RunCodegen`` calls for each region, and building and running a whole module."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import tvm
from tvm import relax

from ..api import region_module
from .branches import with_lifted_branches
from .partition import hosts, region_program


def compile_region(function: Any, options: Mapping[str, Any]) -> Any:
    symbol = str(function.attrs["global_symbol"])
    return region_module(symbol, region_program(function), function, **options)


def build(mod: Any, target: Any) -> Any:
    mod = with_lifted_branches(mod, sorted(hosts(mod)))
    return tvm.compile(relax.transform.RunCodegen()(mod), tvm.target.Target(target))


def _arrays(result: Any) -> Iterator[np.ndarray]:
    if isinstance(result, tvm.runtime.Tensor):
        yield result.numpy()
    elif isinstance(result, int | float):
        yield np.asarray(result)
    elif type(result).__name__ == "Shape":
        yield np.array(result, "int64")
    else:
        for item in result:
            yield from _arrays(item)


def run(built: Any, inputs: Sequence[np.ndarray], device: Any) -> list[np.ndarray]:
    arrays = [tvm.runtime.tensor(np.asarray(x), device) for x in inputs]
    return list(_arrays(relax.VirtualMachine(built, device)["main"](*arrays)))
