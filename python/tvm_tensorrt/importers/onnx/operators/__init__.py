"""One converter for each ONNX operator, written once for both generations of TVM."""

from . import (  # noqa: F401
    activations,
    arithmetic,
    contrib,
    control,
    convolution,
    detection,
    indexing,
    linear,
    noise,
    normalization,
    pooling,
    quantization,
    recurrent,
    reductions,
    resize,
    sampling,
    sequences,
    shapes,
)
