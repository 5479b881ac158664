"""The ways to run the model under check: its library, and the references that do not offload it."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ...errors import Error
from ...hosts import api, installed_host
from ...importers import Model
from ...library import Library
from ...messages import gist
from .tolerance import default_tolerance

TVM = "plain TVM"

Arrays = dict[str, np.ndarray]
Run = Callable[[list[np.ndarray]], list[np.ndarray]]

_READ_ONLY_SHAPES = ("ones_like", "shape_of", "size", "zeros_like")


class Runners:
    """`options` are those that the library was compiled with. `run` uses the quickest reference."""

    def __init__(self, model: Model, library: Library, options: Mapping[str, Any]) -> None:
        self.model, self.library, self.options = model, library, options
        self.program = installed_host().read_main(model.module)[1]
        self.tolerance = default_tolerance(self.program, options)
        self.skipped: dict[str, str] = {}  # why those that are quicker than `name` did not run
        self.name = ""  # of the one that `run` uses, once it has run
        plain = functools.cache(lambda: api.build(model.module))
        self.plain: Run = lambda arrays: api.run(plain(), arrays)
        # A stand-in stays loaded, whereas TensorFlow starts for each call.
        self._runs: dict[str, Run] = {one.name: one.run for one in reversed(model.frameworks)}
        self._runs[TVM] = self.plain

    @functools.cached_property
    def varying(self) -> list[int]:
        """The outputs that depend on the inputs' values, and have room for any."""
        found = set(self.program.inputs)
        for op in self.program.operators:
            if op.kind not in _READ_ONLY_SHAPES and found.intersection(op.inputs):
                found.update(op.outputs)
        outputs = enumerate(self.program.outputs)
        return [index for index, v in outputs if v in found and 0 not in (v.shape or ())]

    def choose(self, case: Arrays) -> None:
        """Settles on the quickest that runs these inputs."""
        for name, run in self._runs.items():
            try:
                run([*case.values()])
            except Exception as error:
                self.skipped[name] = gist(error)
            else:
                self.name = name
                return
        raise self.none_ran(self.skipped)

    def none_ran(self, skipped: dict[str, str]) -> Error:
        reasons = "".join(f"\n{name}: {why}" for name, why in skipped.items())
        return Error(f"{self.model.path}: there is nothing to compare with{reasons}")

    def run(self, case: Arrays) -> list[np.ndarray]:
        if not self.name:
            self.choose(case)
        return [*map(np.asarray, self._runs[self.name]([*case.values()]))]

    def try_run(self, case: Arrays) -> list[np.ndarray] | None:
        try:
            return self.run(case)
        except Exception:
            return None
