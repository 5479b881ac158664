"""The primitives that both generations write alike. `Builder.emitters` says what an emitter is."""

from collections.abc import Callable
from functools import partial
from typing import Any

from . import quantizing

_SAME_NAME = """abs acos acosh asin asinh atan atanh bitwise_not ceil cos cosh erf exp floor isinf
    isnan log logical_not negative sigmoid sign sin sinh sqrt tan tanh add subtract multiply divide
    power maximum minimum mod equal not_equal less less_equal greater greater_equal logical_and
    logical_or logical_xor bitwise_and bitwise_or bitwise_xor left_shift right_shift where sum prod
    max min mean cumsum cumprod scatter_elements broadcast_to"""
_OURS = ("index", "random_key", "scramble", "verify")


def common_emitters(op: Any, call: Callable[..., Any], *inferred: str) -> dict[str, Any]:
    """`op` has TVM's operators, and `call` calls one of ours by name.

    Its convolutions and pools do not take the attributes that are `inferred`.
    """

    def windowed(name: str, *operands: Any, **attrs: Any) -> Any:
        attrs = {key: value for key, value in attrs.items() if key not in inferred}
        return getattr(op.nn, name.format(len(attrs["strides"])))(*operands, **attrs)

    return {
        **{name: getattr(op, name) for name in _SAME_NAME.split()},
        **{name: getattr(op.nn, name) for name in ("relu", "softmax", "log_softmax", "prelu")},
        **{name: partial(call, f"tensorrt.{name}") for name in _OURS},
        **{name: partial(call, name) for name in quantizing.OPERATORS},
        **{name: partial(windowed, name + "{}d") for name in ("conv", "max_pool", "avg_pool")},
        "conv_transpose": partial(windowed, "conv{}d_transpose"),
        "clip": lambda x, low, high: op.clip(x, low, high),
        "take": lambda x, at, axis: op.take(x, at, axis, mode="clip"),
    }
