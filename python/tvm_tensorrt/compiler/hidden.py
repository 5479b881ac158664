"""A region's hidden tensors: the key to its random numbers, and the fault of its indices.

An engine keeps no state and cannot raise an error. So the runtime gives it a new key at each call,
and reads which index was out of range. docs/internals/formats.md describes both.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from ..ir.sizes import product
from ..ir.tensor import Tensor, constant
from ..messages import index_from
from ..operators.primitives import where
from .layers.arithmetic import reduce, unary
from .layers.movement import before_broadcast
from .layers.tensor import Check, Layer, attribute, walk, walk_nested
from .lowerings.noise import KEY
from .rewrites.sharing import share

Sources = Mapping[Tensor, Sequence[str]]  # the model's inputs that each of these comes from


class Hidden:
    """``inputs`` and ``outputs`` follow the caller's, and hold a name to suggest for each."""

    def __init__(self, outputs: list[Tensor], sources: Sources) -> None:
        """Takes over the layers behind ``outputs``, whose values ``results`` then has."""
        self.inputs: dict[Tensor, str] = {}
        self.outputs: dict[Tensor, str] = {}
        self._messages: list[str] = []
        if any(KEY in layer.inputs for layer in walk(outputs)):
            self.inputs[KEY] = "random_key"
            self.outputs[KEY + constant([0, 0, 0, 1], "int32")] = "next_random_key"
            attribute(self.outputs, "random_key")
        self.results, fault = self._with_fault(outputs, sources)
        if fault:
            self.outputs[fault] = "index_fault"

    def to_json(self, names: Sequence[str]) -> dict[str, Any]:
        """``names`` are those that the inputs and then the outputs have been given."""
        fields: dict[str, Any] = {}
        if self.inputs:
            fields["draws"] = {"key": names[0], "next_key": names[1]}
        if self._messages:
            fields["checks"] = {"fault": names[-1], "messages": self._messages}
        return fields

    def _with_fault(
        self, outputs: list[Tensor], sources: Sources
    ) -> tuple[list[Tensor], Tensor | None]:
        """The outputs of the region or of a block, and its first fault if it checks any index."""
        layers = list(walk(outputs))
        checks = [(layer.check, layer.origin) for layer in layers if layer.check]
        faults = []
        if checks:  # Each layer of a transformer may compute the same positions.
            shared = share([*outputs, *(before_broadcast(check.indices) for check, _ in checks)])
            outputs = shared[: len(outputs)]
            distinct: dict[tuple[Any, ...], tuple[Check, str]] = {}
            for indices, (check, origin) in zip(shared[len(outputs) :], checks, strict=True):
                key = indices, check.size, product(check.indices.shape)
                distinct.setdefault(key, (check, origin))
            for (indices, *_), (check, origin) in distinct.items():
                message = check.message or _message(indices, sources, origin)
                self._messages.append(message[:1000])
                faults.append(_fault(len(self._messages), indices, check))
                attribute(faults[-1:], origin)
        faults += [x for layer in walk(outputs) if (x := self._from_blocks(layer, sources))]
        return outputs, _first(faults) if faults else None

    def _from_blocks(self, layer: Layer, sources: Sources) -> Tensor | None:
        """A further result of a branch or a loop, so that only the steps that run can fail."""
        faults = []
        for block in layer.blocks:
            operands = layer.inputs[len(layer.inputs) - len(block.inputs) :]
            pairs = zip(block.inputs, operands, strict=True)
            inner = {own: _behind([x], sources) for own, x in pairs} if _checks(layer) else {}
            block.outputs, fault = self._with_fault(block.outputs, inner)
            faults.append(fault)
        if not any(faults):
            return None
        result = Tensor("int64", (3,), layer=layer)
        if layer.kind == "conditional":
            for block, fault in zip(layer.blocks, faults, strict=True):
                block.outputs.append(fault or _no_fault())
            layer.outputs.append(result)
            return result
        (block,), place, so_far = layer.blocks, layer.attrs["carried"], Tensor("int64", (3,))
        fault = _first([so_far, *filter(None, faults)])
        if layer.kind == "while":  # with a wrong element it might never end
            block.outputs[0] &= unary("not", _is_set(fault)).reshape([])
        layer.attrs["carried"] += 1
        layer.inputs.insert(place + (layer.kind == "scan"), _no_fault())
        block.inputs.insert(place, so_far)
        block.outputs.insert(place, fault)
        layer.outputs.insert(place, result)
        attribute(block.outputs, layer.origin)
        return result


def _checks(holder: Layer) -> bool:
    return any(layer.check for block in holder.blocks for layer in walk_nested(block.outputs))


def _behind(tensors: list[Tensor], sources: Sources) -> list[str]:
    read = [*tensors, *(x for layer in walk(tensors) for x in layer.inputs)]
    return list(dict.fromkeys(name for x in read for name in sources.get(x, ())))


def _message(indices: Tensor, sources: Sources, origin: str) -> str:
    return f"{index_from(_behind([indices], sources))} is out of range in {origin}"


def _no_fault() -> Tensor:
    return constant([0, 0, 0], "int64")


def _is_set(fault: Tensor) -> Tensor:
    return fault.narrow(0, 0, 1) > 0


def _fault(number: int, indices: Tensor, check: Check) -> Tensor:
    """The check's number or 0, the index that is furthest out, and the size."""
    low, high = (
        reduce(operation, indices, range(indices.rank), keep_dims=True).cast("int64")
        for operation in ("min", "max")
    )
    size = constant([check.size], "int64")
    is_low = low < 0 - size
    broken = is_low | (high > size - 1)
    if not isinstance(count := product(check.indices.shape), int):
        broken &= constant([count], "int64") > 0
    # With a concatenation, TensorRT would need a second kernel.
    fault = broken.cast("int64") * constant([number, 0, 0], "int64")
    fault += where(is_low, low, high) * constant([0, 1, 0], "int64")
    return (fault + constant([0, 0, check.size], "int64")).reshape([3])


def _first(faults: Sequence[Tensor]) -> Tensor:
    *earlier, result = faults
    for fault in reversed(earlier):
        result = where(_is_set(fault), fault, result)
    attribute([result], "index_fault")
    return result
