"""Computes no rows and columns that nobody reads.

From the outputs back, slices and gathers ask for a part of their input, and each layer that keeps
those elements apart asks for the same part of its own. Connected layers that could shrink in this
way do so together, if that saves more than their new slices cost.
"""

import bisect
import functools
from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from typing import Any

from ...errors import Unsupported
from ...ir import sizes
from ...ir.layer_schema import KINDS
from ...ir.sizes import Shape
from ...ir.tensor import Tensor
from ...operators.primitives import concat
from ..layers.movement import before_reshape, broadcast_to, permutation_of, window, with_rank
from ..layers.tensor import Layer, attribute, walk
from ..rows.axes import kept_axes
from ..work import elements, multiply_adds, usual
from .convolutions import is_pointwise
from .parts import Part, Pick, before_reshaping, shape_of, take, union
from .rewriting import Uses, resized

# TensorRT computes the first within their neighbours' kernels, so only the others count as savings.
_FUSED = (
    "activation", "cast", "concatenation", "dequantize", "elementwise", "gather", "identity",
    "parametric_relu", "quantize", "select", "shuffle", "slice", "unary",
)  # fmt: skip
_ON_IMAGES = ("convolution", "deconvolution", "lrn", "pooling", "resize")
_KERNELS = (
    *_ON_IMAGES, "cumulative", "einsum", "matrix_multiply", "normalization", "reduce", "softmax",
    "topk",
)  # fmt: skip
_MULTIPLY_ADDS_PER_ELEMENT = 64  # that take about as long as moving one element does
_LEAST_SAVING = 1 / 16  # below this, the fusions that a slice may break count for more
_DEPTH = 8


@dataclass
class _Plan:
    """The part of a layer's results that it makes, and by slot, what it reads for that."""

    made: Part = field(default_factory=dict)
    reads: dict[int, Part] = field(default_factory=lambda: defaultdict(dict))
    # Picks on axes that an operand may have to be broadcast along first.
    stretched: dict[int, Part] = field(default_factory=lambda: defaultdict(dict))
    cuts: bool = False  # the layer is no more than the choice of what it reads
    kept: list[int] | None = None  # the slots of a concatenation, if not all of its axis is read


def _ranges(layer: Layer) -> list[Any] | None:
    """A slice's starts, sizes and strides, unless they depend on data."""
    if any(x and x.data is None for x in layer.inputs[1:4]):
        return None
    slots = enumerate(("start", "size", "stride"), 1)
    return [list(layer.attrs.get(name) or layer.inputs[i].data.tolist()) for i, name in slots]


def _plan_slice(layer: Layer, wanted: Part, plan: _Plan) -> None:
    rows = zip(layer.inputs[0].shape, *_ranges(layer) or (), strict=False)
    for axis, (size, start, length, step) in enumerate(rows if _ranges(layer) else ()):
        own, pick = Pick(size, length, start, step), wanted.get(axis)
        is_range = layer.attrs["mode"] == "strict_bounds" and isinstance(step, int) and step != 0
        if pick and (read := pick if own == Pick(size, size) else is_range and pick.after(own)):
            plan.made[axis], plan.reads[0][axis] = pick, read
        elif pick and step == 0:
            plan.made[axis] = pick
        elif is_range and own.is_shorter:
            plan.reads[0][axis] = own
        plan.cuts |= axis in plan.reads[0] and length != size


def _gathered(layer: Layer) -> Pick | None:
    """What a gather reads of a computed tensor, if that is fewer places than there are."""
    (x, indices), attrs = layer.inputs, layer.attrs
    if x.layer is None or attrs["mode"] != "default" or attrs["elementwise_dims"]:
        return None
    size, length = x.shape[attrs["axis"]], sizes.product(indices.shape)
    if not isinstance(length, int) or length >= usual(size):
        return None
    # An axis may be empty only if the result is.
    may_miss = not (sizes.at_most(1, size) or sizes.is_static(layer.outputs[0].shape))
    if indices.data is not None and length == 1:
        return Pick(size, 1, indices.data.item(), may_miss=may_miss)
    if indices.is_constant and indices.data.any():
        return Pick.of(size, indices.data.ravel().tolist())
    return None if may_miss else Pick(size, length, listed=indices)


