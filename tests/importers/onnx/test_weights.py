"""Weights keep their names, their memory and their packing, from the file to the layer graph."""

import contextlib
import os
import tracemalloc

import ml_dtypes
import numpy as np
import onnx
import pytest

from tests.importers.onnx.models import parse, randoms
from tests.support import run_plain
from tvm_tensorrt import ModelError, compile_model, load_model, partition_for_tensorrt
from tvm_tensorrt.hosts import api, installed_host
from tvm_tensorrt.importers.onnx import convert, node, read
from tvm_tensorrt.importers.onnx.reading import contents
from tvm_tensorrt.ir import weights
from tvm_tensorrt.ir.packed import BITS, PackedArray

W, X = randoms(64, 64), randoms(1, 64)
PRODUCT = '(float[1, 64] x) => (y) { y = MatMul(x, "layer.0/w") }'
SUM = '(float[1, 64] x) => (y) { y = Add(x, "layer.0/w") }'
either_way = pytest.mark.parametrize("external", [False, True])


def save(model, folder, external):
    (folder / "w.bin").unlink(missing_ok=True)
    options = {"save_as_external_data": external, "location": "w.bin", "size_threshold": 0}
    onnx.save(model, folder / "m.onnx", **options)
    return folder / "m.onnx"


def product(folder, external, values=W):
    return save(parse(PRODUCT, **{"layer.0/w": values}), folder, external)


def constants(module):
    (graph,) = api.region_graphs(partition_for_tensorrt(module)).values()
    return dict(zip((c["name"] for c in graph.document["constants"]), graph.constants, strict=True))


@pytest.fixture
def reads(monkeypatch):
    """What has been read from files of weights."""
    original, seen = weights.WeightFile.read, []
    monkeypatch.setattr(
        weights.WeightFile, "read", lambda *a: seen.append(original(*a)) or seen[-1]
    )
    return seen


@either_way
@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
def test_the_layer_graph_has_the_name_and_the_memory_that_were_read(
    tmp_path, reads, external, dtype
):
    values = W.astype(dtype)
    model = parse(SUM, **{"layer.0/w": values})
    model.graph.input[0].type.tensor_type.elem_type = model.graph.initializer[0].data_type
    held = constants(load_model(save(model, tmp_path, external)))["layer.0/w"]
    (memory,) = reads
    assert np.shares_memory(held, memory) and held.tobytes() == values.tobytes()


def test_a_constant_node_is_named_by_its_output():
    model = parse("(float[1, 64] x) => (y) { y = Add(x, w) }")
    value = onnx.numpy_helper.from_array(W)
    model.graph.node.insert(0, onnx.helper.make_node("Constant", [], ["w"], value=value))
    assert list(constants(convert(model))) == ["w"]


