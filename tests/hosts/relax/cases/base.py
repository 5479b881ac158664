import tvm
from tvm import relax

from tests.harness import BaseCase, T


class Case(BaseCase):
    def make_module(self, shapes, dtypes):
        names = {n for shape in shapes for n in shape if isinstance(n, str)}
        symbols = {name: tvm.ir.Var(name, "int64") for name in names}
        variables = [
            relax.Var(f"x{i}", relax.TensorType([symbols.get(n, n) for n in shape], dtype))
            for i, (shape, dtype) in enumerate(zip(shapes, dtypes, strict=True))
        ]
        builder = relax.BlockBuilder()
        with builder.function("main", variables):
            with builder.dataflow():
                result = builder.emit_output(self.build(*variables))
            builder.emit_func_output(result)
        return builder.get()


case = Case.of


def weight(*shape, seed=100, **more):
    return relax.const(tvm.runtime.tensor(T(*shape, **{"low": -1, "high": 1, **more}).array(seed)))


def emit(expr):
    return relax.BlockBuilder.current().emit(expr)


def tir(function, *args, **kwargs):
    """A `call_tir`, as Relax's importers make them."""
    return relax.BlockBuilder.current().emit_te(function, *args, **kwargs)


def sizes(x):
    return list(x.ty.shape.values)
