"""Calls that repeat an earlier one go straight to the runtime, with no Python for each array.

That earlier call passed every check, so one with the same kinds, dtypes, devices and shapes of
arrays would too. The runtime compares the last three.
"""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import tvm_ffi

from . import exchange, library


class _Call(NamedTuple):
    kinds: list[type]  # of the inputs and then of `out`
    makers: list[tuple[int, Callable[[], Any]]]  # for each output that `out` leaves to us
    run: Callable[..., bool]


class Shortcut:
    """`gpu` is where a call runs whose arrays are all on the host, if not on the current one."""

    def __init__(self, module: tvm_ffi.Module, allocate: Any, gpu: int | None = None) -> None:
        self._module, self._allocate, self._gpu = module, allocate, gpu
        self._call: _Call | None = None
        self._shapes: list[Any] | None = None

    def run(self, inputs: Sequence[Any], out: Sequence[Any]) -> list[Any] | None:
        """The outputs, or None if the call is unlike the one noted and nothing has run."""
        call = self._call
        if call is None or call.kinds != [*map(type, inputs), *map(type, out)]:
            return None
        outputs = [*out]
        for index, make in call.makers:
            outputs[index] = make()
        try:
            return outputs if call.run(*inputs, *outputs) else None
        except BufferError:  # DLPack refuses an array, such as NumPy's if it is read-only.
            return None

    def note(self, inputs: Sequence[Any], out: Sequence[Any], outputs: Sequence[Any]) -> None:
        """Takes a call that has succeeded. Shapes that keep changing are not noted."""
        self._call, arrays = None, [*inputs, *outputs]
        if not exchange.need_no_borrowing({*map(type, arrays)}):
            return
        earlier, self._shapes = self._shapes, [x.shape for x in inputs]
        if earlier != self._shapes:
            return
        makers = [
            (index, exchange.maker_of(outputs[index], self._allocate))
            for index, array in enumerate(out)
            if array is None
        ]
        gpu = None if any(map(exchange.is_on_gpu, arrays)) else self._gpu
        with contextlib.suppress(BufferError):
            run = library.function("tvm_tensorrt.repeater")(self._module, gpu, *arrays)
            self._call = _Call([*map(type, inputs), *map(type, out)], makers, run)
