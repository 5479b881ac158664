"""Direct calls with host arrays, in the simulator. on_stand_in/arrays.py has device arrays."""

import ml_dtypes
import numpy as np
import pytest

import tvm_tensorrt
from tests.tools.bench.models import classifier, reference
from tvm_tensorrt import Error, ModelError, runtime
from tvm_tensorrt.hosts import api
from tvm_tensorrt.ir.graph import FORMAT, VERSION, Graph

pytestmark = pytest.mark.usefixtures("simulate")


def sum_and_difference(dtype="float32"):
    def tensor(name):
        return {"name": name, "dtype": dtype, "shape": [-1, 3]}

    layers = [
        {"kind": "elementwise", "name": f"{name}_layer", "inputs": ["a", "b"]}
        | {"attrs": {"operation": name}, "outputs": [tensor(name)]}
        for name in ("sum", "sub")
    ]
    options = {"tf32": False, "fp16": False, "implicit_batch": True, "workspace": None}
    document = {"format": FORMAT, "version": VERSION, "name": "pair", "constants": []}
    document |= {"options": {**options, "export": "both"}, "inputs": [tensor("a"), tensor("b")]}
    document |= {"layers": layers, "outputs": ["sum", "sub"]}
    return tvm_tensorrt.load_region(runtime.create_module(Graph(document, [])))


@pytest.mark.once
@pytest.mark.parametrize("dtype", [np.float32, ml_dtypes.bfloat16])
def test_numpy_arrays_give_numpy_arrays(dtype):
    a, b = np.arange(6).reshape(2, 3).astype(dtype), np.ones((2, 3), dtype)
    b.flags.writeable = False
    total, difference = sum_and_difference(np.dtype(dtype).name)(a, b)
    assert total.dtype == dtype
    assert (total == a + b).all() and (difference == a - b).all()


@pytest.mark.relax
def test_pytorch_tensors_are_written_in_place_or_made():
    torch = pytest.importorskip("torch")
    region = sum_and_difference()
    a, b = torch.rand(4, 3, requires_grad=True), torch.nn.Parameter(torch.rand(4, 3))
    total, _ = region(a, b)
    assert torch.equal(total, a + b)
    both = torch.zeros(2, 4, 3)
    region(a, b, out=[both[0], both[1]])
    assert torch.equal(both, torch.stack([a + b, a - b]))
    with pytest.raises(ValueError, match="input 'a' is strided"):
        region(torch.rand(3, 4).T, b)


@pytest.mark.once
def test_bad_arguments_are_refused_by_name():
    region, a = sum_and_difference(), np.ones((3, 3), np.float32)
    with pytest.raises(TypeError, match="got 1 arrays for its inputs, which are: a, b"):
        region(a)
    with pytest.raises(TypeError, match="got 1 arrays for its outputs"):
        region(a, a, out=a)
    with pytest.raises(TypeError, match="input 'b': a list has neither"):
        region(a, [1.0])
    with pytest.raises(ValueError, match="input 'a': it is strided"):
        region(a.T, a)
    with pytest.raises(ValueError, match="output 'sub': it is read-only"):
        region(a, a, out=[a.copy(), np.broadcast_to(a, a.shape)])
    with pytest.raises(ValueError, match="input 'b' has dtype float64"):
        region(a, a.astype(np.float64))
    with pytest.raises(TypeError, match="str is not a CUDA stream"):
        region(a, a, stream="default")


def test_a_region_comes_from_a_partitioned_module_or_a_library(tmp_path):
    path, library = classifier(tmp_path, batch=2), tmp_path / "model.so"
    x = np.random.default_rng(0).random((2, 8), np.float32)
    module = tvm_tensorrt.partition_for_tensorrt(tvm_tensorrt.load_model(path))
    tvm_tensorrt.compile_model(path, library)
    for source in (module, library, tvm_tensorrt.load_library(library), api.build(module)):
        np.testing.assert_allclose(
            tvm_tensorrt.load_region(source)(x), reference(path, x), atol=1e-5
        )


def test_a_missing_or_ambiguous_region_is_named(tmp_path):
    plain = tvm_tensorrt.load_model(classifier(tmp_path, batch=2))
    with pytest.raises(ModelError, match="no TensorRT region"):
        tvm_tensorrt.load_region(plain)
    with pytest.raises(ModelError, match="no such file"):
        tvm_tensorrt.load_region(tmp_path / "absent.so")
    with pytest.raises(TypeError, match="not a int"):
        tvm_tensorrt.load_region(3)
    split = tvm_tensorrt.partition_for_tensorrt(plain, keep_in_tvm=["tanh"])
    first, second = api.region_graphs(split)
    with pytest.raises(Error, match=f"name one of the regions: {first}, {second}"):
        tvm_tensorrt.load_region(split)
    with pytest.raises(Error, match="'other' is none of the regions"):
        tvm_tensorrt.load_region(split, "other")
    assert tvm_tensorrt.load_region(split, second).name == second
