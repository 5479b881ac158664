"""The rules that TensorRT 10.8's headers state for each layer, as a check of a layer graph.

TensorRT-RTX builds more than these allow, so a build with it does not show that TensorRT 10 or 11
takes a graph. The headers are NvInfer.h and, for the dtypes, NvInferRuntimeBase.h. The rules for
attention and its cache are those of TensorRT 10.16.
"""

import math
from dataclasses import dataclass

import numpy as np

from tvm_tensorrt.ir.graph import all_layers

FLOATS = {"float32", "float16", "bfloat16"}
INDICES = {"int32", "int64"}
NUMBERS = FLOATS | INDICES
PLAIN = NUMBERS | {"bool"}

# The dtypes of each kind's first input. int8 stands for a quantized float, so only Q/DQ may give it
# a meaning. uint8 may only be converted.
TAKES = {
    **dict.fromkeys(["activation", "convolution", "deconvolution", "lrn", "pooling"], FLOATS),
    **dict.fromkeys(["matrix_multiply", "normalization", "parametric_relu"], FLOATS),
    **dict.fromkeys(["attention", "kv_cache_update", "quantize", "resize", "softmax"], FLOATS),
    **dict.fromkeys(["concatenation", "elementwise", "gather", "scatter", "slice", "unary"], PLAIN),
    **dict.fromkeys(["cumulative", "reduce", "topk"], NUMBERS),
    "cast": PLAIN | {"uint8"},
    **dict.fromkeys(["conditional", "while"], frozenset({"bool"})),
    "scan": INDICES,
    "dequantize": {"int8", "int4", "float8_e4m3fn", "float4_e2m1fn"},
    "einsum": {"float32", "float16"},
    "fill": INDICES,
    "identity": PLAIN | {"int8", "uint8"},
    "select": {"bool"},
    "shape": PLAIN | {"int8", "uint8"},
    "shuffle": PLAIN | {"int8"},
}


@dataclass
class Value:
    dtype: str
    shape: list
    data: np.ndarray | None = None

    @property
    def rank(self):
        return len(self.shape)


def _is_vector_of_sizes(x):
    return x is None or (x.dtype in INDICES and x.rank == 1)


def _attention(attrs, y, query, key, value, mask=None):
    yield all((x.dtype, x.rank) == (y.dtype, 4) for x in (query, key, value)), "one dtype, rank 4"
    yield key.shape == value.shape and y.shape == query.shape, "one batch and size of a head"
    if mask:
        yield not attrs["causal"] and mask.dtype == y.dtype, "a mask to add, or causal"
        pairs = zip(mask.shape, [*query.shape[:3], key.shape[2]], strict=True)
        yield all(own in (1, full) for own, full in pairs), "the mask broadcasts to the scores"


def _cast(attrs, y, x):
    yield y.dtype != "int8", "only a quantize layer makes int8"
    if "uint8" in (x.dtype, y.dtype):
        yield {x.dtype, y.dtype} & {"float32", "float16"}, "uint8 converts to and from floats"


def _concatenation(attrs, y, *parts):
    yield all((x.dtype, x.rank) == (y.dtype, y.rank) for x in parts), "one dtype and rank"


def _convolution(attrs, y, x, kernel=None):
    yield x.rank in (4, 5) and x.shape[1] >= 0, "2-D or 3-D, with known channels"
    yield min(attrs["pre_padding"] + attrs["post_padding"]) >= 0, "no negative padding"


def _cumulative(attrs, y, x, axis):
    yield axis.data is not None and not axis.rank, "the axis is a constant scalar"


def _einsum(attrs, y, *operands):
    terms = attrs["equation"].partition("->")[0].split(",")
    yield len(terms) <= 2, "at most two inputs"
    yield all(t.islower() and len(set(t)) == len(t) for t in terms if t), "no ellipsis or diagonal"


def _elementwise(attrs, y, a, b):
    takes = {"and": {"bool"}, "or": {"bool"}, "xor": {"bool"}, "pow": FLOATS}
    yield a.dtype == b.dtype, "one dtype"
    yield a.dtype in takes.get(attrs["operation"], NUMBERS), "the operation's dtypes"


def _fill(attrs, y, shape, start, delta):
    if attrs["operation"] != "linspace":
        yield y.dtype in ("float32", "float16"), "random values are float32 or float16"
        yield start.dtype == delta.dtype == y.dtype, "its parameters have its dtype"
        yield start.rank == delta.rank == 0, "its parameters are scalars"
        return
    yield y.dtype in INDICES | {"float32"}, "float32, int32 or int64"
    yield start.dtype == delta.dtype, "start and delta have one dtype"
    yield not start.rank and delta.shape == shape.shape == [y.rank], "a delta for each dimension"


def _gather(attrs, y, x, indices):
    shared = {"default": 1, "element": 0, "nd": x.rank - 1}[attrs["mode"]]
    yield x.rank and indices.dtype in INDICES, "int32 or int64 indices into a tensor"
    yield attrs["elementwise_dims"] <= shared, "the mode's element-wise dimensions"
    yield attrs["mode"] != "element" or indices.rank == x.rank, "indices have the data's rank"
    if attrs["mode"] != "nd" and x.shape[attrs["axis"]] < 0 and indices.data is not None:
        yield (indices.data >= 0).all(), "no negative index on an axis of unknown size"


def _kv_cache_update(attrs, y, cache, update, starts):
    yield cache.dtype == update.dtype and cache.rank == update.rank == 4, "one dtype, rank 4"
    yield starts.dtype in INDICES and starts.shape == cache.shape[:1], "a start for each sequence"


