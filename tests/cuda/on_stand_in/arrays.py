"""Direct calls with arrays that speak the CUDA array interface or DLPack."""

import contextlib
import ctypes
import sys
import types

import numpy as np
import pytest
import tvm_ffi
from numpy.testing import assert_array_equal

from tests.cuda import simulated_gpu
from tests.gpu import copy_driver, libcuda
from tests.gpu.copy_driver import WIDTH
from tests.gpu.layer_checks import noise, on_gpu, use
from tvm_tensorrt import load_region, runtime
from tvm_tensorrt.runtime import cuda


class Interfaced:
    def __init__(self, tensor, **changes):
        self.tensor = tensor
        self.__cuda_array_interface__ = {
            "version": 3,
            "shape": tuple(tensor.shape),
            "typestr": "<f4",
            "data": (tensor.data_ptr(), False),
            **changes,
        }


class Packed:
    def __init__(self, tensor):
        self.tensor, self.asked = tensor, []

    def __dlpack_device__(self):
        return self.tensor.__dlpack_device__()

    def __dlpack__(self, stream=None):
        self.asked.append(stream)
        return self.tensor.__dlpack__()


@pytest.fixture
def region(monkeypatch):
    copy_driver.register()
    monkeypatch.setenv("TVM_TENSORRT_DRIVER", "copy")
    return load_region(runtime.create_module(copy_driver.graph()))


@pytest.fixture
def streams():
    with libcuda.device(0), libcuda.stream() as first, libcuda.stream() as second:
        yield first, second


@pytest.mark.parametrize("wrap", [Interfaced, Packed, lambda tensor: tensor])
@pytest.mark.parametrize("device", [0, 1])
def test_arrays_are_used_in_place_with_no_wait(region, wrap, device):
    x, y = on_gpu(1, device=device), on_gpu(0, device=device)
    out = wrap(y)
    simulated_gpu.calls()
    assert region(wrap(x), out=out) is out
    calls = [call for call in simulated_gpu.calls() if "Memcpy" in call or "Synchronize" in call]
    assert calls == ["MemcpyDtoDAsync"] * 2  # the engine's own
    assert_array_equal(cuda.download(y), noise(1))


def test_new_outputs_and_the_engine_are_on_the_inputs_gpu(monkeypatch):
    copy_driver.register()
    monkeypatch.setenv("TVM_TENSORRT_DRIVER", "copy")
    module = runtime.create_module(copy_driver.graph())
    x = Interfaced(on_gpu(1, 3, device=1))
    y = load_region(module)(x)
    assert y.device == tvm_ffi.device("cuda", 1)
    assert [engine["device"] for engine in runtime.stats(module)["engines"]] == [1]
    assert_array_equal(cuda.download(y), noise(1, 3))


@pytest.mark.parametrize("explicit", [False, True])
def test_each_arrays_stream_is_ordered_with_the_call(region, streams, explicit):
    producer, consumer = streams
    source, x, y, sink = on_gpu(1), on_gpu(0), on_gpu(0), on_gpu(0)
    libcuda.copy(x.data_ptr(), source.data_ptr(), 16 * WIDTH, producer)
    arrays = Interfaced(x, stream=producer), Interfaced(y, stream=consumer)
    region(arrays[0], out=arrays[1], stream=0 if explicit else None)
    libcuda.copy(sink.data_ptr(), y.data_ptr(), 16 * WIDTH, consumer)
    with use(consumer):
        assert_array_equal(cuda.download(sink), noise(1))


@pytest.mark.parametrize("attribute", ["cuda_stream", "ptr", "handle", "__cuda_stream__"])
def test_a_stream_may_be_any_librarys_object(region, streams, attribute):
    value = (lambda: (0, streams[0])) if attribute.startswith("__") else streams[0]
    x, y = Interfaced(on_gpu(1)), Interfaced(on_gpu(0))
    region(x, out=y, stream=types.SimpleNamespace(**{attribute: value}))
    assert_array_equal(
        cuda.download(y.tensor), noise(0)
    )  # The default stream does not wait for it.
    with use(streams[0]):
        assert_array_equal(cuda.download(y.tensor), noise(1))


def test_a_dlpack_owner_is_told_the_stream(region, streams):
    x = Packed(on_gpu(1))
    results = [region(x)]
    with use(streams[0]):
        results.append(region(x))
        assert_array_equal(cuda.download(results[1]), noise(1))
    assert_array_equal(cuda.download(results[0]), noise(1))
    assert x.asked == [1, streams[0]]


def test_a_dropped_output_outlives_the_work_on_it(region):
    inputs = [on_gpu(1, rows) for rows in (1, 8)]
    region(inputs[0])
    assert_array_equal(cuda.download(region(inputs[1])), noise(1, 8))


@pytest.mark.parametrize("module", ["cupy", "pycuda.gpuarray"])
def test_new_outputs_are_of_the_inputs_library(region, monkeypatch, module):
    kind = type("Array", (Interfaced,), {"__module__": module, "device": contextlib.nullcontext()})
    library = types.SimpleNamespace(empty=lambda shape, dtype: kind(cuda.empty(shape, dtype.name)))
    monkeypatch.setitem(sys.modules, module, library)
    x = kind(on_gpu(1, 2), strides=(4 * WIDTH, 4))
    y = region(x)
    assert isinstance(y, kind)
    assert_array_equal(cuda.download(y.tensor), noise(1, 2))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"strides": (4, 16)}, "strided"),
        ({"typestr": ">f4"}, "dtype >f4"),
        ({"typestr": "<f2"}, "has dtype float16"),
        ({"mask": object()}, "mask"),
        ({"data": (4096, False)}, "find the GPU that holds the array"),
    ],
)
def test_an_unusable_interface_is_refused_by_name(region, changes, message):
    with pytest.raises(ValueError, match=f"region 'copy': input 'x'.*{message}"):
        region(Interfaced(on_gpu(1), **changes))


def test_a_read_only_array_may_be_an_input_only(region):
    x = on_gpu(1)
    frozen = Interfaced(x, data=(x.data_ptr(), True))
    assert_array_equal(cuda.download(region(frozen)), noise(1))
    with pytest.raises(ValueError, match="output 'y': it is read-only"):
        region(x, out=frozen)


def test_memory_of_pycudas_own_context_is_refused(region):
    libcuda.call("cuCtxPushCurrent_v2", simulated_gpu.control("other_context", ctypes.c_void_p)())
    try:
        address = ctypes.c_uint64()
        libcuda.call("cuMemAlloc_v2", ctypes.byref(address), 4 * WIDTH)
        with pytest.raises(ValueError, match=r"pycuda\.autoprimaryctx"):
            region(Interfaced(cuda.view(address.value, (1, WIDTH), "float32", 0)))
    finally:
        libcuda.call("cuCtxPopCurrent_v2", ctypes.byref(address))


def test_host_and_device_arrays_mix(region):
    y = np.zeros((4, WIDTH), np.float32)
    assert_array_equal(region(Interfaced(on_gpu(1)), out=y), noise(1))