def _plan_shuffle(layer: Layer, wanted: Part, plan: _Plan) -> None:
    x, result = layer.inputs[0], layer.outputs[0]
    for axis, pick in wanted.items():
        found = None
        if order := permutation_of(result):
            found = order[axis], pick
        elif before_reshape(result) is x:
            found = before_reshaping(pick, axis, result.shape, x.shape)
        if found and found[0] not in plan.reads[0]:
            plan.made[axis], plan.reads[0][found[0]] = pick, found[1]


def _plan_concatenation(layer: Layer, pick: Pick, plan: _Plan) -> None:
    """Along its own axis. An operand that is left out has to ask for something: one place."""
    axis, places, first = layer.attrs["axis"], pick.places, 0
    lengths = [x.shape[axis] for x in layer.inputs]
    if not isinstance(places, range) or places.step < 0 or (pick.outer, pick.inner) != (1, 1):
        return
    if not sizes.is_static(lengths) or pick.may_miss:
        return
    plan.made[axis], plan.kept = pick, []
    for slot, size in enumerate(lengths):
        own = places[bisect.bisect_left(places, first) : bisect.bisect_left(places, first + size)]
        plan.kept += [slot] * bool(own)
        if max(len(own), 1) < size:
            plan.reads[slot][axis] = Pick.of(size, [n - first for n in own] or [0])
        first += size


def _is_paired(dequantize: Layer, uses: Uses) -> bool:
    """Whether it and its quantize can shrink together, as no slice may come between them."""
    quantize = dequantize.inputs[0].made_by("quantize")
    if not quantize or uses.shared(dequantize.inputs[0]):
        return False
    return all(sizes.product(one.inputs[1].shape) == 1 for one in (quantize, dequantize))


def _can_cut(layer: Layer, x: Tensor, pick: Pick, uses: Uses) -> bool:
    """Whether the layer keeps its kernel with only these places of an operand."""
    if layer.kind == "dequantize":
        return _is_paired(layer, uses)
    if layer.kind == "quantize":
        return sizes.product(layer.inputs[1].shape) == 1
    if "product" not in KINDS[layer.kind].traits:
        return "int8" not in x.dtype
    if x.is_constant:
        return pick.places is not None
    is_shared = False
    for _ in range(_DEPTH):
        is_shared |= uses.shared(x)
        if x.made_by("dequantize"):
            return not is_shared and _is_paired(x.layer, uses)
        if not x.layer or x.layer.kind not in ("shuffle", "cast", "elementwise"):
            break
        x = x.layer.inputs[0]
    return True


def _sources(layer: Layer, axis: int, pick: Pick) -> list[tuple[int, int]] | None:
    """The slots and axes of the operands that become an axis of the result, if it can shrink."""
    if layer.kind in _ON_IMAGES and axis and not isinstance(pick.length, int):
        return None
    if layer.kind == "convolution" and axis > 1:
        return [(0, axis)] if is_pointwise(layer) else None
    if layer.kind == "convolution" and axis:
        groups, kernel = layer.attrs["groups"], layer.weights.get("kernel")
        if not kernel or pick.places is None or groups not in (1, kernel.shape[0]):
            return None
        return [] if groups == 1 else [(0, 1)] if kernel.shape[1] == 1 else None
    slots = (slot for slot, x in enumerate(layer.inputs) if x)
    return [
        (slot, own) for slot in slots for own, to in enumerate(kept_axes(layer, slot)) if to == axis
    ] or None