def _lrn(attrs, y, x):
    yield attrs["window_size"] in range(1, 16, 2), "an odd window up to 15"
    yield 0.01 <= attrs["beta"] <= 1e5 and 1e-5 <= attrs["k"] <= 1e10, "the coefficients' ranges"


def _matrix_multiply(attrs, y, a, b):
    yield a.dtype == b.dtype and min(a.rank, b.rank) >= 2, "matrices of one dtype"


def _normalization(attrs, y, x, scale, bias):
    yield scale.shape == bias.shape, "scale and bias have one shape"
    yield attrs["groups"] == 1 or attrs["axes"] == [*range(2, x.rank)], "groups span the image"


def _pooling(attrs, y, x):
    yield len(attrs["window"]) in (2, 3), "2-D or 3-D"


def _quantize(attrs, y, x, scale):
    if scale.rank > 1:  # a scale for each block
        packed = x.dtype in ("int4", "float4_e2m1fn")
        yield scale.rank == x.rank == 2 and packed, "blocks of a 4-bit matrix"
        yield scale.data is None or (scale.data > 0).all(), "positive scales"
        return
    yield x.rank, "no scalar"
    yield scale.dtype == (x if x.dtype in FLOATS else y).dtype, "the scale has the floats' dtype"
    yield scale.data is not None and (scale.data > 0).all(), "a positive constant scale"
    if scale.rank:
        yield x.data is not None, "only weights have a scale for each channel"
        yield scale.shape == [x.shape[attrs["axis"]]], "a scale for each channel"


def _resize(attrs, y, x, shape=None):
    kept = max(x.rank - {"nearest": 8, "linear": 3, "cubic": 2}[attrs["mode"]], 0)
    pairs = zip(x.shape[:kept], y.shape, strict=False)
    yield x.rank and all(a == b or -1 in (a, b) for a, b in pairs), "only the last axes change"
    yield _is_vector_of_sizes(shape), "the shape is a vector of integers"


def _scatter(attrs, y, x, indices, updates):
    yield indices.dtype in INDICES and updates.dtype == x.dtype, "the dtypes of its inputs"
    yield attrs["mode"] == "nd" or x.rank == indices.rank == updates.rank > 0, "one rank"


def _select(attrs, y, condition, a, b):
    yield a.dtype == b.dtype and a.dtype in PLAIN, "one dtype, and no bytes"


def _shuffle(attrs, y, x, shape=None):
    yield _is_vector_of_sizes(shape), "the shape is a vector of integers"
    yield not {0, -1} <= set(attrs.get("reshape", ())), "no -1 beside a size of 0"


def _slice(attrs, y, x, start=None, size=None, stride=None, fill=None):
    yield all(map(_is_vector_of_sizes, (start, size, stride))), "vectors of integers"
    yield not fill or (attrs["mode"], fill.dtype) == ("fill", x.dtype), "a fill of the data's dtype"


def _topk(attrs, y, x):
    yield 0 < attrs["k"] <= 3840, "k up to 3840"
    yield attrs["axis"] >= x.rank - 4, "one of the last four axes"


def _unary(attrs, y, x):
    takes = {"not": {"bool"}, "abs": NUMBERS, "sign": NUMBERS}
    yield x.dtype in takes.get(attrs["operation"], FLOATS), "the operation's dtypes"


RULES = {
    "cast": _cast, "concatenation": _concatenation, "convolution": _convolution,
    "cumulative": _cumulative, "deconvolution": _convolution, "dequantize": _quantize,
    "einsum": _einsum, "elementwise": _elementwise, "fill": _fill, "gather": _gather, "lrn": _lrn,
    "matrix_multiply": _matrix_multiply, "normalization": _normalization, "pooling": _pooling,
    "quantize": _quantize, "resize": _resize, "scatter": _scatter, "select": _select,
    "shuffle": _shuffle, "slice": _slice, "topk": _topk, "unary": _unary,
    "attention": _attention, "kv_cache_update": _kv_cache_update,
}  # fmt: skip


def _rules(layer, inputs, y):
    yield inputs[0].dtype in TAKES[layer["kind"]], "the layer's dtypes"
    yield y.rank <= 8 and math.prod(map(abs, y.shape)) < 2**31, "a tensor's rank and volume"
    constants = {x.dtype for x in inputs if x and x.data is not None}
    yield not constants & {"bool", "uint8"}, "no constant of bool or uint8"
    if layer["kind"] in RULES:
        yield from RULES[layer["kind"]](layer.get("attrs", {}), y, *inputs)


def undocumented(graph):
    """A line for each rule that a layer of the graph breaks."""
    document = graph.document
    layers = list(all_layers(document))
    made = [y for layer in layers for y in layer["outputs"]]
    made += [x for layer in layers for block in layer.get("blocks", ()) for x in block["inputs"]]
    values = {x["name"]: Value(x["dtype"], x["shape"]) for x in document["inputs"] + made}
    for entry, data in zip(document["constants"], graph.constants, strict=True):
        values[entry["name"]] = Value(entry["dtype"], entry["shape"], data)
    lines = []
    for layer in layers:
        inputs = [name and values[name] for name in layer["inputs"]]
        types = ", ".join(f"{x.dtype}{x.shape}" for x in inputs if x)
        lines += [
            f"{layer['name']}, a {layer['kind']} of {types}, breaks the rule: {rule}"
            for holds, rule in _rules(layer, inputs, values[layer["outputs"][0]["name"]])
            if not holds
        ]
    return lines
