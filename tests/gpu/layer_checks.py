"""Checks of the CUDA layer through a real module. Each takes a region that copies its input."""

import importlib
import os
from concurrent.futures import ThreadPoolExecutor
from unittest import SkipTest, TestCase, mock

import numpy as np
import tvm_ffi
from numpy.testing import assert_array_equal

from tests.gpu import libcuda
from tests.gpu.copy_driver import WIDTH
from tvm_tensorrt import load_region
from tvm_tensorrt.runtime import cuda

raises = TestCase().assertRaisesRegex


def noise(seed, rows=4):
    return np.random.default_rng(seed).random((rows, WIDTH), np.float32)


def on_gpu(seed, rows=4, device=0):
    return cuda.upload(noise(seed, rows), device)


def use(stream):
    return tvm_ffi.use_raw_stream(tvm_ffi.device("cuda", 0), stream)


def replayed(call):
    (traced,) = cuda.function("trace")(call, False)
    return traced["replayed"]


def check_host_tensors_of_changing_size(module):
    for seed, rows in enumerate([1, 1, 1, 8, 3, 3, 3, 1]):
        y = np.zeros((rows, WIDTH), np.float32)
        module["copy"](tvm_ffi.from_dlpack(noise(seed, rows)), tvm_ffi.from_dlpack(y))
        assert_array_equal(y, noise(seed, rows))


def check_order_on_the_default_stream_and_another(module):
    with libcuda.device(0), libcuda.stream() as other:
        for stream in (0, other):
            x, y = on_gpu(0), on_gpu(0)
            sources, sinks = [on_gpu(i) for i in range(1, 6)], [on_gpu(0) for _ in range(5)]
            with use(stream):
                for source, sink in zip(sources, sinks, strict=True):  # with no wait between
                    libcuda.copy(x.data_ptr(), source.data_ptr(), 16 * WIDTH, stream)
                    module["copy"](x, y)
                    libcuda.copy(sink.data_ptr(), y.data_ptr(), 16 * WIDTH, stream)
                for seed, sink in enumerate(sinks, 1):
                    assert_array_equal(cuda.download(sink), noise(seed))


def check_replay_follows_values_addresses_and_shapes(module):
    for rows in (4, 2):
        for _ in range(2):
            x, y = on_gpu(0, rows), on_gpu(0, rows)
            for seed in range(1, 12):
                cuda.write(x, noise(seed, rows))
                was_replayed = replayed(lambda x=x, y=y: module["copy"](x, y))
                assert_array_equal(cuda.download(y), noise(seed, rows))
            assert was_replayed


def check_new_outputs_and_outputs_over_inputs_are_replayed(module):
    region, x, results = load_region(module), on_gpu(0), []
    for seed in range(1, 9):
        cuda.write(x, noise(seed))
        was_replayed = replayed(lambda: results.append(region(x)))
    assert was_replayed
    for seed, y in enumerate(results, 1):
        assert_array_equal(cuda.download(y), noise(seed))
    for seed in range(30):
        cuda.write(x, noise(seed))
        was_replayed = replayed(lambda: region(x, out=x))
        assert_array_equal(cuda.download(x), noise(seed))
    assert was_replayed


def check_a_call_unlike_the_steady_ones_is_checked_again(module):
    region = load_region(module)
    for seed in range(4):
        assert_array_equal(region(noise(seed)), noise(seed))
    with raises(ValueError, "has dtype float64"):
        region(noise(1).astype("float64"))
    with raises(ValueError, "input 'x': it is strided"):
        region(np.asfortranarray(noise(1)))
    assert_array_equal(region(noise(1, 2)), noise(1, 2))
    y = noise(0)
    for seed in range(4):
        assert_array_equal(region(noise(seed), out=y), noise(seed))
    y.flags.writeable = False
    with raises(ValueError, "output 'y': it is read-only"):
        region(noise(9), out=y)
    x = on_gpu(5)
    assert_array_equal(cuda.download(region(x)), noise(5))


def check_the_switch_turns_replay_off(module):
    x, y = on_gpu(1), on_gpu(0)
    with mock.patch.dict(os.environ, TVM_TENSORRT_CUDA_GRAPHS="0"):
        assert not any(replayed(lambda: module["copy"](x, y)) for _ in range(4))
    assert_array_equal(cuda.download(y), noise(1))


def check_offsets_into_device_memory(module):
    whole = noise(1, 2).reshape(-1)
    for start in (1, 16, 64):
        source, target = cuda.upload(whole), cuda.upload(np.zeros_like(whole))
        x, y = (
            cuda.view(t.data_ptr() + 4 * start, (1, WIDTH), "float32", 0) for t in (source, target)
        )
        module["copy"](x, y)
        expected = np.zeros_like(whole)
        expected[start : start + WIDTH] = whole[start : start + WIDTH]
        assert_array_equal(cuda.download(target), expected)


