"""One lowering for each operator, in a module for each family. None of them knows TVM."""

from . import (
    activation,
    control,
    convolution,
    counts,  # noqa: F401  (it offloads nothing)
    creation,
    elementwise,
    fixed_point,
    indexing,
    linear,
    noise,
    normalization,
    pooling,
    qnn,
    quantization,
    reduction,
    resize,
    sampling,
    selections,
    shape,
    slicing,
    threefry,
)

FAMILIES = (
    convolution, linear, pooling, normalization, activation, elementwise, reduction, shape,
    slicing, indexing, creation, noise, threefry, resize, sampling, quantization, fixed_point, qnn,
    control, selections,
)  # fmt: skip
