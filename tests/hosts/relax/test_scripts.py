"""What scripts written for TVM's own backend do, beyond partitioning."""

import numpy as np
import pytest
import tvm
from tvm import relax
from tvm.relax import op
from tvm.relax.backend.contrib import tensorrt as builtin
from tvm.relax.dpl import is_op, wildcard
from tvm.relax.frontend import nn

import tvm_tensorrt
from tests.harness import N, T, assert_close, offloaded, run
from tests.hosts.relax.cases.base import case, emit, weight
from tvm_tensorrt import explain, partition_for_tensorrt
from tvm_tensorrt.hosts import api

pytestmark = pytest.mark.usefixtures("simulate")
CONFIG = "relax.ext.tensorrt.options"
DENSE = case(lambda x: op.nn.relu(op.matmul(x, weight(64, 4))), T(N, 64))


def by_pattern(mod, **how):
    pattern = is_op("relax.nn.relu")(is_op("relax.matmul")(wildcard(), wildcard()))
    patterns = [("tensorrt.dense_relu", pattern)]
    return relax.transform.FuseOpsByPattern(patterns, annotate_codegen=True, **how)(mod)


def halves_swapped(x):
    halves = emit(op.split(op.tanh(op.tanh(x)), 2, axis=1))
    return op.concat([halves[1], op.sigmoid(halves[0])], axis=1)


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize(
    ("model", "partition"),
    [
        (DENSE, builtin.partition_for_tensorrt),
        (DENSE, by_pattern),
        (DENSE, lambda mod: by_pattern(mod, bind_constants=False)),
        (case(halves_swapped, T(N, 4)), builtin.partition_for_tensorrt),
        (case(lambda x, y: op.concat([x, y], 1), T(N, 4), T(N, 2)), builtin.partition_for_tensorrt),
        (case(lambda x: op.split(x, 2, 1), T(N, 4)), builtin.partition_for_tensorrt),
    ],
    ids=["merged", "by pattern", "weights as inputs", "tuples", "concat", "split"],
)
def test_regions_of_composite_functions_compile(model, partition, dynamic):
    mod = partition(model.module(dynamic=dynamic))
    report = explain(mod)
    assert report.regions and not report.left_in_tvm
    assert_close(run(mod, model.inputs()), model.reference())


def test_a_region_of_composite_functions_is_pruned():
    mod = tvm_tensorrt.prune_tensorrt_subgraphs(by_pattern(DENSE.module()), min_region_size=3)
    assert len(mod.functions) == 1
    assert_close(run(mod, DENSE.inputs()), DENSE.reference())


def result(mod, options=None):
    built = tvm.compile(relax.transform.RunCodegen(options)(mod), "llvm")
    return api.run(built, DENSE.inputs())[0]


@pytest.mark.parametrize("partition", [partition_for_tensorrt, builtin.partition_for_tensorrt])
def test_options_reach_the_code_generator(partition):
    mod = partition(DENSE.module())
    single, half = result(mod), result(partition_for_tensorrt(DENSE.module(), use_fp16=True))
    assert not np.array_equal(single, half)
    np.testing.assert_array_equal(result(mod, {"tensorrt": {"use_fp16": True}}), half)
    config = {CONFIG: {"use_fp16": True, "build_at_compile_time": True}, "tirx.noalias": True}
    with tvm.transform.PassContext(config=config) as context:
        assert context.config["tirx.noalias"]
        np.testing.assert_array_equal(result(mod), half)
        np.testing.assert_array_equal(result(mod, {"tensorrt": {"use_fp16": False}}), single)
    np.testing.assert_array_equal(result(mod), single)


def test_the_pass_config_reaches_the_partitioner():
    mod = case(op.tanh, T(2)).module()
    with tvm.transform.PassContext(config={CONFIG: {"remove_no_mac_subgraphs": True}}):
        assert not explain(mod).regions
        assert explain(mod, remove_no_mac_subgraphs=False).regions


def test_options_that_cannot_apply_are_reported():
    with pytest.raises(tvm_tensorrt.Error, match="unknown option 'fp16'"):
        tvm.transform.PassContext(config={CONFIG: {"fp16": True}})
    with pytest.warns(UserWarning, match="too late for keep_in_tvm"):
        result(partition_for_tensorrt(DENSE.module()), {"tensorrt": {"keep_in_tvm": ["relu"]}})


def test_the_global_functions_answer():
    assert tvm.get_global_func("relax.is_tensorrt_runtime_enabled")()
    version = tuple(tvm.get_global_func("relax.get_tensorrt_version")())
    assert len(version) == 3
    assert version == tvm_tensorrt.get_tensorrt_version()


@pytest.mark.parametrize("as_parameters", [False, True])
def test_params_bind_in_a_module_without_main(as_parameters):
    spec = {"forward": {"x": nn.spec.Tensor(["n", 8], "float32")}}
    mod, named = nn.Linear(8, 4).export_tvm(spec)
    x, arrays = T(3, 8).array(), {"weight": T(4, 8).array(), "bias": T(4).array()}
    for name, parameter in named:
        parameter.data = arrays[name]
    params = dict(named) if as_parameters else arrays
    mod = offloaded(mod, params=params, shape_ranges={"x": [[1, 8], [3, 8], [9, 8]]})
    assert api.region_graphs(mod)["tensorrt_forward_0"].document["inputs"][0]["profile"]
    y = relax.VirtualMachine(api.build(mod), tvm.cpu())["forward"](tvm.runtime.tensor(x))
    assert_close([y.numpy()], [x @ arrays["weight"].T + arrays["bias"]])


def test_a_layout_transform_is_offloaded_if_it_only_permutes():
    def transform(index_map, **more):
        return case(lambda x: op.layout_transform(x, index_map), T(2, 4, 6), **more)

    transform(lambda a, b, c: (c, a, b)).check()
    transform(lambda a, b, c: (a, b // 2, c, b % 2), left={"relax.layout_transform": "map"}).check()


def test_compiled_code_finds_its_regions(tmp_path):
    mod = relax.transform.RunCodegen()(partition_for_tensorrt(DENSE.module()))
    built = relax.build(mod, "llvm", exec_mode="compiled")
    built.export_library(str(tmp_path / "model.so"))
    for module in (built, tvm.runtime.load_module(str(tmp_path / "model.so"))):
        y = relax.VirtualMachine(module, tvm.cpu())["main"](
            *map(tvm.runtime.tensor, DENSE.inputs())
        )
        assert_close([y.numpy()], DENSE.reference())
