"""The model or library under test, and its inputs at each batch size."""

import contextlib
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import Error, naming
from ...hosts import installed_host
from ...importers import Model, formats, read_model
from ...importers.model import Shapes, by_input_name
from ...ir.profiles import Profiles, as_list
from ...ir.specs import order_inputs
from ...library.compiling import Progress
from ...library.indices import IndexSupply, index_limits
from ...library.inputs import read_arrays, sample_inputs
from ...library.metadata import read_metadata
from ...library.ranges import bounds_of, usual_shapes

Arrays = Mapping[str, Any] | str | os.PathLike | None


def batch_of(inputs: Mapping[str, np.ndarray]) -> int:
    """The first dimension of the first input that has two or more."""
    return next((len(array) for array in inputs.values() if array.ndim > 1), 1)


class Subject:
    def __init__(
        self,
        path: Path,
        shapes: Shapes | None,
        arrays: Arrays,
        ranges: Profiles | None,
        cuts: dict[str, Any],
        progress: Progress,
    ) -> None:
        self.path = path
        self.is_library = formats.is_library(path)
        self._cuts, self._progress = cuts, progress
        self._source: Any = path
        if self.is_library:
            metadata = read_metadata(path)
            self._specs, self._bounds = metadata.inputs, metadata.bounds
        else:
            self._source = self._read(shapes)
            self._specs = self._source.inputs
        names = [spec.name for spec in self._specs]
        with naming(path):
            self._shapes = by_input_name(shapes or {}, names)
            profiles = [by_input_name(profile, names) for profile in as_list(ranges)]
        self._is_ranged = bool(profiles)
        if profiles:
            self._shapes |= {name: best for name, (_, best, _) in profiles[0].items()}
        if not self.is_library:
            self._bounds = bounds_of(self._source, profiles)
        self._arrays: dict[str, np.ndarray] | None = None
        if isinstance(arrays, Mapping):
            self._arrays = dict(zip(names, order_inputs(arrays, self._specs), strict=True))
        elif arrays is not None:
            self._arrays = read_arrays(arrays, self._specs)

    def at(self, batch: int | None) -> tuple[Any, dict[str, np.ndarray]]:
        """A `Model` or a library's path, and its inputs. None leaves the batch as it was given."""
        usual = usual_shapes(self._specs, self._bounds, self._shapes, batch=1)
        inputs = dict(self._arrays or sample_inputs(self._specs, usual))
        batched = [x.name for x in self._specs if x.shape and not isinstance(x.shape[0], int)]
        if batch is not None and not batched and batch != batch_of(inputs):
            raise Error(
                f"{self.path}: the batch is fixed at {batch_of(inputs)}, so it cannot be {batch}\n"
                "A sweep needs an input whose first dimension is unknown."
            )
        if batch is not None:
            # Their rows are cut or repeated.
            inputs |= {x: np.resize(inputs[x], (batch, *inputs[x].shape[1:])) for x in batched}
        with naming(self.path):
            order_inputs(inputs, self._specs, self._bounds)
        if not (self._arrays or self.is_library):
            inputs = _with_real_indices(self._source, inputs)
        shapes = {name: array.shape for name, array in inputs.items()}
        is_fixed = all(spec.shape == shapes[spec.name] for spec in self._specs)
        if self.is_library or self._is_ranged or is_fixed:
            return self._source, inputs
        # An engine for these shapes alone, as TensorRT used directly gets.
        return self._read(shapes), inputs

    def _read(self, shapes: Shapes | None) -> Any:
        with self._progress(f"Reading {self.path}"):
            return read_model(self.path, shapes, **self._cuts)


def _with_real_indices(model: Model, inputs: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Token ids and the like from their whole range, if the model's framework takes those."""

    def run(arrays: dict[str, np.ndarray]) -> None:
        model.frameworks[-1].run([*arrays.values()])

    if limits := index_limits(installed_host().read_main(model.module)[1], inputs, run):
        with contextlib.suppress(Error):
            run(filled := IndexSupply(0).fill(inputs, limits))
            return filled
    return inputs
