"""Empty tensors, and results that depend on how a kernel rounds."""

import numpy as np

from tests.drivers.cases.registry import case


def nothing(c, *shape, dtype="float32"):
    """An input whose sizes of 0 come at run time."""
    return c.given(np.zeros(shape, dtype), [axis for axis, size in enumerate(shape) if not size])


@case(
    ("sum", "float32", 0),
    ("prod", "float32", 1),
    ("max", "float32", -np.inf),
    ("min", "float32", np.inf),
    ("avg", "float32", np.nan),
    ("max", "int32", -(2**31)),
    ("min", "int32", 2**31 - 1),
    ("avg", "int32", 0),
)
def empty_reduction(c, operation, dtype, value):
    x, y = nothing(c, 3, 0, dtype=dtype), np.full(3, value, dtype)
    return c.apply("reduce", [x], y, operation=operation, axes=[1], keep_dims=False)


@case()
def empty_inner_product(c):
    operands, y = [nothing(c, 3, 0), nothing(c, 0, 2)], np.zeros((3, 2), np.float32)
    return c.apply("matrix_multiply", operands, y, op0="none", op1="none")


@case()
def empty_past(c):
    x = c.random(2, 3)
    joined = c.layer("concatenation", [nothing(c, 2, 0), c.given(x)], [2, -1], axis=1)
    return c.apply("reduce", [joined], x.max(1), operation="max", axes=[1], keep_dims=False)


@case()
def empty_padded(c):
    operands = [nothing(c, 0), None, None, None, c.constant(7, "float32")]
    y = np.full(2, 7, np.float32)
    return c.apply("slice", operands, y, mode="fill", start=[-1], size=[2], stride=[1])


@case()
def empty_scatter(c):
    x = c.random(4)
    operands = [c.given(x), nothing(c, 0, dtype="int32"), nothing(c, 0)]
    return c.apply("scatter", operands, x, mode="element", axis=0)


def _resize(c, x, y, transformation, rounding):
    return c.apply(
        "resize",
        [x[None, None, None]],
        y[None, None, None],
        shape=[1, 1, 1, y.size],
        mode="nearest",
        coordinate_transformation=transformation,
        nearest_rounding=rounding,
        selector_for_single_pixel="formula",
        cubic_coeff=-0.75,
        exclude_outside=False,
    )


@case()
def nearest_by_corners_misses_at_41(c):
    x = c.random(2)
    return _resize(c, x, x.repeat([42, 40]), "asymmetric", "floor")


@case(3, 41, 47, 97)
def nearest_by_centres_repeats(c, factor):
    x = c.random(9)
    return _resize(c, x, x.repeat(factor), "half_pixel", "half_up")


@case()
def quantize_half_by_the_reciprocal(c):
    x, scale = np.linspace(-12, 12, 999).astype(np.float16), np.float16(0.1)
    y = np.rint(x * (1 / scale)).astype(np.int8)
    assert (y != np.rint(x / scale)).any()
    return c.apply("quantize", [x, c.constant(scale)], y)


@case()
def int8_through_a_scale_of_one(c):
    x, one = np.arange(-128, 128).astype(np.int8), c.constant(1, "float32")
    wide = c.layer("dequantize", [c.given(x), one], x.shape, "float32")
    wide = c.layer("cast", [wide], x.shape, "int32")
    flipped = c.layer("elementwise", [c.constant([-1], "int32"), wide], x.shape, operation="sub")
    return c.apply("quantize", [c.layer("cast", [flipped], x.shape, "float32"), one], ~x)
