"""A graph that grows one step at a time, with onnxruntime's value of every tensor in each call."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

LARGEST = 2000  # the elements of a tensor, and the magnitude of a float


class Misfit(Exception):
    """A step does not suit the tensors at hand. Another is drawn."""


@dataclass(eq=False)
class Value:
    """`exact` says that no rounding has touched it, so a comparison of it has one right answer."""

    name: str
    arrays: list[np.ndarray]
    exact: bool = True
    from_sizes: bool = False

    @property
    def dtype(self) -> str:
        return self.arrays[0].dtype.name

    @property
    def rank(self) -> int:
        return self.arrays[0].ndim

    def info(self, shape: Sequence[Any] | None = None) -> onnx.ValueInfoProto:
        code = helper.np_dtype_to_tensor_dtype(self.arrays[0].dtype)
        return helper.make_tensor_value_info(self.name, code, shape or [None] * self.rank)


def model_of(graph: onnx.GraphProto) -> onnx.ModelProto:
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)


def session(model: onnx.ModelProto) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def _is_guarded(op: str, arrays: list[np.ndarray]) -> bool:
    """Whether this is a valid form that docs/reference/shapes.md says may be refused."""
    if op == "Reshape":
        return 0 in arrays[1]
    shapes = [arrays[0].shape, arrays[1].tolist()] if op == "Expand" else [x.shape for x in arrays]
    return any({0, 1} <= {*sizes} for sizes in itertools.zip_longest(*map(reversed, shapes)))


class Draft:
    def __init__(self, seed: int, calls: int, steps: Sequence[Callable[["Draft"], Value]]) -> None:
        self.random = np.random.default_rng(seed)
        self.calls, self.steps = calls, steps
        self.nodes: list[onnx.NodeProto] = []
        self.values: list[Value] = []  # those that a step may take
        self.guarded: set[int] = set()  # the calls that may be refused
        self.quantizes = False  # inside loops too
        self._numbers = itertools.count()

    def name(self) -> str:
        return f"v{next(self._numbers)}"

    def one_of(self, *choices: Any) -> Any:
        if not choices:
            raise Misfit
        return choices[self.random.integers(len(choices))]

    def between(self, low: int, high: int) -> int:
        return int(self.random.integers(low, high + 1))

    def pick(self, fits: Callable[[Value], Any] = lambda value: True) -> Value:
        """A recent tensor more often than an old one, which makes chains."""
        found = [value for value in self.values if fits(value)]
        return self.one_of(*found, *found[-2:] * 3)

    def noise(self, shape: Sequence[int], dtype: str) -> np.ndarray:
        """Floats are quarters, whose sums and products are exact."""
        whole = self.random.integers(0 if dtype in ("bool", "uint8") else -8, 9, shape)
        return np.asarray(
            whole % 2 if dtype == "bool" else whole / (4 if "float" in dtype else 1)
        ).astype(dtype)

    def constant(self, values: Any, dtype: str = "int64") -> Value:
        value = Value(self.name(), [np.asarray(values, dtype)] * self.calls, from_sizes=True)
        tensor = numpy_helper.from_array(value.arrays[0])
        self.nodes.append(helper.make_node("Constant", [], [value.name], value=tensor))
        return value

    def add(self, op: str, *inputs: Any, rounds: bool = False, **attributes: Any) -> Value:
        return self.add_many(op, 1, *inputs, rounds=rounds, **attributes)[0]

    def add_many(
        self, op: str, count: int, *inputs: Any, rounds: bool = False, **attributes: Any
    ) -> list[Value]:
        """Operands are values, whole numbers or lists of them, or None for one that is left out.

        The keyword `outer` lists the values that the node's subgraphs read.
        """
        operands = [x if x is None or isinstance(x, Value) else self.constant(x) for x in inputs]
        given = [*dict.fromkeys(filter(None, [*operands, *attributes.pop("outer", ())]))]
        names = [self.name() for _ in range(count)]
        node = helper.make_node(op, [x.name if x else "" for x in operands], names, **attributes)
        results = self.add_nodes([node], given, rounds)
        self.guarded.update(
            i for i in range(self.calls) if _is_guarded(op, [x.arrays[i] for x in operands if x])
        )
        return results

    def add_nodes(
        self, nodes: list[onnx.NodeProto], given: list[Value], rounds: bool = False
    ) -> list[Value]:
        """The results of the last node. `given` are the values that the nodes read."""
        op, names = nodes[-1].op_type, nodes[-1].output
        outputs = [helper.make_empty_tensor_value_info(name) for name in names]
        try:
            alone = session(
                model_of(helper.make_graph(nodes, op, [x.info() for x in given], outputs))
            )
            calls = [
                alone.run(None, {x.name: x.arrays[i] for x in given}) for i in range(self.calls)
            ]
        except Exception as error:
            raise Misfit from error
        for array in itertools.chain(*calls):
            if array.size > LARGEST or array.ndim > 5:
                raise Misfit
            if array.dtype.kind == "f" and not np.all(np.abs(array) <= LARGEST):
                raise Misfit
        self.nodes += nodes
        results = [
            Value(
                name,
                list(arrays),
                from_sizes=op in ("Shape", "Size") or all(x.from_sizes for x in given),
            )
            for name, arrays in zip(names, zip(*calls, strict=True), strict=True)
        ]
        for value in results:
            on_grid = all(
                np.all(array * 64 % 1 == 0) for array in value.arrays if array.dtype.kind == "f"
            )
            value.exact = op in ("Shape", "Size") or (
                on_grid and not rounds and all(x.exact for x in given)
            )
        return results

    def attempt(self, step: Callable[["Draft"], Value]) -> Value | None:
        """The result of a step, or None with the graph as it was."""
        nodes, values = list(self.nodes), list(self.values)
        try:
            self.values.append(result := step(self))
        except Misfit:
            self.nodes, self.values = nodes, values
            return None
        return result