def _plan(layer: Layer, wanted: Part, uses: Uses) -> _Plan:
    plan = _Plan()
    if layer.kind in ("slice", "shuffle"):
        (_plan_slice if layer.kind == "slice" else _plan_shuffle)(layer, wanted, plan)
        return plan
    for axis, pick in wanted.items() if layer.kind in (*_FUSED, *_KERNELS) else ():
        if layer.kind == "concatenation" and axis == layer.attrs["axis"]:
            _plan_concatenation(layer, pick, plan)
        sources = _sources(layer, axis, pick)
        cut = [(slot, own) for slot, own in sources or () if layer.inputs[slot].shape[own] != 1]
        if sources is not None and all(
            _can_cut(layer, layer.inputs[i], pick, uses) for i, _ in cut
        ):
            plan.made[axis] = pick
            for slot, own in cut:
                is_whole = layer.inputs[slot].shape[own] == layer.outputs[0].shape[axis]
                (plan.reads if is_whole else plan.stretched)[slot][own] = pick
    if layer.kind == "gather" and not plan.reads[1] and (own_pick := _gathered(layer)):
        plan.reads[0][layer.attrs["axis"]], plan.cuts = own_pick, True
    return plan


def _plans(layers: list[Layer], outputs: list[Tensor]) -> dict[Layer, _Plan]:
    """For the layers that read or make less than the whole, from the last to the first."""
    uses, plans = Uses(layers, outputs), {}
    wanted: dict[Tensor, Part] = {x: {} for x in outputs}
    for layer in reversed(layers):
        part = functools.reduce(union, (wanted[x] for x in layer.outputs if x in wanted))
        reads = {}
        if part or layer.kind in ("slice", "gather"):
            plan = _plan(layer, part, uses)
            if plan.made or plan.cuts:
                plans[layer], reads = plan, plan.reads
        for slot, x in enumerate(layer.inputs):
            read = reads.get(slot, {})
            wanted[x] = read and (union(wanted[x], read) if x in wanted else read)
    return plans


def _is_residual(operands: list[Tensor], shape: Shape) -> bool:
    is_plain = [x.data is None and x.shape == shape for x in operands] == [True, True]
    return is_plain and len(shape) > 2 and shape[-2] == 1


