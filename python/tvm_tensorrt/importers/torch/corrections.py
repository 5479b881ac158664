"""The calls that PyTorch's exporter would translate wrongly, or not at all."""

import functools
import math
from collections.abc import Callable
from typing import Any

import torch
from torch._decomp import decomposition_table
from torch.fx.experimental.symbolic_shapes import statically_known_true
from torch.utils import _pytree as pytree

aten = torch.ops.aten
CORRECTIONS: dict[Any, Callable[..., Any]] = {}


def _named(name: str) -> Any:
    return functools.reduce(getattr, name.split("."), aten)


def corrects(*names: str, given: tuple[Any, ...] = ()) -> Callable[[Any], Any]:
    """The function computes a call from other operators, or returns NotImplemented to keep it.

    Its first arguments are those `given`, and the call's own follow.
    """

    def register(function: Callable[..., Any]) -> Callable[..., Any]:
        CORRECTIONS.update(dict.fromkeys(map(_named, names), functools.partial(function, *given)))
        return function

    return register


# PyTorch's own decompositions of these are right, and the exporter's translations are not.
_DECOMPOSED = """
    _native_batch_norm_legit_functional.default addr.default
    linspace.Tensor_Tensor linspace.Tensor_Scalar linspace.Scalar_Tensor
    logspace.Tensor_Tensor logspace.Tensor_Scalar logspace.Scalar_Tensor
"""
for _operator in map(_named, _DECOMPOSED.split()):
    CORRECTIONS[_operator] = decomposition_table[_operator]


def why_refused(node: Any) -> str:
    if not hasattr(node.target, "_schema"):
        return ""
    declared = node.target._schema.arguments
    given = dict(zip((one.name for one in declared), node.args, strict=False)) | node.kwargs
    if given.get("dropout_p") or (given.get("train") and (given.get("p") or given.get("dropout"))):
        return "its dropout is active\nCall model.eval() before exporting."
    if given.get("divisor_override") and given.get("ceil_mode"):
        return "divisor_override is not supported together with ceil_mode"
    if (
        node.target in (aten.nonzero.default, aten.argwhere.default)
        and not node.args[0].meta["val"].ndim
    ):
        return "its input has no dimension"
    if node.target is aten.special_log_ndtr.default:
        return "the exporter's form of it underflows"
    spaces = (aten.linspace, aten.logspace)
    is_spaced = node.target.overloadpacket in spaces and "Tensor" in node.target.__name__
    if is_spaced and not node.meta["val"].is_floating_point():
        return "PyTorch's decomposition rounds its integers otherwise than PyTorch does"
    if "as_strided" in str(node.target) and not _fills_its_memory(node.args[0].meta["val"]):
        return "its input is a view, whose place in memory only PyTorch knows"
    return ""


def _fills_its_memory(x: Any) -> bool:
    return x.is_contiguous() and x.numel() * x.element_size() == x.untyped_storage().nbytes()


@corrects("squeeze.default", "squeeze.dim", "squeeze.dims")
def _squeeze(x: Any, dim: Any = None) -> Any:
    """A trace takes an unknown size not to be 1 here, but makes no guard of that."""
    axes = range(x.ndim) if dim is None else [dim] if isinstance(dim, int) else dim
    axes = [axis % x.ndim for axis in axes if x.ndim]
    gone = [axis for axis in axes if statically_known_true(x.shape[axis] == 1)]
    if any(x.shape[axis] == 1 for axis in axes if axis not in gone):
        raise ValueError("it squeezes a size that is open, and is 1 in the example")
    return x.view([size for axis, size in enumerate(x.shape) if axis not in gone])


@corrects("index_put.default")
def _index_put(x: Any, indices: list[Any], values: Any, accumulate: bool = False) -> Any:
    """One value for all that a mask selects is a choice, with no size that depends on data."""
    if accumulate and x.dtype == torch.bool:
        return aten.index_put(x.int(), indices, values.int(), True).bool()
    given = [(axis, index) for axis, index in enumerate(indices) if index is not None]
    (first, mask), *others = given
    after = x.ndim - first - mask.ndim
    shared = values.shape[: max(values.ndim - after, 0)]
    if others or mask.dtype != torch.bool or not all(map(_is_one, shared)):
        return NotImplemented
    values = values.reshape(values.shape[len(shared) :]).to(x.dtype)
    mask = mask.reshape(*mask.shape, *[1] * after)
    return torch.where(mask, x + values if accumulate else values, x)


