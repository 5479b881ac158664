"""Reads a Relay function as a program."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import tvm
from tvm import relay

from ...compiler.lowerings.registry import kind_of
from ...ir import sizes
from ...ir.program import Names, Operator, Program, Tree, Value, leaves
from ...operators.blocks import IF, OPERATORS
from ..blocks import label_of, settings
from ..expressions import calls, is_precise, origin_of, source_name
from ..tensors import read_constant
from .attributes import read_attributes
from .blocks import call, children, close, identity, nodes

DIM_NAMES = "tensorrt.dim_names"  # load_model's names for the inputs' unknown dimensions


@dataclass
class Source:
    """An operator's expression, the parts of it that are its inputs, and what it stands for."""

    expr: Any
    parts: list[Any]
    arguments: list[Tree]
    result: Tree


def is_region(function: Any) -> bool:
    attrs = function.attrs
    return bool(attrs) and "Compiler" in attrs and str(attrs["Compiler"]) == "tensorrt"


def describe(name: str, type_: Any) -> Value:
    if not isinstance(type_, tvm.ir.TensorType):
        return Value(str(name), None, None)
    shape = tuple(n.value if isinstance(n, tvm.tir.IntImm) else None for n in type_.shape)
    return Value(str(name), str(type_.dtype), shape)


def _children(expr: Any) -> list[Any]:
    """What is evaluated whenever ``expr`` is."""
    if isinstance(expr, relay.If):
        both = {identity(node) for node, _ in _post_order(expr.false_branch)}
        shared = [node for node, _ in _post_order(expr.true_branch) if identity(node) in both]
        return [expr.cond, *shared]
    found = children(expr)
    is_first = isinstance(expr, relay.TupleGetItem) and expr.index == 0
    return [found[0].args[0]] if is_first and calls(found[0], "nn.dropout") else found


def _post_order(root: Any) -> Iterator[tuple[Any, list[Any]]]:
    seen: set[int] = set()
    stack: list[tuple[Any, list[Any] | None]] = [(root, None)]
    while stack:
        expr, children = stack.pop()
        if children is not None:
            yield expr, children
        elif identity(expr) not in seen:
            seen.add(identity(expr))
            children = _children(expr)
            stack.append((expr, children))
            stack.extend((child, None) for child in reversed(children))


class Reader:
    """``program`` is the function's; ``parameters`` and ``result`` keep its tuples."""

    def __init__(
        self, params: list[Any], body: Any, mod: Any = None, names: Names | None = None
    ) -> None:
        self._mod = mod
        self._names = names or Names()
        self._closed: dict[int, Any] = {}  # each branch as a call that holds its sides as blocks
        self._trees: dict[int, Tree] = {}
        self._operators: list[Operator] = []
        self.parameters = [self._declare(str(var.name_hint), var.checked_type) for var in params]
        self._trees.update(zip(map(identity, params), self.parameters, strict=True))
        self._nodes = {identity(expr): (expr, children) for expr, children in _post_order(body)}
        self._read_all()
        self.result = self._trees[identity(body)]
        inputs = list(leaves(tuple(self.parameters)))
        self.program = Program(inputs, self._operators, list(leaves(self.result)))

    def name_sizes(self, function: Any) -> None:
        attrs = function.attrs
        names = json.loads(str(attrs[DIM_NAMES])) if attrs and DIM_NAMES in attrs else []
        if [len(one) for one in names] == [len(v.shape or ()) for v in self.program.inputs]:
            for value, own in zip(self.program.inputs, names, strict=True):
                value.shape = tuple(
                    sizes.symbol(name) if name and size is None else size
                    for size, name in zip(value.shape or (), own, strict=True)
                )

    def _declare(self, hint: str, type_: Any) -> Tree:
        if isinstance(type_, tvm.ir.TupleType):
            return tuple(self._declare(f"{hint}.{i}", one) for i, one in enumerate(type_.fields))
        return describe(self._names.fresh(hint), type_)

    def _read_all(self) -> None:
        # A closed expression, such as a branch, may use nodes that come later in the post-order.
        stack = list(reversed(self._nodes))
        parts: dict[int, list[Any]] = {}
        while stack:
            key = stack[-1]
            if key in self._trees:
                stack.pop()
            elif key in parts:
                self._trees[key] = self._read(self._nodes[key][0], parts.pop(key))
            else:
                parts[key] = self._parts(*self._nodes[key])
                stack.extend(identity(part) for part in reversed(parts[key]))

    def _is_outer(self, expr: Any) -> bool:
        return identity(expr) in self._nodes or identity(expr) in self._trees

    def _parts(self, expr: Any, children: list[Any]) -> list[Any]:
        if isinstance(expr, relay.Call):
            if isinstance(expr.op, tvm.ir.Op | relay.GlobalVar):
                return children
        elif isinstance(expr, relay.Tuple | relay.TupleGetItem | relay.Constant | relay.GlobalVar):
            return children
        if isinstance(expr, relay.If):
            sides = [expr.true_branch, expr.false_branch]
            if closed := close([], sides, self._is_outer):
                parts = [expr.cond, *closed[1]]
                self._closed[identity(expr)] = call(
                    IF, parts, closed[0], expr.checked_type, {}, expr.span
                )
                return parts
        return [x for x in nodes(expr) if identity(x) in self._nodes and not x.same_as(expr)]

    def _read(self, expr: Any, parts: list[Any]) -> Tree:
        arguments = [self._trees[identity(part)] for part in parts]
        if isinstance(expr, relay.Tuple):
            return tuple(arguments)
        if isinstance(expr, relay.TupleGetItem):
            whole = arguments[0]
            unwrapped = not parts[0].same_as(expr.tuple_value)
            return whole if unwrapped or isinstance(whole, Value) else whole[expr.index]
        if isinstance(expr, relay.Constant):
            return read_constant(expr)
        type_ = expr.checked_type
        if identity(expr) in self._closed:
            expr, arguments = self._closed[identity(expr)], [tuple(arguments)]
            parts = list(expr.args)
        callee = expr.op if isinstance(expr, relay.Call) else None
        region, refusal = None, ""
        if isinstance(callee, tvm.ir.Op):
            label = label_of(str(callee.name), expr.attrs)
        elif isinstance(callee, relay.GlobalVar):
            label, refusal = f"@{callee.name_hint}", "it calls another function"
            if self._mod is not None and is_region(self._mod[callee]):
                region = str(callee.name_hint)
        else:
            label, refusal = type(expr).__name__.lower(), "it is control flow or a local function"
        origin = origin_of(expr)
        hint = origin.name if origin else (callee and source_name(expr)) or kind_of(label)
        result = self._declare(hint, type_)
        outputs = list(leaves(result))
        operator = Operator(
            outputs[0].name if isinstance(result, Value) else self._names.fresh(hint),
            label, kind_of(label), list(leaves(tuple(arguments))), outputs,
            source=Source(expr, parts, arguments, result), refusal=refusal, region=region,
            origin=origin, precise=is_precise(expr),
        )  # fmt: skip
        if calls(expr, *OPERATORS):
            operator.attrs = settings(expr.attrs)
            operator.blocks = [
                Reader(list(f.params), f.body, names=self._names).program
                for f in expr.attrs["blocks"]
            ]
        elif not refusal:
            read_attributes(operator, expr.attrs)
        self._operators.append(operator)
        return result