class _Group:
    """Layers that shrink together, since each reads the smaller result of another."""

    def __init__(self, plans: dict[Layer, _Plan]) -> None:
        self.plans = plans
        self._taken: dict[Hashable, Tensor] = {}
        self.results: dict[Tensor, Tensor] = {}

    def _rest(self, layer: Layer, slot: int) -> Part:
        """What is still to be taken from an operand, once its own layer has shrunk."""
        maker = self.plans.get(layer.inputs[slot].layer)
        held = maker.made if maker else {}
        return {
            axis: pick.within(held[axis]) if axis in held else pick
            for axis, pick in self.plans[layer].reads[slot].items()
            if pick != held.get(axis)
        }

    def is_cheaper(self) -> bool:
        """In elements that are moved, where a slice reads and writes those that it takes."""
        before, after, slices = 0.0, 0.0, {}
        for layer, plan in self.plans.items():
            result = layer.outputs[0].shape
            size, share = elements(result), elements(shape_of(result, plan.made))
            before += 2 * size * plan.cuts
            if layer.kind in _KERNELS:
                work = size + usual(multiply_adds(layer)) / _MULTIPLY_ADDS_PER_ELEMENT
                before, after = before + work, after + work * share / max(size, 1)
            for slot, x in enumerate(layer.inputs):
                read = x and elements(shape_of(x.shape, plan.reads[slot] | plan.stretched[slot]))
                if x and layer.kind in _KERNELS:
                    before, after = before + elements(x.shape), after + read
                if x and x.data is None and (self._rest(layer, slot) or plan.stretched[slot]):
                    slices[(x, *plan.reads[slot].items())] = 2 * read
        has_kernel = any(layer.kind in _KERNELS for layer in self.plans)
        return has_kernel and after + sum(slices.values()) < before * (1 - _LEAST_SAVING)

    def _operand(self, layer: Layer, slot: int) -> Tensor:
        x, rest = layer.inputs[slot], self._rest(layer, slot)
        if (key := (x, *rest.items())) not in self._taken:
            self._taken[key] = take(self.results.get(x, x), rest)
        y = self._taken[key]
        if late := self.plans[layer].stretched[slot]:
            whole = {axis: replace(pick, length=pick.size) for axis, pick in late.items()}
            y = take(broadcast_to(y, shape_of(y.shape, whole)), late)
        if x.is_constant and not y.is_constant and "broadcasts" in KINDS[layer.kind].traits:
            y = with_rank(y, layer.outputs[0].rank)
        attribute([y], layer.origin)
        return y

    def _shrunk(self, layer: Layer, plan: _Plan) -> list[Tensor]:
        inputs = [x and self._operand(layer, slot) for slot, x in enumerate(layer.inputs)]
        shape = shape_of(layer.outputs[0].shape, plan.made)
        if layer.kind == "slice" and (ranges := _ranges(layer)):
            start, _, stride = ranges
            for axis in plan.reads[0]:
                start[axis], stride[axis] = 0, 1
            result = window(inputs[0], start, shape, stride, layer.attrs["mode"], *inputs[4:])
            if result.layer and result is not inputs[0]:
                result.layer.broadcasts = layer.broadcasts
            return [result]
        if plan.cuts:
            return [inputs[0].reshape(shape)]
        if layer.kind == "convolution" and 1 in plan.made:
            weights = {role: take(x, {0: plan.made[1]}) for role, x in layer.weights.items()}
            attrs = layer.attrs | {"groups": sizes.minimum(layer.attrs["groups"], shape[1])}
            layer = replace(layer, weights=weights, attrs=attrs)
        if layer.attrs.get("operation") == "sum" and _is_residual(inputs, shape):
            # TensorRT-RTX adds within the product's kernel only without the axis of length 1.
            flat = sizes.product(shape[:-1]), shape[-1]
            return [resized(layer, [x.reshape(flat) for x in inputs], flat)[0].reshape(shape)]
        if plan.kept is not None:
            return [concat([inputs[slot] for slot in plan.kept], layer.attrs["axis"])]
        return resized(layer, inputs, shape)

    def shrink(self) -> dict[Tensor, Tensor]:
        """A new tensor for each result that is read outside the group."""
        for layer, plan in self.plans.items():
            results = self._shrunk(layer, plan)
            attribute(results, layer.origin, layer.precise)
            self.results.update(zip(layer.outputs, results, strict=True))
        return {x: y for x, y in self.results.items() if not self.plans[x.layer].made}


def _groups(plans: dict[Layer, _Plan]) -> list[_Group]:
    leaders = {layer: layer for layer in plans}

    def leader(layer: Layer) -> Layer:
        while leaders[layer] is not layer:
            leaders[layer] = layer = leaders[leaders[layer]]
        return layer

    for layer in plans:
        for x in filter(None, layer.inputs):
            if x.layer in plans and plans[x.layer].made:
                leaders[leader(x.layer)] = leader(layer)
    groups: dict[Layer, dict[Layer, _Plan]] = defaultdict(dict)
    for layer in reversed(plans):
        groups[leader(layer)][layer] = plans[layer]
    return [_Group(group) for group in groups.values() if len(group) > 1]


def drop_unread(outputs: list[Tensor]) -> list[Tensor]:
    replaced: dict[Tensor, Tensor] = {}
    for group in _groups(_plans(list(walk(outputs)), outputs)):
        try:
            replaced |= group.shrink() if group.is_cheaper() else {}
        except Unsupported:  # TensorRT would refuse the new form, and the old one serves
            continue
    if not replaced:
        return outputs
    for layer in list(walk([*outputs, *replaced.values()])):
        layer.inputs = [replaced.get(x, x) for x in layer.inputs]
    return [replaced.get(x, x) for x in outputs]
