"""States what a valid operator program and a valid graph of layers are.

`enable` makes every pass of the compiler hand its result here.
"""

import functools
from collections.abc import Callable, Sequence

from tvm_tensorrt.compiler import emit, partitioning, rewrites
from tvm_tensorrt.compiler.analysis import Analysis
from tvm_tensorrt.compiler.layers.tensor import Layer, check_type, walk
from tvm_tensorrt.ir.layer_schema import KINDS
from tvm_tensorrt.ir.program import Program, Value
from tvm_tensorrt.ir.tensor import Tensor

_REWRITES = (
    "share", "rewrite", "choose_layouts", "drop_unread", "skip_softmax", "tie_tables",
    "spell_out_attention",
)  # fmt: skip


def enable() -> None:
    Analysis.__init__ = _before(Analysis.__init__, lambda self, given, *_, **__: program(given))
    partitioning.plan = _after(partitioning.plan, _regions)
    checked = {}
    for name in _REWRITES:
        plain = getattr(rewrites, name)
        checked[plain] = _after(plain, functools.partial(layers, None))
        setattr(rewrites, name, checked[plain])
    rewrites._PASSES = tuple(checked.get(one, one) for one in rewrites._PASSES)
    emit._Writer.__init__ = _before(emit._Writer.__init__, lambda self, ends, _: _finished(ends))


def _before(function: Callable, check: Callable) -> Callable:
    @functools.wraps(function)
    def checked(*arguments, **keywords):
        check(*arguments, **keywords)
        return function(*arguments, **keywords)

    return checked


def _after(function: Callable, check: Callable) -> Callable:
    @functools.wraps(function)
    def checked(*arguments, **keywords):
        result = function(*arguments, **keywords)
        check(result)
        return result

    return checked


def _regions(plan: partitioning.Partition) -> None:
    """What a region uses beside its inputs has been folded."""
    for region in (step for step in plan.steps if isinstance(step, partitioning.Region)):
        made = {value for op in region.operators for value in op.outputs}
        used = {value for op in region.operators for value in op.inputs} - made
        folded = [v for v in used if v.data is None and plan.tensor(v).is_constant]
        program(Program([*region.inputs, *folded], region.operators, region.outputs))


def _finished(ends: list[Tensor]) -> None:
    """Of a region's inputs and outputs, only the outputs come from layers."""
    layers([x for x in ends if not x.layer], [x for x in ends if x.layer])


def program(program_: Program) -> None:
    """Each value is defined once and before its uses, and a block uses no value from outside."""
    defined: set[Value] = set(program_.inputs)

    def use(values: Sequence[Value], place: str) -> None:
        for value in values:
            assert value in defined or value.data is not None, (
                f"{place} uses undefined {value.name}"
            )
            if value.data is not None and value.dtype is not None:
                assert value.data.shape == value.shape, (
                    f"{value.name} has another shape than its data"
                )

    for operator in program_.operators:
        use(operator.inputs, operator.name)
        for block in operator.blocks:
            assert len(block.inputs) <= len(operator.inputs), f"{operator.name} lacks an input"
            assert len(block.outputs) == len(operator.outputs), f"{operator.name} lacks a result"
            program(block)
        assert defined.isdisjoint(operator.outputs), f"{operator.name} defines a value again"
        defined.update(operator.outputs)
    use(program_.outputs, "the result")


def layers(inputs: Sequence[Tensor] | None, outputs: Sequence[Tensor]) -> None:
    """Each layer fits the schema, and depends only on ``inputs``, if given, and on known values."""
    defined = set(inputs or ())
    for layer in walk(outputs):
        for x in filter(None, layer.inputs):
            is_input = inputs is None and x.layer is None
            assert x in defined or x.data is not None or is_input, (
                f"{layer.origin} uses undefined {x}"
            )
        _check_layer(layer)
        for block in layer.blocks:
            layers(block.inputs, block.outputs)
        defined.update(layer.outputs)


def _check_layer(layer: Layer) -> None:
    kind, place = KINDS[layer.kind], f"{layer.origin} ({layer.kind})"
    count = len(layer.inputs)
    assert kind.min_inputs <= count <= (kind.max_inputs or count), f"{place} has {count} inputs"
    assert layer.attrs.keys() <= kind.attributes.keys(), f"{place} has an unknown attribute"
    for name, attribute in kind.attributes.items():
        as_input = attribute.slot and any(layer.inputs[attribute.slot :][:1])
        assert name in layer.attrs or attribute.optional or as_input, f"{place} lacks {name}"
    assert all(x.is_constant for x in layer.weights.values()), f"{place} has a computed weight"
    for x in layer.outputs:
        assert x.layer is layer and x.data is None, f"{place} has an output that is not its own"
        check_type("int8" if layer.kind == "quantize" else x.dtype, x.shape)
