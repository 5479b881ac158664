"""The table from an operator's name to its lowering."""

import inspect
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from ...errors import BugWarning, Unsupported
from ...ir.program import Operator, short_name
from ...ir.tensor import Tensor, building
from ..layers.tensor import attribute

Function = TypeVar("Function", bound=Callable[..., Any])


@dataclass(frozen=True)
class Lowering:
    function: Callable[..., Any]
    precise: bool
    parameters: Mapping[str, inspect.Parameter]

    @property
    def definition(self) -> Callable[..., Any]:
        """The function as it was written, without any arguments bound to it."""
        return getattr(self.function, "func", self.function)

    @property
    def is_ours(self) -> bool:
        return getattr(self.definition, "__module__", "").startswith("tvm_tensorrt.")

    def __call__(self, /, *inputs: Any, **attrs: Any) -> Any:
        """Passes on the attributes that the function names, less those that an input stands for."""
        kinds = [(name, p.kind.name) for name, p in self.parameters.items()]
        filled = [name for name, kind in kinds if kind == "POSITIONAL_OR_KEYWORD"][: len(inputs)]
        takes_all = any(kind == "VAR_KEYWORD" for _, kind in kinds)
        names = (name for name in attrs if takes_all or name in self.parameters)
        return self.function(*inputs, **{name: attrs[name] for name in names if name not in filled})

    @staticmethod
    def of(function: Callable[..., Any], precise: bool = False) -> "Lowering":
        return Lowering(function, precise, inspect.signature(function).parameters)


LOWERINGS: dict[str, Lowering] = {}


def register_lowering(*operators: str, precise: bool = False) -> Callable[[Function], Function]:
    """Make the decorated function the lowering of these operators, in place of any earlier one.

    The function takes the operator's inputs as ``tvm_tensorrt.layers.Tensor``, then those of its
    attributes that it names. It returns a tensor or a list of them, or raises ``Unsupported``.
    With ``precise``, its layers stay in float32 under ``use_fp16``.
    """
    if not operators or not all(isinstance(name, str) for name in operators):
        raise TypeError('register_lowering takes operator names: @register_lowering("nn.relu")')

    def register(function: Function) -> Function:
        LOWERINGS.update(dict.fromkeys(map(kind_of, operators), Lowering.of(function, precise)))
        return function

    return register


def register_lowerings(table: Mapping[str, Callable[..., Any]], precise: bool = False) -> None:
    for name, function in table.items():
        register_lowering(name, precise=precise)(function)


_ANNOTATIONS = """annotation.cast_hint annotation.checkpoint annotation.stop_fusion on_device
    hint_on_device builtin.stop_lift_params grad.end_checkpoint grad.no_grad
    grad.start_checkpoint"""
# Names that the generations give to the same operator.
SYNONYMS: Mapping[str, str] = {
    **dict.fromkeys(_ANNOTATIONS.split(), "annotation"),
    "astype": "cast",
    "attention_bias": "attention",
    "concat": "concatenate",
    "dynamic_strided_slice": "strided_slice",
    "fast_erf": "erf",
    "fast_exp": "exp",
    "fast_softmax": "softmax",
    "fast_tanh": "tanh",
    "flip": "reverse",
    "leakyrelu": "leaky_relu",
    "ndarray_size": "size",
    "permute_dims": "transpose",
    "tensorrt.dequantize": "dequantize",
    "tensorrt.quantize": "quantize",
}


def kind_of(operator: str) -> str:
    name = short_name(operator)
    if operator.startswith("qnn.") and name != "dequantize":
        return operator  # it takes scales and zero points, which its namesake does not
    return SYNONYMS.get(name, name)


def find(operator: Operator) -> Lowering:
    if operator.refusal:
        raise Unsupported(operator.refusal, operator.remedy)
    if operator.kind not in LOWERINGS:
        raise Unsupported(
            "it has no lowering",
            f'write one with @tvm_tensorrt.register_lowering("{operator.label}")',
        )
    return LOWERINGS[operator.kind]


def apply(
    operator: Operator, inputs: Sequence[Tensor], blocks: Sequence[Callable[..., Any]] = ()
) -> list[Tensor]:
    lowering = find(operator)
    attrs = {"result_dtype": operator.outputs[0].dtype, **operator.attrs}
    attrs |= {"blocks": blocks} if blocks else {}
    if "blocks" not in lowering.parameters:  # what a composite's block captures is for that alone
        inputs = inputs[: attrs.pop("arity", None)]
    try:
        with building(None):
            result = lowering(*inputs, **attrs)
        outputs = list(result) if isinstance(result, list | tuple) else [result]
        if len(outputs) != len(operator.outputs) or not all(isinstance(x, Tensor) for x in outputs):
            raise TypeError(
                f"the lowering of {operator.label} must return {len(operator.outputs)} "
                f"tensor(s), and returned {result!r}"
            )
    except (Unsupported, MemoryError):
        raise
    except Exception as error:
        if not lowering.is_ours:
            raise
        reason = f"its lowering failed with {error!r}, which is a bug in tvm-tensorrt"
        warnings.warn(f"{operator.label} ({operator.name}) stays in TVM: {reason}", BugWarning, 2)
        raise Unsupported(reason, "report this bug") from error
    attribute(outputs, f"{operator.kind}:{operator.name}", lowering.precise or operator.precise)
    return outputs
