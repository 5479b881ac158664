"""Times several callers of one library at once, each with its own thread and stream."""

import functools
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import tvm_ffi

from ...library import Library
from ...library.calls import WholeModel
from ...runtime import cuda, exchange
from .timing import Work

MOST_STREAMS = 256

# Sets one thread up, and hands its argument one call and a wait for the calls so far.
Caller = Callable[[Callable[[Work, Work], None]], Any]


def caller_of(library: Library, arrays: Sequence[np.ndarray]) -> Caller | None:
    """Its calls are those whose latency is measured. None where they cannot overlap."""
    making, gpu = threading.Lock(), library.runner.gpu

    def through_tvm(repeat: Callable[[Work, Work], None]) -> None:
        """A call on host tensors runs on its execution context's own stream, and waits."""
        with making:
            executor = library.runner.another()
        executor.run(arrays)
        repeat(executor.steady_call(arrays), lambda: None)

    if gpu is None:
        return through_tvm
    return functools.partial(on_the_gpu, library.whole, arrays, gpu) if library.whole else None


def seconds(caller: Caller, threads: int, calls: int) -> float:
    """From the first thread's start until the last has finished its `calls` calls."""
    barrier = threading.Barrier(threads)
    moments: list[float] = []

    def repeat(call: Work, wait: Work) -> None:
        for is_timed in (False, True):  # The first round makes the contexts and their graphs.
            barrier.wait()
            start = time.perf_counter()
            for _ in range(calls):
                call()
            wait()
            if is_timed:
                moments.extend((start, time.perf_counter()))

    def work() -> None:
        try:
            caller(repeat)
        except threading.BrokenBarrierError:
            pass  # Another thread raises the cause.
        except BaseException:
            barrier.abort()
            raise

    with ThreadPoolExecutor(threads) as pool:
        for future in [pool.submit(work) for _ in range(threads)]:
            future.result()
    return max(moments) - min(moments)


def on_the_gpu(
    whole: WholeModel, arrays: Sequence[np.ndarray], gpu: int, repeat: Callable[[Work, Work], None]
) -> None:
    """Calls the region alone, on tensors that stay on the GPU."""

    def use(stream: int) -> None:
        with tvm_ffi.use_raw_stream(tvm_ffi.device("cuda", gpu), stream):
            inputs = [cuda.upload(array, gpu) for array in arrays]
            outputs = whole.run(inputs, {}, exchange.borrow(inputs[0], writable=False))
            tensors = *whole.arguments(inputs), *outputs.values()
            call = functools.partial(whole.region.function, *tensors)
            repeat(call, functools.partial(cuda.function("synchronize"), gpu, stream))

    cuda.function("with_stream")(gpu, use)
