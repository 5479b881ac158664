"""Builds a Relax function."""

import contextlib
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import tvm
from tvm import relax, tirx
from tvm.relax import op

from ...errors import Unsupported
from ...ir.program import Names
from ...ir.sizes import Shape, Size, is_static, symbol_name
from ...ir.sums import PLUS
from ...ir.tensor import Tensor
from ...operators.blocks import Block, Type
from ...operators.padded import PaddingBuilder
from .. import kernels
from ..emitters import common_emitters
from ..expressions import span_of
from ..tensors import to_constant
from . import blocks, operators

_SAME_NAME = "round floor_mod argmax argmin argsort gather_elements tile matmul"


class RelaxBuilder(PaddingBuilder):
    zero_point_dtype = "int8"

    def __init__(self) -> None:
        super().__init__()
        self.blocks = relax.BlockBuilder()
        self.open_blocks = 0
        self._identifiers = Names()
        self.emitters = _emitters(self)

    @contextlib.contextmanager
    def active(self) -> Iterator[None]:
        with super().active():
            try:
                yield
            finally:
                # TVM logs a warning about any block that a refusal leaves open.
                while self.open_blocks:
                    self._end_block()

    def _end_block(self) -> Any:
        self.open_blocks -= 1
        return self.blocks._end_block()

    def size(self, size: Size) -> Any:
        return kernels.size_expr(size, self.symbols.__getitem__)

    def shape(self, sizes: Sequence[Size]) -> Any:
        return relax.ShapeExpr([self.size(size) for size in sizes])

    def parameter(self, name: str, shape: Shape, dtype: str) -> Any:
        for symbol in filter(None, map(symbol_name, shape)):
            if symbol not in self.symbols:
                spelled = _identifier(re.sub(r"\s*\+\s*", PLUS, symbol))
                self.symbols[symbol] = _variable(self._identifiers.fresh(spelled))
        return relax.Var(name, relax.TensorType(self.shape(shape), dtype))

    def start(self, inputs: Sequence[tuple[str, Shape, str]]) -> list[Tensor]:
        params = super().start(inputs)
        self.blocks.begin_scope([param.expr for param in params])
        self.open()
        return params

    def finish(self, outputs: Sequence[Tensor]) -> Any:
        results = [self.expr(output) for output in outputs]
        body = self._close(results[0] if len(results) == 1 else relax.Tuple(results))
        self.blocks.end_scope()
        main = relax.Function([param.expr for param in self.params], body)
        main = main.with_attrs({"global_symbol": "main", "num_input": len(self.params)})
        main = blocks.after_pass(blocks.TO_DATAFLOW, relax.analysis.remove_all_unused(main))
        return tvm.IRModule({"main": main})

    def _close(self, result: Any) -> Any:
        result = self.blocks.emit(result, "output")
        return self.blocks.normalize(relax.SeqExpr([self._end_block()], result))

    def constant(self, array: np.ndarray, name: str = "") -> Any:
        if not array.size:
            # TVM cannot load an executable that holds an empty constant.
            return op.zeros(array.shape, array.dtype.name)
        return to_constant(array, name)

    def vector(self, sizes: Sequence[Size]) -> Any:
        return op.shape_to_tensor(self.shape(sizes))

    def _marked(self, expr: Any) -> Any:
        if not isinstance(expr, relax.Call):
            return expr
        args, span = [self._marked(x) for x in expr.args], span_of(self.origin, self.precise)
        return relax.Call(expr.op, args, expr.attrs, expr.ty_args, span)

    def _emit(self, expr: Any) -> Any:
        return self.blocks.emit(self._marked(expr), _identifier(self.label))

    def bind(self, expr: Any, shape: Shape) -> Any:
        var = self._emit(expr)
        if is_static(shape) and var.ty.shape is not None:
            inferred = list(var.ty.shape.values)
            if all(isinstance(size, tirx.IntImm) for size in inferred):
                if [size.value for size in inferred] != list(shape):
                    raise Unsupported(f"TVM gives it the shape {inferred}, and ONNX {list(shape)}")
                return var
        wanted = self.shape(shape)
        if var.ty.shape is None:
            return self.blocks.match_cast(var, relax.TensorType(wanted, var.ty.dtype))
        # Later operators need equal sizes to be provably equal, so keep to one form of each.
        if all(map(tvm.sym.Analyzer().can_prove_equal, var.ty.shape.values, wanted.values)):
            return var
        return self._emit(op.reshape(var, wanted))

    def name_sizes(self, vector: Tensor) -> list[Size]:
        sizes: list[Size] = [self.fresh(_variable) for _ in range(vector.shape[0])]  # type: ignore[arg-type]
        shape = self._emit(op.tensor_to_shape(self.expr(vector)))
        self.blocks.match_cast(shape, relax.ShapeType([self.size(size) for size in sizes]))
        return sizes

    def retyped(self, tensor: Tensor, shape: Shape) -> Tensor:
        return self.call("reshape", [tensor], shape, tensor.dtype, source=tensor.shape, shape=shape)

    def open(self) -> None:
        self.open_blocks += 1
        self.blocks._begin_binding_block()

    def close(self, results: Sequence[Tensor]) -> Any:
        return self._close(relax.Tuple([x.expr for x in results]))

    def choose(self, test: Any, sides: Sequence[Block], types: Sequence[Type]) -> list[Tensor]:
        chosen = relax.If(test, *(side.body for side in sides), span_of(self.origin))
        return self._adopt(chosen, types)

    def hold(
        self,
        name: str,
        operands: list[Any],
        block: Block,
        types: Sequence[Type],
        settings: Mapping[str, Any],
    ) -> list[Tensor]:
        count = settings.get("carried", 0)  # these leave as loosely typed as they enter
        own = [*types[:count], *block.types[count:]]
        call = blocks.call(
            name, operands, [x.expr for x in block.params], [(block.body, self._type(own))],
            self._type(types), settings, [x.expr for x in self.params],
            [self.symbols[size] for size in block.own_sizes],
        )  # fmt: skip
        return self._adopt(call, types)

    def _type(self, types: Sequence[Type]) -> Any:
        def one(dtype: str, shape: Any) -> Any:
            if None in shape:
                return relax.TensorType(ndim=len(shape), dtype=dtype)
            return relax.TensorType(self.shape(shape), dtype)

        return relax.TupleType([one(*type_) for type_ in types])

    def _adopt(self, expr: Any, types: Sequence[Type]) -> list[Tensor]:
        """A tuple's tensors, with new names for their unknown sizes."""
        whole, tensors = self._emit(expr), []
        for index, (dtype, known) in enumerate(types):
            shape = tuple(self.fresh(_variable) if size is None else size for size in known)
            var = self.blocks.emit(relax.TupleGetItem(whole, index), _identifier(self.label))
            wanted = relax.TensorType(self.shape(shape), dtype)
            if not wanted.is_base_of(var.ty):
                var = self.blocks.match_cast(var, wanted)
            tensors.append(Tensor(dtype, shape, expr=var))
        return tensors


