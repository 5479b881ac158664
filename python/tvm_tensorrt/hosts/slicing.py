"""Makes a module of some of the operators that `Host.read_main` has read."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..ir.program import Program
from . import installed_host


def sliced(module: Any, whole: Program, part: Program, arrays: Sequence[np.ndarray] | None) -> Any:
    """The part takes such `arrays` as its inputs, or with None the model's own inputs."""
    import tvm

    host, main = installed_host(), module["main"]
    params = dict(zip(whole.inputs, main.params, strict=True))
    if arrays is not None:
        params = {
            value: host.builder().parameter(f"input_{index}", array.shape, str(value.dtype))
            for index, (value, array) in enumerate(zip(part.inputs, arrays, strict=True))
        }
    result = tvm.IRModule({n: f for n, f in module.functions.items() if n.name_hint != "main"})
    result["main"] = host.write_part(main, params, part)
    return result
