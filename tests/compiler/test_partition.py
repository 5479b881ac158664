import numpy as np
import pytest
import tvm

import tvm_tensorrt
from tests.compiler.either import (
    IS_RELAY,
    PREFIX,
    UNSUPPORTED,
    case,
    dense,
    nn,
    op,
    tensor,
    unsupported,
    weight,
)
from tests.harness import N, S, T, assert_close, check, offloaded, run
from tvm_tensorrt import explain, partition_for_tensorrt, prune_tensorrt_subgraphs
from tvm_tensorrt.hosts import api

pytestmark = pytest.mark.usefixtures("simulate")

SPLIT = case(lambda x: op.tanh(unsupported(dense(x, weight(4, 8)))), T(2, 8))


def test_regions_carry_the_attribute_and_the_callers_module_is_unchanged():
    mod = case(lambda x, w: nn.relu(dense(x, w)), T(2, 8), T(4, 8)).module()
    before = str(mod)
    partitioned = partition_for_tensorrt(mod, {"x1": T(4, 8).array()})
    assert str(mod) == before
    key = "Compiler" if IS_RELAY else "Codegen"
    marks = [f.attrs[key] for f in partitioned.functions.values() if key in f.attrs]
    assert marks == ["tensorrt"]
    assert len(partitioned["main"].params) == 1


@pytest.mark.parametrize("wrap", [np.asarray, tensor])
def test_params_are_bound(wrap):
    model = case(dense, T(2, 8), T(1, 8))
    x, w = model.inputs()
    mod = offloaded(model.module(), params={"x1": wrap(w), "unused": w})
    assert_close(run(mod, [x]), [x @ w.T])


@pytest.mark.parametrize("wrong", [T(8, 4), T(4, 8, dtype="float64"), T(4)])
def test_a_param_of_another_type_is_refused_by_name(wrong):
    mod = case(dense, T(2, 8), T(4, 8)).module()
    with pytest.raises(tvm_tensorrt.ModelError, match=r"params\['x1'\].*float32\[4, 8\]"):
        partition_for_tensorrt(mod, {"x1": wrong.array()})


def test_what_is_no_module_is_refused():
    with pytest.raises(TypeError, match=r"IRModule.*str"):
        partition_for_tensorrt("model.onnx")


def test_a_path_around_an_unsupported_operator_makes_no_cycle():
    def build(x):
        y = op.exp(x)
        return y + unsupported(y)

    model = case(build, T(2, 3))
    check(model.module(), model.inputs(), UNSUPPORTED, regions=2)


def test_parallel_branches_share_regions():
    model = case(lambda a, b: [op.tanh(unsupported(op.exp(x))) for x in (a, b)], T(3), T(4))
    check(model.module(), model.inputs(), UNSUPPORTED, regions=2)


def test_a_later_region_gets_the_sizes_that_it_needs():
    def build(x):
        flat = op.reshape(op.exp(x) if IS_RELAY else x, [-1])
        like = op.reshape_like if IS_RELAY else lambda y, x: op.reshape(y, x.ty.shape)
        return like(unsupported(flat), x)

    case(build, T(N, S), left=UNSUPPORTED).check(dynamic=True)


def test_constants_fold_for_operators_in_tvm_too():
    model = case(
        lambda x: op.bitwise_and(x, op.abs(weight(3, dtype="int32", high=3))), T(3, dtype="int32")
    )
    check(model.module(), model.inputs(), UNSUPPORTED, regions=0)


def test_bits_of_known_integers_are_not_folded_as_truths():
    six, one = (op.abs(weight(3, dtype="int32", low=n, high=n)) for n in (6, 1))
    model = case(lambda x: op.add(x, op.bitwise_and(six, one)), T(3, dtype="int32"))
    (result,) = run(partition_for_tensorrt(model.module()), model.inputs())
    assert (result == model.inputs()[0]).all()