@either_way
def test_weights_that_are_cut_away_are_never_read(tmp_path, reads, external):
    text = "(float[1, 64] x) => (y) { t = MatMul(x, a) y = MatMul(t, b) }"
    path = save(parse(text, a=W, b=randoms(64, 4096)), tmp_path, external)
    load_model(path, outputs=["t"])
    assert [memory.size for memory in reads] == [W.nbytes]
    tracemalloc.start()
    read(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 64 * 4096


@either_way
def test_a_loaded_module_is_independent_of_its_files(tmp_path, monkeypatch, external):
    monkeypatch.setattr(weights, "SMALLEST_MAPPED", 0)
    module = load_model(product(tmp_path, external))
    for file in tmp_path.iterdir():
        file.write_bytes(b"")
    np.testing.assert_allclose(run_plain(module, X)[0], X @ W, 1e-4, 1e-5)


@pytest.mark.once
@either_way
def test_a_file_that_changes_before_its_weights_are_read_is_refused(tmp_path, external):
    model = read(product(tmp_path, external))
    product(tmp_path, external, -W)
    for file in tmp_path.iterdir():
        os.utime(file, ns=(0, 0))
    with pytest.raises(ModelError, match="changed while its weights were in use"):
        convert(model)


def test_mapped_weights_outlive_a_replaced_file_but_not_a_rewritten_one(tmp_path, monkeypatch):
    monkeypatch.setattr(weights, "SMALLEST_MAPPED", 0)
    with weights.mapping():
        module = load_model(product(tmp_path, True))
        assert str(tmp_path / "w.bin") in open("/proc/self/maps").read()  # noqa: SIM115
        product(tmp_path, True, -W)
        np.testing.assert_allclose(run_plain(module, X)[0], X @ W, 1e-4, 1e-5)
        weights.check_mapped()

    def rewrite(step):
        if step.startswith("Writing"):
            with open(tmp_path / "w.bin", "r+b") as file:
                file.write(W.tobytes())
            os.utime(tmp_path / "w.bin", ns=(0, 0))
        return contextlib.nullcontext()

    with pytest.raises(ModelError, match=r"'w\.bin' changed"):
        compile_model(tmp_path / "m.onnx", tmp_path / "m.so", progress=rewrite)
    assert {file.name for file in tmp_path.iterdir()} == {"m.onnx", "w.bin"}


def test_a_mapped_weight_that_stays_in_tvm_is_aligned(tmp_path, monkeypatch, reads):
    monkeypatch.setattr(weights, "SMALLEST_MAPPED", 0)
    text = "(float[1, 64] x) => (y) { t = Mul(x, a) y = MatMul(t, w) }"
    with weights.mapping():
        module = load_model(save(parse(text, a=np.float32([2]), w=W), tmp_path, True))
        np.testing.assert_allclose(run_plain(module, X)[0], 2 * X @ W, 1e-4, 1e-5)
    assert [memory.ctypes.data % 64 for memory in reads] == [0, 0]


@pytest.mark.once
def test_weights_in_nodes_and_branches_are_found_in_the_file(tmp_path):
    model = parse("""(bool c) => (y) { y = If(c) <
        then_branch = a () => (p) { p = Neg(w) }, else_branch = b () => (q) { q = Neg(v) }> }""")
    then, otherwise = (attribute.g for attribute in model.graph.node[0].attribute)
    then.initializer.append(onnx.numpy_helper.from_array(W, "w"))
    value = onnx.numpy_helper.from_array(2 * W)
    value.data_location = onnx.TensorProto.DEFAULT  # as in a file that once had external data
    otherwise.node.insert(0, onnx.helper.make_node("Constant", [], ["v"], value=value))
    path = save(model, tmp_path, False)
    module = load_model(path)
    for choice, factor in ((True, -1), (False, -2)):
        np.testing.assert_array_equal(run_plain(module, np.array(choice))[0], factor * W)
    data = path.read_bytes()
    for length in range(100, len(data) - 100, 997):
        path.write_bytes(data[:length])
        with pytest.raises(ModelError, match="cut"):
            read(path)


def narrow(dtype, *shape):
    return np.random.default_rng(0).integers(0, 7, shape).astype(getattr(ml_dtypes, dtype))


@pytest.mark.once
@pytest.mark.parametrize("dtype", BITS)
@pytest.mark.parametrize("shape", [(), (0,), (3, 5), (2, 4)])
def test_packing_is_as_in_onnx(dtype, shape):
    values = np.asarray(narrow(dtype, *shape))
    values = (values.astype("int8") - 3 * (dtype != "uint4")).astype(values.dtype)
    packed = PackedArray.pack(values := np.asarray(values))
    assert packed.bytes.tobytes() == onnx.numpy_helper.from_array(values).raw_data
    np.testing.assert_array_equal(packed.unpack(), values, strict=True)


@either_way
@pytest.mark.parametrize("dtype", BITS)
def test_packed_weights_stay_packed(tmp_path, monkeypatch, reads, external, dtype):
    values, seen = narrow(dtype, 127, 129), []

    def pick(_, indices, weight):
        seen.append(weight.data)
        return node.CONVERTERS["", "Gather"](_, node.bytes_of(weight), indices)

    monkeypatch.setitem(node.CONVERTERS, ("com.microsoft", "Pick"), pick)
    monkeypatch.setattr(node.Node, "__getitem__", lambda *_: 0)
    monkeypatch.setattr(
        "tvm_tensorrt.importers.onnx.walker.TAKE_PACKED", {("com.microsoft", "Pick")}
    )
    model = parse("(int64[2] i) => (y) { y = com.microsoft.Pick(i, w) }", w=values)
    module = load_model(save(model, tmp_path, external))
    (packed,) = seen
    np.testing.assert_array_equal(packed.unpack(), values, strict=True)
    assert np.array_equal(run_plain(module, np.int64([0, -1]))[0], packed.bytes[[0, -1]])
    (memory,) = reads
    assert memory.size == -(-values.size * BITS[dtype] // 8)
    assert np.shares_memory(packed.bytes, memory)
    host = installed_host()
    (region,) = host.regions(host.infer_types(partition_for_tensorrt(module))).values()
    operands = [x for operator in host.region_program(region).operators for x in operator.inputs]
    assert any(x.name == "w" and np.shares_memory(x.data, memory) for x in operands)


@pytest.mark.parametrize("dtype", BITS)
def test_other_converters_get_packed_weights_unpacked(dtype):
    values = narrow(dtype, 3, 5)
    model = parse("(float[3, 5] x) => (y) { t = Cast<to=1>(w) y = Add(x, t) }", w=values)
    result = run_plain(convert(model), np.ones((3, 5), "float32"))[0]
    np.testing.assert_array_equal(result, values.astype("float32") + 1)


@pytest.mark.once
@either_way
@pytest.mark.parametrize("dtype", ["int4", "bfloat16"])
def test_a_weight_of_the_wrong_length_is_named(tmp_path, external, dtype):
    model = parse("(float x) => (y) { y = Neg(x) }", w=narrow(dtype, 128, 128))
    model.graph.initializer[0].dims[0] += 1
    with pytest.raises(ModelError, match="weight 'w' is cut"):
        contents(read(save(model, tmp_path, external)).graph.initializers["w"].const_value)
