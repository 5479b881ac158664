"""Pools."""

from ....ir.sizes import Size, product
from ....ir.tensor import Tensor, current, extreme
from ....operators.primitives import arange, checked, full, sizes_of, where
from ....operators.windows import Window, average, separably, taps
from ..node import Node, converts, converts_to
from .convolution import window_of

converts_to("GlobalAveragePool", lambda x: x.mean(range(2, x.rank)))
converts_to("GlobalMaxPool", lambda x: x.max(range(2, x.rank)))


def _windows(node: Node, x: Tensor) -> tuple[Window, list[Size]]:
    """The node's window, and the further padding at each end that does what `ceil_mode` does.

    ONNX drops a last window that would start in the padding. Relay and TensorRT keep it.
    """
    window = window_of(node, node["kernel_shape"], x.shape[2:])
    if node.get("ceil_mode") and node.get("auto_pad", "NOTSET") == "NOTSET":
        return window, window.overhangs(x.shape[2:], drops_last=True)
    return window, [0] * (x.rank - 2)


def _is_plain(x: Tensor, window: Window) -> bool:
    """Whether TVM's pooling operators compute this window rightly."""
    return x.rank <= 5 and set(window.dilations) == {1} and window.has_static_pads and x.is_float


def _pool(name: str, x: Tensor, window: Window, **more: bool) -> Tensor:
    shape = x.shape[:2] + window.output(x.shape[2:])
    attrs = {"pool_size": window.kernel, **window.attributes(), **more}
    return current().call(name, [x], shape, x.dtype, **attrs)


@converts("MaxPool")
def _max_pool(node: Node, x: Tensor) -> tuple[Tensor, ...]:
    window, column_major = Window.extended(*_windows(node, x)), node.get("storage_order")
    if node.wants(1):
        return _max_with_indices(x, window, bool(column_major))
    wide = x.cast("float32") if x.dtype in ("int8", "uint8") else x
    if _is_plain(wide, window):
        return (_pool("max_pool", wide, window).cast(x.dtype),)
    return (separably("maximum", wide, window, extreme(wide.dtype, largest=False)).cast(x.dtype),)


def _max_with_indices(x: Tensor, window: Window, column_major: bool) -> tuple[Tensor, Tensor]:
    spatial = range(2, x.rank)
    order = [0, 1, *(reversed(spatial) if column_major else spatial)]
    places = arange(product(x.shape)).reshape([x.shape[axis] for axis in order])
    places = places.transpose(order)
    lowest = extreme(x.dtype, largest=False)
    # The last axis goes first, so that of equal values the first in memory wins.
    for index in reversed(range(x.rank - 2)):
        pairs = zip(taps(x, window, index, lowest), taps(places, window, index, -1), strict=True)
        x, places = next(pairs)
        for values, at in pairs:
            better = (values > x) | (places < 0)
            x, places = where(better, values, x), where(better, at, places)
    return x, places


@converts("AveragePool")
def _average_pool(node: Node, x: Tensor) -> Tensor:
    window, extras = _windows(node, x)
    counted = bool(node.get("count_include_pad"))
    if counted and (any(extras) or not _is_plain(x, window)):
        # The node's own padding counts, and what ceil_mode adds does not.
        x, counted = window.padding_written_out(x), False
    window = window.extended(extras)
    if _is_plain(x, window):
        return _pool("avg_pool", x, window, count_include_pad=counted)
    return average(x, window)


@converts("LpPool", "GlobalLpPool")
def _lp_pool(node: Node, x: Tensor) -> Tensor:
    p = node["p"]
    powers = x.widened().abs() ** p
    if node.op == "GlobalLpPool":
        total = powers.sum(range(2, x.rank))
    else:
        total = separably("add", powers, Window.extended(*_windows(node, x)), 0)
    return (total.sqrt() if p == 2 else total ** (1 / p)).cast(x.dtype)


@converts("MaxUnpool")
def _max_unpool(node: Node, x: Tensor, indices: Tensor, given: Tensor | None = None) -> Tensor:
    window = window_of(node, node["kernel_shape"], x.shape[2:])
    axes = zip(x.shape[2:], window.strides, window.kernel, window.pads, strict=True)
    shape = (*x.shape[:2], *((n - 1) * stride + k - sum(pads) for n, stride, k, pads in axes))
    if given is not None:  # the indices count in this shape, as those of its MaxPool do
        shape = tuple(sizes_of(given))
    indices, zeros = indices.reshape([product(x.shape)]), full([product(shape)], 0, x.dtype)
    places = checked(indices, product(shape))
    return zeros.scatter_elements(places, x.flatten(), 0, "update").reshape(shape)
