"""Applies rules to every layer, in one sweep from the inputs to the outputs."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ...errors import Unsupported
from ...ir import sizes
from ...ir.tensor import Tensor, size_vector
from ..layers.movement import before_reshape
from ..layers.tensor import Layer, walk


def storage(x: Tensor) -> Hashable:
    """What the views of one constant have in common, and any other tensor itself."""
    return x if x.data is None else x.data.__array_interface__["data"][0]


def _weights(layer: Layer) -> list[Tensor]:
    operands = layer.inputs if layer.kind in ("gather", "matrix_multiply") else ()
    return [*layer.weights.values(), *(x for x in operands if x.is_constant)]


class Uses:
    """How often each tensor is read, by layers and as an output of the region."""

    def __init__(self, layers: Iterable[Layer], outputs: Iterable[Tensor]) -> None:
        self._counts = Counter(outputs)
        self._weights: Counter[Hashable] = Counter()
        self._live: set[Layer] = set()
        for layer in layers:
            self._add(layer)

    def shared(self, *tensors: Tensor, readers: int = 1) -> bool:
        """Whether any has a second reader, for which it would still be computed after a rewrite."""
        return any(self._counts[x] > readers for x in tensors)

    def shared_weight(self, weight: Tensor) -> bool:
        return self._weights[storage(weight)] > 1

    def _add(self, layer: Layer) -> None:
        self._live.add(layer)
        self._counts.update(filter(None, layer.inputs))
        self._weights.update(map(storage, _weights(layer)))

    def move(self, old: Tensor, new: Tensor) -> list[Layer]:
        """Give the readers of ``old`` to ``new``. Returns the layers that this brings in."""
        added = list(walk([new], stop=self._live.__contains__))
        for layer in added:
            self._add(layer)
        self._counts[new] += self._counts.pop(old)
        self._release(old)
        return added

    def _release(self, tensor: Tensor) -> None:
        """Forget the layers that only a tensor with no readers needed."""
        unread = [tensor.layer]
        while unread:
            layer = unread.pop()
            if layer in self._live and not any(self._counts[x] for x in layer.outputs):
                self._live.remove(layer)
                self._weights.subtract(map(storage, _weights(layer)))
                for x in filter(None, layer.inputs):
                    self._counts[x] -= 1
                    if not self._counts[x]:
                        del self._counts[x]
                        unread.append(x.layer)


Rewriter = Callable[[Layer, Uses], Tensor | None]


@dataclass(frozen=True)
class Rule:
    """Gives another tensor with the value of a layer's output, or None.

    A rule adds layers and changes none, so other readers of what it matched keep their values.
    """

    kinds: tuple[str, ...]
    apply: Rewriter


def rule(*kinds: str) -> Callable[[Rewriter], Rule]:
    return lambda function: Rule(kinds, function)


def _replacement(layer: Layer, rewriters: list[Rewriter], uses: Uses) -> Tensor | None:
    old = layer.outputs[0]
    for apply in rewriters:
        try:
            new = apply(layer, uses)
        except Unsupported:  # TensorRT would refuse the new form, and the old one serves
            continue
        if new and new is not old and (new.dtype, new.shape) == (old.dtype, old.shape):
            return new
    return None


def rewrite(outputs: list[Tensor], *rules: Rule) -> list[Tensor]:
    """The first rule that matches replaces a layer. New layers inherit its origin and precision."""
    by_kind = defaultdict(list)
    for one in rules:
        for kind in one.kinds:
            by_kind[kind].append(one.apply)
    layers = list(walk(outputs))
    uses = Uses(layers, outputs)
    replaced: dict[Tensor, Tensor] = {}
    for layer in layers:
        layer.inputs = [replaced.get(x, x) for x in layer.inputs]
        if new := _replacement(layer, by_kind[layer.kind], uses):
            replaced[layer.outputs[0]] = new
            for added in uses.move(layer.outputs[0], new):
                added.origin = added.origin or layer.origin
                added.precise |= layer.precise
    return [replaced.get(x, x) for x in outputs]


def altered(layer: Layer, like: Tensor | None = None, **fields: Any) -> Tensor:
    """The output of a copy of ``layer`` with other fields, typed as its own or as ``like``."""
    like = like or layer.outputs[0]
    copy = replace(layer, outputs=[], **fields)
    copy.outputs.append(Tensor(like.dtype, like.shape, layer=copy))
    return copy.outputs[0]


def resized(
    layer: Layer, inputs: list[Any], shape: Sequence[sizes.Size], **fields: Any
) -> list[Tensor]:
    """The results, of this shape, of the same layer on operands of other sizes."""
    if before_reshape(layer.outputs[0]) is not layer.outputs[0]:
        return [inputs[0].reshape(shape)]
    copy = replace(layer, inputs=inputs, **fields)
    if layer.kind == "resize":
        copy.attrs = {name: value for name, value in layer.attrs.items() if name != "shape"}
        copy.attrs |= {"shape": [*shape]} if sizes.is_static(shape) else {}
        copy.inputs = inputs[:1] + [size_vector(shape)] * ("shape" not in copy.attrs)
    copy.outputs = [Tensor(x.dtype, tuple(shape), layer=copy) for x in layer.outputs]
    return copy.outputs
