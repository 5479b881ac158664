"""Reads a module's `main` as operators, and makes a module of some of them."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..ir.program import Operator, Value
from . import installed_host


class Slicer:
    def __init__(self, module: Any) -> None:
        self.module, self.program = installed_host().read_main(module)

    def slice(
        self,
        inputs: Mapping[Value, np.ndarray] | None,
        operators: Sequence[Operator],
        outputs: Sequence[Value],
    ) -> Any:
        """A module that takes arrays like `inputs`, or with None the model's own inputs."""
        import tvm

        host, main = installed_host(), self.module["main"]
        params = dict(zip(self.program.inputs, main.params, strict=True))
        if inputs is not None:
            params = {
                value: host.builder().parameter(f"input_{index}", array.shape, str(value.dtype))
                for index, (value, array) in enumerate(inputs.items())
            }
        function = host.write_part(main, params, operators, outputs)
        others = {name: f for name, f in self.module.functions.items() if name.name_hint != "main"}
        module = tvm.IRModule(others)
        module["main"] = function
        return module