def _identifier(name: str) -> str:
    name = re.sub(r"\W+", "_", name, flags=re.ASCII).strip("_")
    return name if name[:1].isalpha() else f"v{name}"


def _variable(name: str) -> Any:
    return tirx.Var(name, "int64")


def _emitters(builder: RelaxBuilder) -> dict[str, Callable[..., Any]]:
    call, sizes = operators.call, builder.shape
    return {
        **common_emitters(op, call, "kernel_size", "channels"),
        **{name: getattr(op, name) for name in _SAME_NAME.split()},
        **{name: getattr(op.nn, name) for name in ("gelu", "gelu_tanh", "layer_norm", "rms_norm")},
        "cast": op.astype,
        "leaky_relu": op.nn.leakyrelu,
        "reshape": lambda x, source, shape: op.reshape(x, sizes(shape)),
        "transpose": op.permute_dims,
        "expand": lambda x, shape: call(kernels.EXPAND, x, sizes(shape)),
        "check_size": lambda x, size, **attrs: call(kernels.CHECK_SIZE, x, sizes([size]), **attrs),
        "trim": lambda x, shape, reason: call(kernels.TRIM, x, sizes(shape), reason=reason),
        "concat": lambda *xs, axis: op.concat(xs, axis),
        "slice": op.strided_slice,
        "pad": lambda x, widths, mode, value: op.nn.pad(
            x, [n for pair in widths for n in pair], mode.replace("edge", "replicate"), value
        ),
        "arange": lambda size: op.arange(0, builder.size(size), 1, "int64"),
        "topk": lambda x, k, axis, largest: builder.blocks.emit(
            op.topk(x, k, axis, "both", largest, "int64")
        ),
        "item": lambda pair, index: relax.TupleGetItem(pair, index),
        "resize": lambda x, source, size, **attrs: op.image.resize2d(x, sizes(size), **attrs),
        "batch_norm": lambda *xs, epsilon: relax.TupleGetItem(
            op.nn.batch_norm(*xs, axis=1, epsilon=epsilon, training=False), 0
        ),
        "instance_norm": lambda *xs, axes, epsilon: op.nn.instance_norm(*xs, 1, axes, epsilon),
        "quantize": lambda *xs, axis: op.quantize(*xs, axis, "int8"),
        "dequantize": lambda *xs, axis, dtype: op.dequantize(*xs, axis, dtype),
    }
