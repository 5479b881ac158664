"""Indices out of range in TVM's own operators."""

import numpy as np
import pytest
import tvm

from tests.compiler.either import IS_RELAY, UNSUPPORTED, case, op, unsupported
from tests.harness import T, assert_close, ints, offloaded, run
from tvm_tensorrt.hosts import api

pytestmark = pytest.mark.usefixtures("simulate")

# Each picks rows of `x`, which is 4 by 2, by indices of 1 by 2.
USES = {
    "take": lambda x, at: op.take(x, at, 0, mode="fast"),
    "elements": lambda x, at: op.gather(x, 0, at) if IS_RELAY else op.gather_elements(x, at, 0),
    "scatter": lambda x, at: op.scatter_elements(x, at, at.astype("float32"), 0),
    "nd": lambda x, at: op.gather_nd(x, at if IS_RELAY else op.reshape(at, (2, 1))),
}


def model(build):
    return case(build, T(4, 2), ints(1, 2, dtype="int64", low=0, high=4))


@pytest.mark.parametrize("name", USES)
def test_where_tvm_leaves_it_undefined_it_is_an_error(name):
    one = model(USES[name])
    built, (x, at) = api.build(offloaded(one.module())), one.inputs()
    assert_close(api.run(built, [x, at]), one.reference())
    with pytest.raises(ValueError, match=r"input 'x1' .* it is 4, and the axis has 4"):
        api.run(built, [x, np.array([[0, 4]])])


@pytest.mark.parametrize("mode", ["clip", "wrap"])
def test_clip_and_wrap_keep_their_meaning(mode):
    one = model(lambda x, at: op.take(x, at, 0, mode=mode))
    x, at = one.inputs()[0], np.array([[-7, 9]])
    assert_close(run(offloaded(one.module()), [x, at]), [np.take(x, at, 0, mode=mode)])


def test_the_models_input_is_named_through_operators_in_tvm():
    one = model(lambda x, at: USES["take"](x, unsupported(at).astype("int64") + at))
    built = api.build(offloaded(one.module(), UNSUPPORTED, 2))
    with pytest.raises(ValueError, match=r"input 'x1' .* it is 6"):
        api.run(built, [one.inputs()[0], np.array([[0, 3]])])


@pytest.mark.relay
def test_relay_on_a_gpu_has_the_host_read_a_flag():
    """No GPU is needed to compile for one, or to run the host's part on a flag in host memory."""
    from tvm import relay, te

    from tvm_tensorrt.hosts.relay import operators

    at = relay.var("at", shape=(relay.Any(), 2), dtype="int32")
    checked = operators.call("tensorrt.index", at, relay.const([5], "int64"), message="too far")
    built = relay.vm.compile(tvm.IRModule.from_expr(checked), tvm.target.Target("opencl", "llvm"))
    assert "too far" in built.lib.get_source() and "TVMArrayCopyToBytes" in built.lib.get_source()

    flag = te.placeholder((1,), "int64")
    read = te.extern((1,), [flag], lambda xs, _: operators.assert_zero_on_host(xs[0], "too far"))
    function = tvm.build(te.create_schedule(read.op), [flag, read], "llvm")
    zero, one = (tvm.nd.array(np.int64([n])) for n in (0, 1))
    function(zero, zero.copyto(tvm.cpu()))
    with pytest.raises(Exception, match="too far"):
        function(one, zero)
