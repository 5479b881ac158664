"""Arrays for a model: checked against its inputs, read from and written to files, or made up."""

import math
import os
import zipfile
import zlib
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import ml_dtypes
import numpy as np

from ..errors import ModelError, naming
from ..importers import formats
from ..ir.graph import numpy_dtype
from ..ir.specs import Bounds, TensorSpec, by_input_name, find_name, order_inputs
from ..messages import gist, quoted
from .files import atomic_write
from .ranges import usual_shapes

ValueRanges = Mapping[str, tuple[float, float]]


def read_arrays(
    path: str | os.PathLike,
    specs: Sequence[TensorSpec],
    bounds: Mapping[str, Bounds] | None = None,
    warn: Callable[[str], None] = lambda text: None,
) -> dict[str, np.ndarray]:
    """The inputs from an .npz file, by name, or from an .npy file for a model with one input."""
    names = [spec.name for spec in specs]
    is_numpy = formats.head(Path(path)).startswith((b"PK", b"\x93NUMPY"))
    with naming(path):
        if not is_numpy:
            raise ModelError("not a NumPy .npz or .npy file; write one with numpy.savez")
        try:
            with open(path, "rb") as file:
                loaded = np.load(file)
                arrays = {"arr_0": loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
        except (ValueError, EOFError, OSError, zipfile.BadZipFile, zlib.error) as error:
            raise ModelError(f"cut short, damaged or not plain arrays: {gist(error)}") from error
        if list(arrays) == ["arr_0"] and "arr_0" not in names:
            if len(names) != 1:
                raise ModelError(f"holds one unnamed array, but the inputs are {quoted(names)}")
            arrays = {names[0]: arrays["arr_0"]}
        others = [key for key in arrays if find_name(key, names) is None]
        if others and len(arrays) - len(others) >= len(names):
            warn(f"{path}: ignoring {quoted(others)}, which the model does not take")
            arrays = {key: array for key, array in arrays.items() if key not in others}
        return dict(zip(names, order_inputs(arrays, specs, bounds), strict=True))


def write_arrays(path: str | os.PathLike, arrays: Mapping[str, np.ndarray]) -> None:
    """As numpy.savez, which however changes the file's name and cannot store one named "file"."""
    with atomic_write(path) as partial, zipfile.ZipFile(partial, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


def sample_inputs(
    specs: Sequence[TensorSpec],
    shapes: Mapping[str, Sequence[int]] | None = None,
    seed: int = 0,
    value_ranges: ValueRanges | None = None,
) -> dict[str, np.ndarray]:
    """Seeded inputs. Without `shapes`, an unknown first dimension is 2 and any other is 32.

    Integers are 0 or 1, which are valid as token ids, masks and indices alike, unless they are
    bytes. The first along the last axis is 1, so that a mask never hides a whole sequence.
    An input in `value_ranges` is uniform between its two values instead.
    """
    names = [spec.name for spec in specs]
    value_ranges = by_input_name(value_ranges or {}, names)
    shapes = usual_shapes(specs, {}, by_input_name(shapes or {}, names), batch=2)
    random = np.random.default_rng(seed)
    arrays = {}
    for spec in specs:
        shape, dtype = tuple(shapes[spec.name]), numpy_dtype(spec.dtype)
        values: np.ndarray
        if spec.name in value_ranges:
            values = _between(random, shape, spec, *value_ranges[spec.name])
        elif spec.dtype in ("int8", "uint8"):
            values = random.integers(0, 256, shape)
        elif dtype.kind in "iub":
            values = np.array(random.integers(0, 2, shape))
            if shape:
                values[..., :1] = 1
        else:
            values = random.standard_normal(shape)
        arrays[spec.name] = np.asarray(values).astype(dtype)
    return arrays


def _between(
    random: np.random.Generator, shape: tuple[int, ...], spec: TensorSpec, low: float, high: float
) -> np.ndarray:
    dtype = numpy_dtype(spec.dtype)
    if dtype.kind not in "iub":
        if max(-low, high) <= float(ml_dtypes.finfo(dtype).max):
            return random.uniform(low, high, shape)
    else:
        least, most = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        if least <= math.ceil(low) <= math.floor(high) <= most:
            return random.integers(math.ceil(low), math.floor(high), shape, dtype, endpoint=True)
    raise ModelError(f"the input {spec} cannot have values from {low:g} to {high:g}")
