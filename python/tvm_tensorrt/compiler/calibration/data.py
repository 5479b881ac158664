"""Data sets: files or iterables of samples, checked against a model's inputs and streamed."""

import contextlib
import itertools
import math
import os
import warnings
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np

from ...errors import ModelError
from ...ir.specs import TensorSpec, by_input_name, find_name, order_inputs, shape_text
from ...messages import gist, quoted

# Called with a description of each step; the step runs inside the context that it returns.
Progress = Callable[[str], contextlib.AbstractContextManager]


@dataclass(frozen=True)
class Batch:
    """An array for each input. Of a padded batch, only the first `count` rows are new."""

    arrays: list[np.ndarray]
    count: int = 1
    size: int = 1  # the rows that a call takes, if the arrays are rows; else 1

    def trimmed(self, outputs: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Without the results of the padding."""
        return [
            x[: self.count] if self.count < self.size and x.shape[:1] == (self.size,) else x
            for x in outputs
        ]


class DataSet:
    """`source` is an .npz, an .npy, a folder of them, a dict of stacks, or an iterable of dicts.

    Files are checked at once, so that a mistake in the last sample shows before the long work.
    """

    is_example = False  # nobody asked for calibration, so a model that fails on it goes without

    def __init__(
        self,
        source: Any,
        specs: Sequence[TensorSpec],
        least_batch: int = 1,
        progress: Progress = contextlib.nullcontext,
    ) -> None:
        self.specs, self.progress = specs, progress
        self.count: int | None = None
        self._source, self._ignored = source, set[str]()
        self._least = max(least_batch, 1)
        self._is_path, self._started = isinstance(source, str | os.PathLike), False
        if isinstance(source, np.ndarray | bytes) or not (
            self._is_path or isinstance(source, Iterable) or hasattr(source, "__getitem__")
        ):
            raise ModelError(
                "the data must be an .npz file, a folder of them or an iterable of dicts, "
                f"not a {type(source).__name__}"
            )
        if self._is_path or isinstance(source, Mapping | list | tuple):
            self.count = sum(1 for _ in self.samples())

    def samples(self) -> Iterator[Batch]:
        """Each has a count of 1. A row's arrays have a first dimension of 1."""
        if self._started and isinstance(self._source, Iterator):
            raise ModelError("the data must be read again, so give it as a list or in files")
        self._started, is_empty = True, True
        for place, stacks, is_call in self._parts():
            try:
                for number, sample in enumerate(self._split(self._ordered(place, stacks), is_call)):
                    for spec, array in zip(self.specs, sample.arrays, strict=True):
                        _check_values(array, spec, "" if is_call else f" in sample {number}")
                    is_empty = False
                    # A copy, since a loader may refill its buffer while a sample is held.
                    yield Batch([array.copy() for array in sample.arrays], 1, sample.size)
            except ModelError as error:
                raise ModelError(f"{place}: {error}") from None
        if is_empty:
            raise ModelError(
                f"{self._source if self._is_path else 'the data'} is empty: it has no samples"
            )

    def announced(self, title: str, batches: Iterable[Batch]) -> Iterator[Batch]:
        """Reports a step for each tenth of the samples, or each doubling of an unknown count."""
        done = end = 0
        with contextlib.ExitStack() as step:
            for batch in batches:
                if done >= end:
                    step.close()
                    end = done + max(8, done if self.count is None else self.count // 10)
                    total = "" if self.count is None else f" of {self.count}"
                    step.enter_context(self.progress(f"{title}: {done}{total} samples done"))
                yield batch
                done += batch.count

    def _parts(self) -> Iterator[tuple[str, Mapping[str, Any], bool]]:
        """Where each group of arrays comes from, and whether it is meant as one call."""
        if self._is_path:
            for path in _files(Path(self._source)):
                with contextlib.ExitStack() as files:
                    with _reading(f"{path}: "):
                        stacks = _open(path, files)
                    yield str(path), stacks, False
        elif isinstance(self._source, Mapping):
            yield "the data", self._source, False
        else:
            for number, item in enumerate(self._source):
                if not isinstance(item, Mapping):
                    raise ModelError(
                        f"item {number} of the data must be a dict from input names to arrays, "
                        f"not a {type(item).__name__}"
                    )
                yield f"item {number} of the data", item, True

    def _ordered(self, place: str, stacks: Mapping[str, Any]) -> list[Any]:
        names = [spec.name for spec in self.specs]
        stacks = {str(key): value for key, value in stacks.items()}
        if list(stacks) == ["arr_0"] and len(names) == 1:
            stacks = {names[0]: stacks["arr_0"]}
        others = [key for key in stacks if find_name(key, names) is None]
        if len(stacks) - len(others) >= len(names):
            if new := [key for key in others if key not in self._ignored]:
                warnings.warn(
                    f"{place}: ignoring {quoted(new)}, which the model does not take", stacklevel=2
                )
            self._ignored.update(others)
            stacks = {key: value for key, value in stacks.items() if key not in others}
        named = by_input_name(stacks, names)
        if missing := [str(spec) for spec in self.specs if spec.name not in named]:
            raise ModelError(f"no array is given for the input {', '.join(missing)}")
        return [_as_array(name, named[name]) for name in names]

    def _split(self, stacks: list[Any], is_call: bool) -> Iterator[Batch]:
        pairs = list(zip(self.specs, stacks, strict=True))
        for spec, stack in pairs:
            if not any(_ends_as(stack.shape, spec, extra) for extra in (-1, 0, 1)):
                raise ModelError(
                    f"input {spec.name!r} has the shape {shape_text(spec.shape)}, and an array of "
                    f"{shape_text(stack.shape)} is no stack of samples for it"
                )
        firsts = {s.shape[0] if s.shape and isinstance(s.shape[0], int) else 0 for s in self.specs}
        has_rows = len(firsts) == 1 and all(spec.shape for spec in self.specs)
        size = (max(firsts) or self._least) if has_rows else 1
        fits = all(_fits(stack.shape, spec) for spec, stack in pairs)
        if has_rows and not (fits and is_call):
            of_row = [TensorSpec(s.name, (1, *(s.shape or ())[1:]), s.dtype) for s in self.specs]
            if all(_ends_as(stack.shape, spec, -1) for spec, stack in pairs):
                yield _sample(of_row, [np.asarray(stack[...])[None] for stack in stacks], size)
                return
            same = len({stack.shape[:1] for stack in stacks}) == 1
            if same and all(_ends_as(stack.shape, spec, 0) for spec, stack in pairs):
                for index in range(stacks[0].shape[0]):
                    yield _sample(of_row, [stack[index : index + 1] for stack in stacks], size)
                return
        if fits and (is_call or not has_rows):
            yield _sample(self.specs, [stack[...] for stack in stacks])
            return
        count = _count_calls(pairs)
        for index in range(count):
            arrays = []
            for spec, stack in pairs:
                rows = stack.shape[0] // count
                part = stack[index * rows : (index + 1) * rows]
                arrays.append(part[0] if _ends_as(stack.shape, spec, 1) else part)
            yield _sample(self.specs, arrays)


def _sample(specs: Sequence[TensorSpec], arrays: list[np.ndarray], size: int = 1) -> Batch:
    named = {spec.name: array for spec, array in zip(specs, arrays, strict=True)}
    return Batch(order_inputs(named, specs), 1, size)


def batches(samples: Iterable[Batch]) -> Iterator[Batch]:
    """Joins rows into what the model takes. A batch that is not full repeats its rows."""
    for (size, _), alike in itertools.groupby(
        samples, lambda sample: (sample.size, [x.shape for x in sample.arrays])
    ):
        while rows := list(itertools.islice(alike, size)):
            if size == 1:
                yield rows[0]
            else:
                full = itertools.islice(itertools.cycle(row.arrays for row in rows), size)
                yield Batch([*map(np.concatenate, zip(*full, strict=True))], len(rows), size)


def _ends_as(shape: tuple[int, ...], spec: TensorSpec, extra: int) -> bool:
    """Whether these are stacked calls (`extra` is 1), stacked rows (0) or one row (-1)."""
    if spec.shape is None:
        return extra == 1 and bool(shape)
    wanted = spec.shape if extra == 1 else spec.shape[1:]
    return len(shape) == len(spec.shape) + extra and all(
        size == own or not isinstance(own, int)
        for size, own in zip(reversed(shape), reversed(wanted), strict=False)
    )


def _fits(shape: tuple[int, ...], spec: TensorSpec) -> bool:
    return _ends_as((1, *shape), spec, 1)


def _count_calls(pairs: Sequence[tuple[TensorSpec, Any]]) -> int:
    counts: set[float] = set()
    for spec, stack in pairs:
        if _ends_as(stack.shape, spec, 1):
            counts.add(stack.shape[0])
        elif not spec.shape or not _ends_as(stack.shape, spec, 0):
            counts.add(math.nan)
        elif isinstance(spec.shape[0], int):
            counts.add(stack.shape[0] / max(spec.shape[0], 1))
    count = counts.pop() if len(counts) == 1 else math.nan
    if count % 1 != 0 or any(stack.shape[0] % count for _, stack in pairs if count):
        shapes = ", ".join(f"{spec.name!r} is {shape_text(x.shape)}" for spec, x in pairs)
        raise ModelError(f"the arrays hold different numbers of samples: {shapes}")
    return int(count)


def _check_values(array: np.ndarray, spec: TensorSpec, where: str) -> None:
    if array.dtype.kind in "biu":
        return
    # An attention mask may hold minus infinity.
    for fault, found in (("NaN", array != array), ("infinity", array == np.inf)):
        if found.any():
            raise ModelError(f"input {spec.name!r} holds {fault}{where}")


def _as_array(name: str, value: Any) -> Any:
    if isinstance(value, _Stored):
        return value
    try:
        return np.asarray(value.numpy() if hasattr(value, "numpy") else value)
    except (TypeError, ValueError, RuntimeError) as error:
        raise ModelError(f"input {name!r} is no array: {gist(error)}") from None


def _files(path: Path) -> list[Path]:
    if not path.exists():
        raise ModelError(f"{path}: no such file or folder")
    if not path.is_dir():
        return [path]
    found = (p for p in path.iterdir() if p.suffix.lower() in (".npz", ".npy"))
    if not (files := sorted(p for p in found if not p.name.startswith("."))):
        raise ModelError(f"{path} has no .npz files, so the data is empty")
    return files


@contextlib.contextmanager
def _reading(prefix: str = "") -> Iterator[None]:
    try:
        yield
    except (ValueError, EOFError, OSError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
        raise ModelError(
            f"{prefix}cut short, damaged or not arrays from numpy.savez: {gist(error)}"
        ) from error


def _open(path: Path, files: contextlib.ExitStack) -> dict[str, "_Stored"]:
    if not path.is_file():
        raise ValueError("it is no regular file")
    if path.suffix.lower() == ".npy":
        return {"arr_0": _Stored(files.enter_context(path.open("rb")))}
    archive = files.enter_context(zipfile.ZipFile(path))
    return {
        name.removesuffix(".npy"): _Stored(files.enter_context(archive.open(name)))
        for name in archive.namelist()
    }


class _Stored:
    """An array in NumPy's format, read a few rows at a time from first to last."""

    def __init__(self, file: IO[bytes]) -> None:
        npy = np.lib.format
        is_short = npy.read_magic(file) == (1, 0)
        read_header = npy.read_array_header_1_0 if is_short else npy.read_array_header_2_0
        self.shape, self._by_columns, self._dtype = read_header(file)
        self._file, self._whole = file, np.empty(0)

    def __getitem__(self, rows: Any) -> np.ndarray:
        if self._by_columns:  # No row is in one piece.
            if not self._whole.size:
                self._whole = self._read(self.shape[::-1]).T
            return self._whole[rows]
        return self._read(self.shape if rows is ... else (rows.stop - rows.start, *self.shape[1:]))

    def _read(self, shape: tuple[int, ...]) -> np.ndarray:
        with _reading():
            data = self._file.read(math.prod(shape) * self._dtype.itemsize)
            return np.frombuffer(data, self._dtype).reshape(shape)
