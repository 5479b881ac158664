"""The layer graph's dtypes and layer kinds, each stated once.

The graph reader, mixed precision, both drivers and docs/internals/formats.md follow from these.
The simulator does not, so that it can catch a mistake in them. cmake/generate.py runs this file
before the package is built, so it imports only the standard library.
"""

import functools
import re
from dataclasses import dataclass, field
from typing import Literal, NamedTuple


class DType(NamedTuple):
    bits: int
    tensorrt: str  # a member of DataType
    dlpack: str  # a DLDataTypeCode


DTYPES = {
    "float32": DType(32, "FLOAT", "kDLFloat"),
    "float16": DType(16, "HALF", "kDLFloat"),
    "bfloat16": DType(16, "BF16", "kDLBfloat"),
    "int64": DType(64, "INT64", "kDLInt"),
    "int32": DType(32, "INT32", "kDLInt"),
    "int8": DType(8, "INT8", "kDLInt"),
    "uint8": DType(8, "UINT8", "kDLUInt"),
    "bool": DType(8, "BOOL", "kDLBool"),
    "float8_e4m3fn": DType(8, "FP8", "kDLFloat8_e4m3fn"),
    "float4_e2m1fn": DType(4, "FP4", "kDLFloat4_e2m1fn"),
    "int4": DType(4, "INT4", "kDLInt"),
}

# The layer kinds, attributes and dtypes that we use only from some TensorRT after 10.3 on.
# TensorRT-RTX has them all.
SINCE = {
    "attention": (10, 16),
    "cumulative": (10, 8),
    "float4_e2m1fn": (10, 8),
    "kv_cache_update": (10, 16),
    "lower_right": (11, 1),
}

# TensorRT takes `axes` as a bit mask, and `axis_bit` is one axis that it takes so.
AttributeType = Literal[
    "bool", "int", "number", "text", "enum", "axis", "axis_bit", "axes", "permutation", "ints",
    "numbers",
]  # fmt: skip

Trait = Literal[
    "broadcasts",  # a constant input gains leading dimensions of 1, up to the output's rank
    "product",  # a sum of products, which mixed precision runs in fp16
    "moves_data",  # its results are its operands' values
    "follows_inputs",  # cheap, and safe in whichever precision its inputs have
    "saturates",  # its results are small however large its operands
]


@dataclass(frozen=True)
class Attribute:
    type: AttributeType
    setter: str = ""  # the layer's method, unless the attribute is given as the layer is added
    optional: bool = False
    slot: int = 0  # where not 0, the input that may stand in for it
    enum: str = ""  # TensorRT's enumeration
    values: tuple[str, ...] = ()  # its members, in lower case


@dataclass(frozen=True)
class Kind:
    """`add` is the network's method and its arguments.

    An argument is an input's slot, an attribute's name, "inputs" for the list of them all, or
    "dtype" for the output's. A kind with no `add` has a function in each driver in its place. The
    drivers then call the attributes' setters, and connect the optional inputs.
    """

    inputs: str  # "x [optional]", or "x ..." for one or more
    add: tuple[str | int, ...] = ()
    attributes: dict[str, Attribute] = field(default_factory=dict)
    traits: tuple[Trait, ...] = ()
    outputs: int = 1  # a kind with blocks has as many as each block
    blocks: int = 0
    note: str = ""

    @functools.cached_property
    def min_inputs(self) -> int:
        """The slots past these may be null, unless the kind takes any number."""
        return sum(name.isidentifier() for name in self.inputs.split())

    @property
    def max_inputs(self) -> int | None:
        return None if self.inputs.endswith("...") else len(self.inputs.split())


@functools.cache
def python_name(method: str) -> str:
    """addPoolingNd is add_pooling_nd in the bindings, and setStrideNd is the property stride_nd.
    Where the name does not follow so, the method is written "cxxName/python_name"."""
    cxx, _, python = method.partition("/")
    return python or re.sub("(?=[A-Z])", "_", cxx).lower().removeprefix("set_")


def _enum(enum: str, values: str, setter: str = "") -> Attribute:
    return Attribute("enum", setter, enum=enum, values=tuple(values.split()))


_PADDING = {
    "pre_padding": Attribute("ints", "setPrePadding"),
    "post_padding": Attribute("ints", "setPostPadding"),
}
_CONVOLUTION = {
    "stride": Attribute("ints", "setStrideNd"),
    "dilation": Attribute("ints", "setDilationNd"),
    **_PADDING,
    "groups": Attribute("int", "setNbGroups/num_groups"),
}
_SCALE_AXIS = {"axis": Attribute("axis", "setAxis", optional=True)}
_SCALE_NOTE = "`axis` is for a scale per channel. The output's dtype is the target."
_MATRIX_OPERATION = _enum("MatrixOperation", "none transpose vector")

