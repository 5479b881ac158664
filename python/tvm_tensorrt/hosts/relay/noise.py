"""``tensorrt.random`` in Relay. hosts/noise.py says what it does."""

from collections.abc import Sequence
from typing import Any

from tvm import relay, tir

from ...ir.sizes import Shape
from ..noise import RANDOM, draw
from .operators import _call, _copy, _expanded_type, _register


def random(anchor: Any, vector: Any, shape: Shape, *, normal: bool, stream: int) -> Any:
    known = [n if isinstance(n, int) else -1 for n in shape]
    return _call(RANDOM, anchor, vector, known=known, normal=int(normal), stream=stream)


def _compute(attrs: Any, _: Sequence[Any], type_: Any) -> list[Any]:
    return [draw(tir, type_.shape, bool(int(attrs["normal"])), int(attrs["stream"]))]


_register(
    RANDOM,
    lambda types, attrs: relay.TensorType(_expanded_type(types, attrs).shape, "float32"),
    _compute,
    lambda _, inputs, __: [_copy(inputs[1])],
    reads_vector=True,
)
