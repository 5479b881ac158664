"""Constants, shapes, and operators that only rearrange."""

from ....errors import Unsupported
from ....ir import sizes as dims
from ....ir.shapes import copied, with_copies
from ....ir.sizes import product
from ....ir.tensor import Tensor, constant, size_vector
from ....operators import movement, primitives
from ..node import Node, converts, converts_to, known

_ANY_SIZES = """Abs Add And ArgMax ArgMin Cast Ceil Clip Concat Cos CumSum Div Equal Erf Exp Flatten
    Floor Gather Greater GreaterOrEqual Identity LeakyRelu Less LessOrEqual Log LogSoftmax Max Min
    Mul Neg Not Or Pow Reciprocal Relu Round Shape Sigmoid Sign Sin Size Softmax Softplus Sqrt Sub
    Tanh Transpose Unsqueeze Where Xor""".split()  # noqa: SIM905

converts_to("Identity", lambda x=None: x)
converts_to("Shape", lambda x, start, end: size_vector(x.shape[start:end]), start=0, end=None)
converts_to("Size", lambda x: constant(product(x.shape), "int64"))
converts_to("Expand", lambda x, shape: x.broadcast_to(primitives.sizes_of(shape)))
converts_to("Flatten", lambda x, n: x.reshape((product(x.shape[:n]), product(x.shape[n:]))), "axis")
converts_to("Transpose", lambda x, perm: x.transpose(perm or range(x.rank)[::-1]), perm=None)
converts_to("Concat", lambda *parts, axis: primitives.concat(parts, axis), axis=1)
converts_to("Tile", lambda x, repeats: primitives.tile(x, primitives.sizes_of(repeats)))


@converts("Constant")
def _constant(node: Node) -> Tensor:
    for name, dtype in (("float", "float32"), ("int", "int64")):
        for key in (f"value_{name}", f"value_{name}s"):
            if node.get(key) is not None:
                return constant(node[key], dtype)
    if node.get("value_string") is not None or node.get("value_strings") is not None:
        raise Unsupported("strings are not supported")
    return node.get("sparse_value") or node["value"]


@converts("Dropout")
def _dropout(
    node: Node, x: Tensor, ratio: Tensor | None = None, training: Tensor | None = None
) -> tuple[Tensor, ...]:
    node.ignore("ratio", "seed", "is_test")
    harmless = training is None or (ratio is not None and ratio.is_all(0))
    if not harmless and known(training, "training_mode").item():  # type: ignore[arg-type]
        raise Unsupported("it is in training mode, which is random: export the model for inference")
    if not node.wants(1):
        return (x,)
    return x, primitives.full(x.shape, 1, "bool" if node.version >= 10 else x.dtype)


@converts("ConstantOfShape")
def _constant_of_shape(node: Node, shape: Tensor) -> Tensor:
    value = node.get("value", constant(0, "float32"))
    return value.reshape(()).broadcast_to(primitives.sizes_of(shape))


@converts("EyeLike")
def _eye(node: Node, x: Tensor) -> Tensor:
    rows, columns = x.shape
    return movement.eye(rows, columns, node["k"], node.dtype("dtype", x.dtype))


@converts("Range")
def _range(node: Node, *operands: Tensor) -> Tensor:
    node.ignore("stash_type")
    dtype = operands[0].dtype
    start, limit, delta = (x.widened().reshape(()) for x in operands)
    if delta.is_all(0):
        raise Unsupported("its step is 0")
    if start.is_float:
        count = ((limit - start) / delta).ceil().cast("int64")
    else:
        start, limit, delta = (x.cast("int64") for x in (start, limit, delta))
        sign = primitives.unary("sign", delta)
        count = primitives.maximum((limit - start) * sign + (delta * sign - 1), 0) / (delta * sign)
    (size,) = primitives.sizes_of(primitives.maximum(count, 0))
    return (primitives.arange(size).cast(start.dtype) * delta + start).cast(dtype)


@converts("Reshape")
def _reshape(node: Node, x: Tensor, given: Tensor | None = None) -> Tensor:
    target = constant(node["shape"], "int64") if given is None else given
    copies = not node.get("allowzero")
    if target.data is None:
        return x.reshape(primitives.sizes_of(_resolve_at_run_time(x, target, copies)))
    shape = primitives.sizes_of(target)
    if copies and not dims.is_static(shape) and _takes_any_sizes(node):
        shape = with_copies(x.shape, shape)
    elif copies:
        shape = [copied(x.shape, i, n) for i, n in enumerate(shape)]
    return x.reshape(shape)


def _takes_any_sizes(node: Node) -> bool:
    """Whether nothing after this node loses by a size that is unknown instead of fixed."""
    pending, seen = [node.source], set()
    while node.in_main and pending:
        for user in pending.pop().successors():
            is_plain = user.op_type in _ANY_SIZES or user.op_type.startswith("Reduce")
            if user.graph is not node.source.graph or user.domain or not is_plain:
                return False
            if user not in seen:
                seen.add(user)
                pending.append(user)
    return node.in_main


def _resolve_at_run_time(x: Tensor, target: Tensor, copies: bool) -> Tensor:
    rank = dims.static(target.shape[0], "result's rank")
    if copies:
        own = size_vector((x.shape + (1,) * rank)[:rank])
        target = primitives.where(primitives.equal(target, 0), own, target)
    rest = primitives.maximum(primitives.reduce("prod", target, [0]).abs(), 1)
    return primitives.where(target < 0, product(x.shape) / rest, target)


@converts("Squeeze")
def _squeeze(node: Node, x: Tensor, given: Tensor | None = None) -> Tensor:
    axes = node.integers("axes", given)
    if not axes and not dims.is_static(x.shape):
        raise Unsupported(f"without axes, its rank depends on whether a size in {x} is 1")
    return x.squeeze(*(axes or [axis for axis, size in enumerate(x.shape) if size == 1]))


@converts("Unsqueeze")
def _unsqueeze(node: Node, x: Tensor, given: Tensor | None = None) -> Tensor:
    return x.unsqueeze(*node.integers("axes", given) or ())


@converts("Split")
def _split(node: Node, x: Tensor, given: Tensor | None = None) -> tuple[Tensor, ...]:
    axis = x.axis(node.get("axis", 0))
    sizes = node.get("split") if given is None else primitives.sizes_of(given)
    count, size = node.get("num_outputs", len(node.wanted)), x.shape[axis]
    if not sizes:
        part = (size + count - 1) // count
        sizes = [part] * (count - 1) + [size - part * (count - 1)]
    return tuple(primitives.split(x, axis, sizes))


@converts("DepthToSpace", "SpaceToDepth")
def _between_depth_and_space(node: Node, x: Tensor) -> Tensor:
    move = movement.depth_to_space if node.op == "DepthToSpace" else movement.space_to_depth
    return move(x, node["blocksize"], node.get("mode", "DCR") == "DCR")
