"""The simulator, with the layers and settings that only NVIDIA's ONNX parser makes."""

import functools
from unittest import mock

import numpy as np

from tvm_tensorrt.runtime.simulator import Program
from tvm_tensorrt.runtime.simulator.program import _Planner
from tvm_tensorrt.runtime.simulator.reader import KERNELS, Layer, along, widen
from tvm_tensorrt.runtime.simulator.steps import typed
from tvm_tensorrt.runtime.simulator.windows import _Window, pad


class ParsedProgram(Program):
    """The conditions of the assertions outside any block are further outputs, which it checks."""

    def __init__(self, network):
        layers = [Layer(network.get_layer(i), {}) for i in range(network.num_layers)]
        planner = _Planner(layers, None)
        inner = set().union(*map(planner._inside, planner._boundaries))
        self._assertions = [x for x in layers if x.kind == "ASSERTION" and x not in inner]
        with mock.patch.dict(KERNELS, _KERNELS):
            super().__init__(network)
            self._count = len(self.outputs)
            self.outputs += [typed(x.inputs[0]) for x in self._assertions]
            self._block = planner.block([name for name, _ in self.outputs], set(layers))

    def run(self, inputs):
        results = super().run(inputs)
        for layer, condition in zip(self._assertions, results[self._count :], strict=True):
            if not condition.all():
                layer.cast("IAssertionLayer")
                raise RuntimeError(f"layer {layer.name} (assertion) fails: {layer.message}")
        return results[: self._count]


class _Changed:
    """A layer with other values for some of its attributes."""

    def __init__(self, layer, **attributes):
        vars(self).update(attributes, _layer=layer)

    def __getattr__(self, attribute):
        return getattr(self._layer, attribute)


def _squeeze(layer, x, axes=None):
    return x.squeeze(None if axes is None else tuple(axes.ravel()))


def _unsqueeze(layer, x, axes):
    return np.expand_dims(x, tuple(axes.ravel()))


def _scale(layer, x):
    for function, name in ((np.multiply, "scale"), (np.add, "shift"), (np.power, "power")):
        values = widen(layer.array(name))
        if values.size and layer.mode == "ELEMENTWISE":
            x = function(x, values.reshape(x.shape[layer.channel_axis :]))
        elif values.size:
            x = function(x, along(values, layer.channel_axis, x.ndim))
    return x


def _padding(layer, x):
    return pad(x, list(zip(layer.pre_padding_nd, layer.post_padding_nd, strict=True)))


def _fill(kernel, layer, shape=None, alpha=None, beta=None):
    if alpha is None:
        alpha, beta = np.array(layer.alpha), np.array([layer.beta])
    return kernel(layer, np.array(layer.shape, int) if shape is None else shape, alpha, beta)


def _paddings(layer, window, x):
    """For each axis: before, after, and how much further rounding up takes the last window."""
    mode = layer.padding_mode
    for axis, size in enumerate(x.shape[-len(window.size) :]):
        (pre, post), span, stride = window.paddings[axis], window.span(axis), window.stride[axis]
        spreads = layer.kind == "DECONVOLUTION"
        if mode.startswith("SAME"):
            total = max(span - stride + (0 if spreads else -size % stride), 0)
            pre = total // 2 if mode == "SAME_UPPER" else total - total // 2
            post = total - pre
        rounds_up = mode.endswith("UP") and not spreads
        yield pre, post, (span - size - pre - post) % stride * rounds_up


def _convolution(kernel, layer, x, *weights):
    window = _Window.read(layer, layer.kernel_size_nd, layer.dilation_nd)
    pre, post, further = np.transpose([*_paddings(layer, window, x)])
    explicit = _Changed(layer, pre_padding=pre.tolist(), post_padding=(post + further).tolist())
    return kernel(explicit, x, *weights)


def _pooling(kernel, layer, x):
    if layer.type not in ("MAX", "AVERAGE"):
        raise NotImplementedError(f"the simulator has no {layer.type.lower()} pooling")
    window = _Window.read(layer, layer.window_size_nd)
    pre, post, further = np.transpose([*_paddings(layer, window, x)])
    if further.any() and layer.type == "AVERAGE" and not layer.average_count_excludes_padding:
        # The padding counts, and what lies further does not.
        x, pre, post = pad(x, list(zip(pre, post, strict=True))), pre * 0, post * 0
        layer = _Changed(layer, average_count_excludes_padding=True)
    explicit = _Changed(layer, pre_padding=pre.tolist(), post_padding=(post + further).tolist())
    return kernel(explicit, x)


def _through(adapter, kind):
    """The simulator's own kernel, given the layer in the form that a layer graph has."""
    class_name, kernel = KERNELS[kind]
    return class_name, functools.partial(adapter, kernel)


_KERNELS = {
    "SQUEEZE": ("", _squeeze),
    "UNSQUEEZE": ("", _unsqueeze),
    "SCALE": ("IScaleLayer", _scale),
    "PADDING": ("IPaddingLayer", _padding),
    "FILL": _through(_fill, "FILL"),
    "CONVOLUTION": _through(_convolution, "CONVOLUTION"),
    "DECONVOLUTION": _through(_convolution, "DECONVOLUTION"),
    "POOLING": _through(_pooling, "POOLING"),
}