KINDS = {
    "activation": Kind(
        "x",
        attributes={
            "type": _enum(
                "ActivationType",
                "relu sigmoid tanh leaky_relu elu selu softsign softplus clip hard_sigmoid "
                "scaled_tanh thresholded_relu gelu_erf gelu_tanh",
            ),
            "alpha": Attribute("number"),
            "beta": Attribute("number"),
        },
    ),
    "attention": Kind(
        "query key value [mask]",
        attributes={"causal": Attribute("bool"), "lower_right": Attribute("bool")},
        traits=("broadcasts", "product"),
        note="Each is (batch, heads, length, size), and the query is already scaled. Its heads may "
        "share the key's. The mask is added to the scores, and does not go with `causal`, whose "
        "diagonal ends at the last key if `lower_right`.",
    ),
    "cast": Kind("x", ("addCast", 0, "dtype"), note="The output's dtype is the target."),
    "concatenation": Kind(
        "x ...",
        ("addConcatenation", "inputs"),
        {"axis": Attribute("axis", "setAxis")},
        traits=("moves_data",),
    ),
    "conditional": Kind(
        "condition ...", blocks=2, note="Runs one of two [blocks](#branches-and-loops)."
    ),
    "convolution": Kind(
        "x [kernel]",
        attributes=_CONVOLUTION,
        traits=("product",),
        note="`weights` holds `kernel` (O, I/groups, ...) unless it is input 1, and [`bias`] (O). "
        "2-D or 3-D.",
    ),
    "cumulative": Kind(
        "x axis",
        ("addCumulative", 0, 1, "operation", "exclusive", "reverse"),
        {
            "operation": _enum("CumulativeOperation", "sum"),
            "exclusive": Attribute("bool"),
            "reverse": Attribute("bool"),
        },
        note="The axis is a scalar constant.",
    ),
    "deconvolution": Kind(
        "x [kernel]",
        attributes=_CONVOLUTION,
        traits=("product",),
        note="As `convolution`, with the kernel (I, O/groups, ...). Padding trims the output.",
    ),
    "dequantize": Kind("x scale", ("addDequantize", 0, 1, "dtype"), _SCALE_AXIS, note=_SCALE_NOTE),
    "einsum": Kind(
        "a [b]",
        ("addEinsum", "inputs", "equation"),
        {"equation": Attribute("text")},
        traits=("product",),
    ),
    "elementwise": Kind(
        "a b",
        ("addElementWise/add_elementwise", 0, 1, "operation"),
        {
            "operation": _enum(
                "ElementWiseOperation",
                "sum prod max min sub div pow floor_div and or xor equal greater less",
            )
        },
        traits=("broadcasts",),
    ),
    "fill": Kind(
        "shape alpha beta",
        attributes={"operation": _enum("FillOperation", "linspace random_uniform random_normal")},
        note="For `linspace`, a scalar start and one delta for each dimension. For the others, two "
        "scalars: low and high, or mean and scale.",
    ),
    "gather": Kind(
        "data indices",
        attributes={
            "mode": _enum("GatherMode", "default element nd"),
            "axis": Attribute("axis"),
            "elementwise_dims": Attribute("axis", "setNbElementWiseDims/num_elementwise_dims"),
        },
        traits=("moves_data",),
    ),
    "identity": Kind("x", ("addIdentity", 0), traits=("moves_data",)),
    "kv_cache_update": Kind(
        "cache update start",
        ("addKVCacheUpdate/add_kv_cache_update", 0, 1, 2, "mode"),
        {"mode": _enum("KVCacheMode", "linear")},
        note="Writes each sequence's new rows from its `int32` start on, along axis 2 of 4. The "
        "cache is an input of the graph with no other reader, and the result is an output.",
    ),
    "lrn": Kind(
        "x",
        ("addLRN/add_lrn", 0, "window_size", "alpha", "beta", "k"),
        {
            "window_size": Attribute("int"),
            "alpha": Attribute("number"),
            "beta": Attribute("number"),
            "k": Attribute("number"),
        },
    ),
    "matrix_multiply": Kind(
        "a b",
        ("addMatrixMultiply", 0, "op0", 1, "op1"),
        {"op0": _MATRIX_OPERATION, "op1": _MATRIX_OPERATION},
        traits=("broadcasts", "product"),
    ),
    "normalization": Kind(
        "x scale bias",
        attributes={
            "axes": Attribute("axes"),
            "epsilon": Attribute("number"),
            "groups": Attribute("int"),
        },
        traits=("broadcasts", "saturates"),
        note="With groups, the scale and the bias have one value for each channel.",
    ),
    "parametric_relu": Kind(
        "x slope",
        ("addParametricReLU/add_parametric_relu", 0, 1),
        traits=("broadcasts", "follows_inputs"),
    ),
    "pooling": Kind(
        "x",
        ("addPoolingNd", 0, "type", "window"),
        {
            "type": _enum("PoolingType", "max average"),
            "window": Attribute("ints"),
            "stride": Attribute("ints", "setStrideNd"),
            **_PADDING,
            "average_count_excludes_padding": Attribute("bool", "setAverageCountExcludesPadding"),
        },
        traits=("follows_inputs",),
        note="Sizes round down. 2-D or 3-D.",
    ),
    "quantize": Kind("x scale", ("addQuantize", 0, 1, "dtype"), _SCALE_AXIS, note=_SCALE_NOTE),
    "reduce": Kind(
        "x",
        ("addReduce", 0, "operation", "axes", "keep_dims"),
        {
            "operation": _enum("ReduceOperation", "sum prod max min avg"),
            "axes": Attribute("axes"),
            "keep_dims": Attribute("bool"),
        },
    ),
    "resize": Kind(
        "x [shape]",
        attributes={
            "shape": Attribute("ints", "setOutputDimensions/shape", optional=True, slot=1),
            "scales": Attribute("numbers", optional=True, slot=1),
            "mode": _enum("InterpolationMode", "nearest linear cubic", "setResizeMode"),
            "coordinate_transformation": _enum(
                "ResizeCoordinateTransformation",
                "align_corners asymmetric half_pixel",
                "setCoordinateTransformation",
            ),
            "nearest_rounding": _enum(
                "ResizeRoundMode", "half_up half_down floor ceil", "setNearestRounding"
            ),
            "selector_for_single_pixel": _enum(
                "ResizeSelector", "formula upper", "setSelectorForSinglePixel"
            ),
            "cubic_coeff": Attribute("number", "setCubicCoeff"),
            "exclude_outside": Attribute("bool", "setExcludeOutside"),
        },
        traits=("follows_inputs",),
        note="It takes exactly one of `shape`, `scales` and input 1.",
    ),
    "scan": Kind(
        "count ...",
        attributes={
            "carried": Attribute("int"),
            "scanned": Attribute("int"),
            "reverse": Attribute("bool"),
        },
        blocks=1,
        note="Runs a [block](#branches-and-loops) once for each row.",
    ),
    "scatter": Kind(
        "data indices updates",
        attributes={"mode": _enum("ScatterMode", "element nd"), "axis": Attribute("axis")},
        traits=("moves_data",),
    ),
    "select": Kind(
        "condition then else", ("addSelect", 0, 1, 2), traits=("broadcasts", "moves_data")
    ),
    "shape": Kind("x", ("addShape", 0), note="The output is `int64`."),
    "shuffle": Kind(
        "x [shape]",
        attributes={
            "first_transpose": Attribute("permutation", "setFirstTranspose", optional=True),
            "reshape": Attribute(
                "ints", "setReshapeDimensions/reshape_dims", optional=True, slot=1
            ),
            "second_transpose": Attribute("permutation", "setSecondTranspose", optional=True),
        },
        traits=("moves_data",),
        note="0 is a size, never a placeholder. One -1 is inferred.",
    ),
    "slice": Kind(
        "x [start] [size] [stride] [fill]",
        attributes={
            "mode": _enum("SampleMode", "strict_bounds wrap clamp fill reflect", "setMode"),
            "start": Attribute("ints", slot=1),
            "size": Attribute("ints", slot=2),
            "stride": Attribute("ints", slot=3),
        },
        traits=("moves_data",),
        note="Each of `start`, `size` and `stride` is either an attribute or an input.",
    ),
    "softmax": Kind(
        "x",
        ("addSoftMax/add_softmax", 0),
        {"axis": Attribute("axis_bit", "setAxes")},
        traits=("saturates",),
    ),
    "topk": Kind(
        "x",
        ("addTopK/add_topk", 0, "operation", "k", "axis"),
        {
            "operation": _enum("TopKOperation", "max min"),
            "k": Attribute("int"),
            "axis": Attribute("axis_bit"),
        },
        traits=("follows_inputs",),
        outputs=2,
        note="The outputs are the values and their `int32` indices.",
    ),
    "unary": Kind(
        "x",
        ("addUnary", 0, "operation"),
        {
            "operation": _enum(
                "UnaryOperation",
                "exp log sqrt recip abs neg sin cos tan sinh cosh asin acos atan asinh acosh atanh "
                "ceil floor erf not sign round isinf isnan",
            )
        },
    ),
    "while": Kind(
        "condition ...",
        attributes={"carried": Attribute("int")},
        blocks=1,
        note="Runs a [block](#branches-and-loops) while the condition holds.",
    ),
}

# What a driver builds. The runtime adds a constant layer for each constant used as a tensor.
NETWORK_KINDS = {**KINDS, "constant": Kind("")}
