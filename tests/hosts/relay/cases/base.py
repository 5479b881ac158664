import tvm
from tvm import relay

from tests.harness import BaseCase, T
from tvm_tensorrt.hosts.tensors import to_tensor


class Case(BaseCase):
    def make_module(self, shapes, dtypes):
        variables = [
            relay.var(
                f"x{i}",
                shape=[relay.Any() if isinstance(n, str) else n for n in shape],
                dtype=dtype,
            )
            for i, (shape, dtype) in enumerate(zip(shapes, dtypes, strict=True))
        ]
        result = self.build(*variables)
        result = result.astuple() if isinstance(result, relay.TupleWrapper) else result
        body = relay.Tuple(result) if isinstance(result, list) else result
        return tvm.IRModule.from_expr(relay.Function(variables, body))


case = Case.of


def weight(*shape, seed=100, **more):
    return relay.const(to_tensor(T(*shape, **{"low": -1, "high": 1, **more}).array(seed)))
