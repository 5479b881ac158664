"""The verifier, which every other test runs after each pass, does notice a broken form."""

import pytest

from tests.compiler import verify
from tests.compiler.rewrites.harness import graph_of
from tvm_tensorrt.compiler import rewrites
from tvm_tensorrt.compiler.analysis import Analysis
from tvm_tensorrt.compiler.layers.tensor import add_layer
from tvm_tensorrt.ir.program import Operator, Program, Value
from tvm_tensorrt.ir.tensor import Tensor

pytestmark = pytest.mark.once
X, Y, Z = (Value(name, "float32", (2,)) for name in "xyz")


def test_the_compiler_runs_it():
    with pytest.raises(AssertionError, match="lacks axis"):
        graph_of(lambda x: add_layer("softmax", [x], x.dtype, x.shape), [(2, 3)], fused=False)
    with pytest.raises(AssertionError, match="lacks axis"):
        rewrites.fuse([add_layer("softmax", [Tensor("float32", (2,))], "float32", (2,))])
    with pytest.raises(AssertionError, match="uses undefined y"):
        Analysis(Program([X], [relu(Y, Z)], [Z]))


def relu(x, y, **more):
    return Operator(y.name, "relu", "relu", [x], [y], **more)


@pytest.mark.parametrize(
    ("operators", "fault"),
    [
        ([relu(Y, Z), relu(X, Y)], "uses undefined y"),
        ([relu(X, Z), relu(X, Z)], "defines a value again"),
        ([relu(X, Z, blocks=[Program([], [relu(X, Y)], [Y])])], "uses undefined x"),
    ],
)
def test_a_broken_program(operators, fault):
    with pytest.raises(AssertionError, match=fault):
        verify.program(Program([X], operators, [Z]))


@pytest.mark.parametrize(
    ("count", "attrs", "fault"),
    [(2, {"axis": 0}, "has 2 inputs"), (1, {"axis": 0, "axes": 0}, "unknown attribute")],
)
def test_a_layer_that_does_not_fit_the_schema(count, attrs, fault):
    x = Tensor("float32", (2,))
    with pytest.raises(AssertionError, match=fault):
        verify.layers([x], [add_layer("softmax", [x] * count, x.dtype, x.shape, **attrs)])


def test_a_layer_that_lacks_an_attribute_or_reads_a_stranger():
    x = Tensor("float32", (2,))
    with pytest.raises(AssertionError, match="lacks axis"):
        verify.layers([x], [add_layer("softmax", [x], x.dtype, x.shape)])
    with pytest.raises(AssertionError, match="uses undefined"):
        verify.layers([], [add_layer("identity", [x], x.dtype, x.shape)])