def test_keep_in_tvm():
    model = case(lambda x: op.exp(nn.softmax(nn.relu(x))), T(2, 3))
    for name in ("softmax", "nn.softmax", "relax.nn.softmax"):
        offloaded(model.module(), {f"{PREFIX}nn.softmax": "keep_in_tvm"}, 2, keep_in_tvm=[name])
    check(model.module(), model.inputs(), {f"{PREFIX}nn.softmax": "keep"}, 2, keep_in_tvm="softmax")


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"remove_no_mac_subgraphs": True}, "multiply-accumulate"),
        ({"min_region_size": 3}, "min_region_size"),
    ],
)
def test_small_regions_go_back_to_tvm(options, reason):
    model = case(lambda x: op.tanh(unsupported(nn.relu(dense(x, weight(4, 8))))), T(2, 8))
    cast = "cast" if IS_RELAY else "relax.astype"
    left = {**UNSUPPORTED, f"{PREFIX}tanh": reason, cast: reason}
    check(model.module(), model.inputs(), left, regions=1, **options)


def test_prune():
    mod = offloaded(SPLIT.module(), UNSUPPORTED, regions=2)
    assert len(explain(prune_tensorrt_subgraphs(mod)).regions) == 2
    pruned = prune_tensorrt_subgraphs(mod, remove_no_mac_subgraphs=True)
    assert (len(explain(pruned).regions), len(explain(mod).regions)) == (1, 2)
    assert_close(run(pruned, SPLIT.inputs()), SPLIT.reference())


def test_prune_a_region_with_unknown_sizes():
    model = case(op.tanh, T(N, 3))
    pruned = prune_tensorrt_subgraphs(offloaded(model.module(dynamic=True)), min_region_size=2)
    assert explain(pruned).regions == []
    assert_close(run(pruned, model.inputs()), model.reference())


def test_partitioning_twice_changes_nothing():
    once = partition_for_tensorrt(SPLIT.module())
    assert explain(partition_for_tensorrt(once)).regions == explain(once).regions


def test_report():
    report = explain(SPLIT.module())
    assert report == explain(partition_for_tensorrt(SPLIT.module()))
    assert [region.inputs for region in report.regions] == [["float32[2, 8]"], ["int32[2, 4]"]]
    (left,) = report.left_in_tvm
    (unknown,) = explain(
        case(lambda x: op.cumprod(x, 0, exclusive=False), T(3)).module()
    ).left_in_tvm
    assert "no lowering" in unknown.reason and "register_lowering" in unknown.remedy
    assert left.reason in str(report)
    (node,) = (node for node in report.nodes if node.region is None)
    before, after = (report.nodes[report.nodes.index(node) + step] for step in (-1, 1))
    assert (node.inputs, after.inputs) == ([before.name], [node.name])
    assert report.to_dict()["left_in_tvm"][0]["operator"] == left.operator


def test_a_long_chain_needs_no_deep_recursion():
    def build(x):
        for _ in range(1500):
            x = op.tanh(x) if IS_RELAY else tvm.relax.BlockBuilder.current().emit(op.tanh(x))
        return x

    (graph,) = api.region_graphs(partition_for_tensorrt(case(build, T(2)).module())).values()
    assert len(graph.document["layers"]) == 1500


@pytest.mark.parametrize(("scales", "passed"), [(3, 4), (9, 1)])
def test_many_tensors_from_one_are_made_in_the_region_that_uses_them(scales, passed):
    def model(x, style):
        x = unsupported(op.tanh(x))
        for _ in range(scales):
            x = op.multiply(x, op.tanh(dense(style, weight(8, 4))))
        return x

    styled = case(model, T(N, 8), T(N, 4))
    mod = offloaded(styled.module(), UNSUPPORTED)
    assert [len(region.outputs) for region in explain(mod).regions] == [passed, 1]
    assert_close(run(mod, styled.inputs()), styled.reference())