@corrects("scaled_dot_product_attention.default")
def _attention(
    query: Any,
    key: Any,
    value: Any,
    attn_mask: Any = None,
    dropout_p: float = 0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Any:
    """As ONNX's Attention, which has one axis for the batch and one for the heads."""
    if enable_gqa and (query.ndim != 4 or key.shape[-3] != value.shape[-3]):
        key, value = (x.repeat_interleave(query.shape[-3] // x.shape[-3], -3) for x in (key, value))
    rank = max(query.ndim, key.ndim, value.ndim)
    parts = [x.reshape(*[1] * (rank - x.ndim), *x.shape) for x in (query, key, value)]
    columns = zip(*(x.shape[:-2] for x in parts), strict=True)
    outer = [next((n for n in column if not _is_one(n)), 1) for column in columns]

    def at_rank_four(x: Any, is_mask: bool = False) -> Any:
        if rank == 4 and (is_mask or not any(map(_is_one, x.shape[:2]))):
            return x
        x = x.expand(*((outer[0], -1) if enable_gqa and rank == 4 else outer), *x.shape[-2:])
        return x if rank == 4 else x.reshape(math.prod(outer), 1, *x.shape[-2:])

    mask = None if attn_mask is None else at_rank_four(torch.atleast_2d(attn_mask), is_mask=True)
    if mask is not None and mask.dtype != torch.bool:
        mask = mask.to(query.dtype)
    result = torch.onnx.ops.attention(
        *map(at_rank_four, parts), mask, is_causal=is_causal, scale=scale
    )[0]
    return result if rank == 4 else result.reshape(*outer, *result.shape[-2:])


def _is_one(size: Any) -> bool:
    """Without making a guard of an unknown size."""
    return isinstance(size, int) and size == 1


@corrects("atan2.default")
def _atan2(y: Any, x: Any) -> Any:
    """The exporter gives -pi for pi where y is 0."""
    angle = torch.atan(y / x)
    angle = torch.where(x < 0, torch.where(y < 0, angle - math.pi, angle + math.pi), angle)
    return torch.where(x == 0, (torch.sign(y) * (math.pi / 2)).to(angle.dtype), angle)


@corrects("_cdist_forward.default")
def _distances(a: Any, b: Any, p: float, mode: Any) -> Any:
    return torch.linalg.vector_norm(a[..., :, None, :] - b[..., None, :, :], p, -1)


@corrects("masked_select.default")
def _masked_select(x: Any, mask: Any) -> Any:
    x, mask = torch.broadcast_tensors(x, mask)
    return x.reshape(-1)[mask.reshape(-1)]


@corrects("fmax.default", given=(torch.ge,))
@corrects("fmin.default", given=(torch.le,))
def _ignoring_nan(beats: Any, a: Any, b: Any) -> Any:
    return torch.where(beats(a, b) | (b != b), a, b)


@corrects("copysign.Tensor", "copysign.Scalar")
def _copysign(x: Any, sign: Any) -> Any:
    """The reciprocal tells -0 from 0."""
    if not torch.is_tensor(sign):
        sign = x.new_full((), math.copysign(1, sign), dtype=torch.float32)
    magnitude = (x * 1.0).abs()
    return torch.where((sign < 0) | (1.0 / sign < 0), -magnitude, magnitude)


@corrects("isin.Tensor_Tensor")
def _isin(x: Any, members: Any, assume_unique: bool = False, invert: bool = False) -> Any:
    found = (x[..., None] == members.reshape(-1)).any(-1)
    return ~found if invert else found


@corrects("kthvalue.default")
def _kth_value(x: Any, k: int, dim: int = -1, keepdim: bool = False) -> Any:
    found = [y.narrow(dim, k - 1, 1) for y in x.topk(k, dim, largest=False)]
    return tuple(y if keepdim else y.squeeze(dim) for y in found)


@corrects("cumprod.default")
def _cumprod(x: Any, dim: int, dtype: Any = None) -> Any:
    """The exporter's operator set has no CumProd, but our importer reads it anyway."""
    x = x.to(dtype or (x.dtype if x.is_floating_point() else torch.int64))
    operands, attributes = (x, torch.full((), dim)), {"reverse": 0, "exclusive": 0}
    return torch.onnx.ops.symbolic("CumProd", operands, attributes, dtype=x.dtype, shape=x.shape)


@corrects("avg_pool2d.default", given=(aten.avg_pool2d, 2))
@corrects("avg_pool3d.default", given=(aten.avg_pool3d, 3))
def _average_pool(
    pool: Any,
    rank: int,
    x: Any,
    kernel: list[int],
    stride: Any = (),
    padding: Any = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Any:
    """The exporter ignores the divisor."""
    if divisor_override is None:
        return NotImplemented
    area = math.prod(kernel * (rank // len(kernel)))
    return pool(x, kernel, stride, padding) * (area / divisor_override)


def _windows(x: Any, axis: int, count: int) -> tuple[Any, Any]:
    """An axis as two, of adaptive windows and their elements, and which are no padding."""
    size = x.shape[axis]
    if count == 1:
        return x.unsqueeze(axis - 1), x.new_ones((), dtype=torch.bool)
    windows = torch.arange(count, device=x.device)[:, None]
    ends = ((windows + 1) * size + count - 1) // count
    steps = torch.arange((size + count - 1) // count + 1, device=x.device)
    places = windows * size // count + steps
    picked = x.index_select(axis, torch.minimum(places, ends - 1).flatten())
    inside = (places < ends).reshape(count, -1, *[1] * (-1 - axis))
    return picked.unflatten(axis, places.shape), inside


@corrects("adaptive_max_pool2d.default", "adaptive_max_pool3d.default")
def _adaptive_max_pool(x: Any, counts: list[int]) -> Any:
    image = x.shape[-len(counts) :]
    places = torch.arange(math.prod(image), device=x.device).reshape(image).expand_as(x)
    for axis in range(-1, -len(counts) - 1, -1):
        x, best = _windows(x, axis, counts[axis])[0].max(axis)
        places = _windows(places, axis, counts[axis])[0]
        places = places.gather(axis, best.unsqueeze(axis)).squeeze(axis)
    return x, places


@corrects("_adaptive_avg_pool3d.default")
def _adaptive_average_pool(x: Any, counts: list[int]) -> Any:
    for axis in (-1, -2, -3):
        x, inside = _windows(x, axis, counts[axis])
        x = torch.where(inside, x, 0).sum(axis) / inside.expand_as(x).sum(axis)
    return x


@corrects("sort.stable", given=(aten.sort.default,))
@corrects("argsort.stable", given=(lambda *call: aten.sort.default(*call)[1],))
def _stable(sort: Any, x: Any, *, stable: Any, dim: int = -1, descending: bool = False) -> Any:
    """ONNX's TopK, which the plain sort becomes, is stable."""
    return sort(x, dim, descending)


@corrects("scatter.reduce", "scatter.value_reduce")
def _scatter(x: Any, dim: int, index: Any, source: Any, *, reduce: str) -> Any:
    source = source if torch.is_tensor(source) else x.new_full(index.shape, source)
    return x.scatter_reduce(dim, index, source, "sum" if reduce == "add" else "prod")


@corrects("searchsorted.Tensor")
def _search(ends: Any, x: Any, *, out_int32: bool = False, **named: Any) -> Any:
    """Counts the ends that come before each value, for which their order does not matter."""
    x, ends = x[..., None], ends if ends.ndim == 1 else ends[..., None, :]
    after = ends > x if named.get("right") or named.get("side") == "right" else ends >= x
    return (~after).sum(-1).to(torch.int32 if out_int32 else torch.int64)


@corrects("bucketize.Tensor")
def _bucketize(x: Any, ends: Any, **named: Any) -> Any:
    return _search(ends, x, **named)


@corrects("atleast_1d.Sequence", given=(aten.atleast_1d.default,))
@corrects("atleast_2d.Sequence", given=(aten.atleast_2d.default,))
@corrects("atleast_3d.Sequence", given=(aten.atleast_3d.default,))
def _each(function: Any, parts: list[Any]) -> Any:
    """The exporter maps a subgraph over a sequence. `hstack` and its like rest on these."""
    return [*map(function, parts)]


@corrects("amax.default", given=(torch.max,))
@corrects("amin.default", given=(torch.min,))
def _extreme(of_all: Any, x: Any, dim: Any = (), keepdim: bool = False) -> Any:
    return NotImplemented if dim else of_all(x).reshape([1] * x.ndim * keepdim)


@corrects("scatter_reduce.two")
def _scatter_reduce(
    x: Any, dim: int, index: Any, source: Any, reduce: str, *, include_self: bool = True
) -> Any:
    """The exporter leaves out the division of a mean, and TVM cannot combine truths."""

    def scattered(x: Any, source: Any, reduce: str = reduce) -> Any:
        return x.scatter_reduce(dim, index, source, reduce, include_self=include_self)

    if (part := _used_part(source, index)) is not source:
        return scattered(x, part)
    if x.dtype == torch.bool:
        return scattered(x.int(), source.int()).bool()
    if reduce != "mean":
        return NotImplemented
    total = scattered(x, source, "sum")
    count = scattered(torch.ones_like(x), torch.ones_like(source), "sum")
    return total / count if x.is_floating_point() else total // count


def _used_part(source: Any, index: Any) -> Any:
    """PyTorch scatters from a source that is larger than the index, and ONNX does not."""
    for axis, (size, used) in enumerate(zip(source.shape, index.shape, strict=False)):
        if statically_known_true(size > used):
            source = source.narrow(axis, 0, used)
    return source


@corrects("scatter.src")
def _scatter_part(x: Any, dim: int, index: Any, source: Any) -> Any:
    part = _used_part(source, index)
    return NotImplemented if part is source else x.scatter(dim, index, part)


@corrects("scatter_add.default")
def _scatter_add(x: Any, dim: int, index: Any, source: Any) -> Any:
    return x.scatter_reduce(dim, index, source, "sum")


@corrects("angle.default", given=(torch.angle,))
@corrects("isnan.default", given=(torch.isnan,))
@corrects("isfinite.default", given=(torch.isfinite,))
def _of_floats(function: Any, x: Any) -> Any:
    return NotImplemented if x.is_floating_point() or x.is_complex() else function(x.float())


@corrects("isclose.default")
def _is_close(a: Any, b: Any, *rest: Any, **named: Any) -> Any:
    """The exporter subtracts truths, which TVM cannot."""
    if a.dtype != torch.bool:
        return NotImplemented
    return torch.isclose(a.float(), b.float(), *rest, **named)


@corrects("mean.default", "mean.dim")
def _mean(x: Any, dim: Any = None, keepdim: bool = False, *, dtype: Any = None) -> Any:
    """The mean of nothing is NaN in PyTorch, and 0 in ONNX."""
    count = math.prod(x.shape[axis] for axis in dim) if dim else x.numel()
    if isinstance(count, int) and count:
        return NotImplemented
    wide = torch.promote_types(dtype or x.dtype, torch.float32)
    return (x.to(wide).sum(dim, keepdim) / count).to(dtype or x.dtype)


def _with_an_axis(operator: Any, correction: Any, x: Any, *rest: Any, **named: Any) -> Any:
    """PyTorch lets a scalar have the axis 0, and ONNX does not."""
    if x.ndim:
        return correction(x, *rest, **named) if correction else NotImplemented
    x, *others = pytree.tree_map_only(torch.Tensor, torch.atleast_1d, (x, *rest))
    return pytree.tree_map(lambda y: y.reshape(()), operator(x, *others, **named))


_WITH_AN_AXIS = """
    all.dim all.dims any.dim any.dims amax.default amin.default celu.default cumprod.default
    kthvalue.default linalg_vector_norm.default mean.dim scatter.src scatter.value
    scatter_add.default topk.default
"""
for _operator in map(_named, _WITH_AN_AXIS.split()):
    CORRECTIONS[_operator] = functools.partial(_with_an_axis, _operator, CORRECTIONS.get(_operator))