def check_a_caller_that_is_capturing(module):
    x, y, host = on_gpu(1), on_gpu(0), tvm_ffi.from_dlpack(noise(0))

    def body():
        with raises(ValueError, "region 'copy'.*being captured.*host memory"):
            module["copy"](host, y)
        module["copy"](x, y)

    with libcuda.device(0), libcuda.stream() as stream, use(stream):
        for _ in range(3):
            module["copy"](x, y)
        libcuda.synchronize(stream)
        with libcuda.captured(stream, body) as launch:
            for seed in (2, 3):
                cuda.write(x, noise(seed))
                launch()
                assert_array_equal(cuda.download(y), noise(seed))
        cuda.write(x, noise(4))
        module["copy"](x, y)
        assert_array_equal(cuda.download(y), noise(4))


def check_threads_and_streams_share_one_module(module):
    def work(thread):
        with libcuda.device(0), libcuda.stream() as stream, use(stream):
            seeds = range(10 * thread, 10 * thread + 6)
            pairs = [(on_gpu(seed, 1 + thread), on_gpu(99, 1 + thread)) for seed in seeds]
            for x, y in pairs:
                module["copy"](x, y)
            for seed, (_, y) in zip(seeds, pairs, strict=True):
                assert_array_equal(cuda.download(y), noise(seed, 1 + thread))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))


def check_gpu_1_from_a_new_thread(module):
    if libcuda.device_count() < 2:
        raise SkipTest("needs two GPUs")

    def work(seed, device):
        x, y = on_gpu(seed, device=device), on_gpu(0, device=device)
        module["copy"](x, y)
        assert_array_equal(cuda.download(y), noise(seed))
        assert libcuda.current_context() == 0

    for seed, device in enumerate([1, 0, 1], 1):
        with ThreadPoolExecutor(1) as pool:
            pool.submit(work, seed, device).result()
    with raises(ValueError, "region 'copy'.*on GPU 1, but an earlier one is on GPU 0"):
        module["copy"](on_gpu(0), on_gpu(0, device=1))


def check_running_out_of_memory(module):
    with raises(RuntimeError, "GPU memory: out of memory"):
        cuda.empty((1 << 46,), "float32")
    assert_array_equal(load_region(module)(noise(1)), noise(1))


def check_timers_part_copies_from_compute(module):
    x, y = tvm_ffi.from_dlpack(noise(1)), tvm_ffi.from_dlpack(noise(0))
    (call,) = cuda.function("trace")(lambda: module["copy"](x, y), False)
    assert call["region"] == "copy"
    assert min(call["copy_in_ms"], call["compute_ms"], call["copy_out_ms"]) > 0
    times = cuda.function("time")(0, 0, lambda: module["copy"](x, y), 3, 2)
    assert len(times) == 3 and min(times) > 0


def _framework(name):
    try:
        return importlib.import_module(name)
    except Exception as error:
        raise SkipTest(f"needs {name}: {error}") from None


def check_pytorch_arrays_streams_and_graphs(module):
    torch = _framework("torch")
    if not torch.cuda.is_available():
        raise SkipTest("needs PyTorch with CUDA")
    region, graph = load_region(module), torch.cuda.CUDAGraph()
    x = torch.from_numpy(noise(1)).cuda()
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        results = [region(x * step) + 1 for step in range(8)]
        for step, y in enumerate(results):
            assert_array_equal(y.cpu().numpy(), noise(1) * step + 1)
        for _ in range(20):  # so that the capture follows a call on tensors in place
            region(x, out=y)
    with torch.cuda.graph(graph):
        y = region(x * 2)
    x.copy_(torch.from_numpy(noise(2)))
    graph.replay()
    assert_array_equal(y.cpu().numpy(), noise(2) * 2)


def check_cupy_arrays_and_streams(module):
    cupy = _framework("cupy")
    with cupy.cuda.Stream(non_blocking=True):
        assert_array_equal(load_region(module)(cupy.asarray(noise(1))).get(), noise(1))


def check_pycuda_arrays_and_streams_in_a_context_of_their_own(module):
    """As pycuda.autoinit makes."""
    gpuarray, driver = _framework("pycuda.gpuarray"), _framework("pycuda.driver")
    driver.init()
    context = driver.Device(0).make_context()
    try:
        region, y = load_region(module), gpuarray.to_gpu(noise(0))
        for seed in (1, 2, 3):
            assert_array_equal(region(gpuarray.to_gpu(noise(seed))).get(), noise(seed))
        region(gpuarray.to_gpu(noise(4)), out=y, stream=driver.Stream())
        assert_array_equal(y.get(), noise(4))
    finally:
        context.pop()


def check_pycuda_arrays(module):
    gpuarray = _framework("pycuda.gpuarray")
    _framework("pycuda.driver").init()
    context = _framework("pycuda.driver").Device(0).retain_primary_context()
    context.push()
    try:
        assert_array_equal(load_region(module)(gpuarray.to_gpu(noise(1))).get(), noise(1))
    finally:
        context.pop()
