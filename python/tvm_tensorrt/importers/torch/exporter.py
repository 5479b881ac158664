"""PyTorch's exporter to ONNX, one stage at a time.

`torch.onnx.export` runs the same stages, but it drops the updates of inputs, cannot be told to
decompose an operator that it translates wrongly, and builds its tables anew for each model.
"""

import contextlib
import functools
import re
import traceback
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any
from unittest import mock

import onnx_ir as ir
import torch
from onnx_ir.passes.common import NameFixPass
from onnxscript import version_converter
from torch.export.graph_signature import ConstantArgument, OutputKind
from torch.fx.experimental import _config
from torch.onnx._internal.exporter import _core, _decomp, _fx_passes, _registration

from ...errors import ModelError
from ..model import gist
from ..onnx.graphs import NOTED_NAME, NOTED_OPERATOR, NOTED_PLACE, set_ends
from .corrections import CORRECTIONS, why_refused

_OPSET = 23  # the first that has Attention
_FRAME = re.compile(r'File "([^"]+)", line (\d+)')
_NOT_THE_USERS = (str(Path(torch.__file__).parent), str(Path(__file__).parents[2]), "<")


def any_size() -> Any:
    """While this context lasts, tracing does not take an open dimension to be above 1."""
    return _config.patch(backed_size_oblivious=True)  # type: ignore[attr-defined]


@functools.cache
def _tables() -> tuple[Any, dict[Any, Any]]:
    """The operators that the exporter translates, and the decompositions of the others."""
    registry = _registration.ONNXRegistry.from_torchlib(_OPSET)
    translated = set(_decomp.get_onnx_implemented_overloads(registry))
    return registry, _decomp.create_onnx_friendly_decomposition_table(translated) | CORRECTIONS


def decompose(program: Any) -> Any:
    """A new program that updates nothing in place, in operators that the exporter translates."""
    for node in nodes_of(program):
        if reason := why_refused(node):
            raise _cannot_import(node, reason, is_decomposed=False)
    try:
        with any_size(), torch.no_grad():
            # The guards are known by now. Run as Python, each `min` in them would add another.
            with _views_as_reshapes(program), mock.patch.object(program, "_guards_code", []):
                functional = program.run_decompositions(dict(_tables()[1]))
            _fx_passes.insert_type_promotion_nodes(functional.graph_module)
            _fx_passes.remove_assertion_nodes(functional.graph_module)
    except Exception as error:
        raise _failure(program, error, is_decomposed=False) from error
    return functional


@contextlib.contextmanager
def _views_as_reshapes(program: Any) -> Iterator[None]:
    """Attention's result comes to have other strides, of which no view can be taken."""
    views = program.graph.find_nodes(op="call_function", target=torch.ops.aten.view.default)

    def retarget(target: Any) -> None:
        for node in views:
            node.target = target
        program.graph_module.recompile()

    retarget(torch.ops.aten.reshape.default)
    try:
        yield
    finally:
        retarget(torch.ops.aten.view.default)


def to_onnx(functional: Any, inputs: Mapping[str, Any], outputs: Mapping[str, Any]) -> ir.Model:
    """`inputs` names the placeholders, and `outputs` the output specs that are wanted."""
    # The exporter drops the updates of inputs, and fails on a result that is a plain number.
    specs, end = functional.graph_signature.output_specs, functional.graph.output_node()
    for spec in specs:
        spec.kind = OutputKind.USER_OUTPUT
    end.args = (tuple(x for x in end.args[0] if isinstance(x, torch.fx.Node)),)
    try:
        model = _core._exported_program_to_onnx_program(functional, registry=_tables()[0]).model
    except Exception as error:
        raise _failure(functional, error, is_decomposed=True) from error
    graph = model.graph
    for body in (graph, *model.functions.values()):
        for node in body:
            if source := node.meta.get("node"):
                node.metadata_props.clear()
                node.metadata_props.update(_notes(source))
    wanted = [spec for spec in specs if not isinstance(spec.arg, ConstantArgument)]
    values = dict(zip(map(id, wanted), graph.outputs, strict=True))
    results = []
    for spec in outputs.values():
        if id(spec) in values:
            like = values[id(spec)]
            node = ir.node("Identity", [like])
        else:
            like = ir.tensor(torch.tensor(spec.arg.value).numpy())
            node = ir.node("Constant", [], {"value": like})
        graph.append(node)
        results.append(node.outputs[0])
        results[-1].dtype, results[-1].shape = like.dtype, like.shape
    set_ends(graph.outputs, results)
    for value, name in zip((*graph.inputs, *results), (*inputs, *outputs), strict=True):
        value.name = name
    model.opset_imports.setdefault("", _OPSET)  # A program may have no operator.
    version_converter.convert_version(model, _OPSET)
    NameFixPass()(model)
    return model


def nodes_of(program: Any) -> Iterable[Any]:
    return (node for graph in program.graph_module.modules() for node in graph.graph.nodes)


def _notes(node: Any, is_decomposed: bool = True) -> dict[str, str]:
    """The node of the user's program that this one stands for, and its line."""
    source = node
    if is_decomposed:
        # A cast that the exporter has added belongs to the node that reads it.
        node = next((x for x in (node, *node.users) if x.meta.get("from_node")), node)
        source = (node.meta.get("from_node") or [node])[-1]
    operator = re.sub(r"<.*function (\w+).*", r"\1", str(source.target))
    return {
        NOTED_OPERATOR: ".".join(operator.split(".")[:2]),  # less its overload
        NOTED_NAME: source.name,
        NOTED_PLACE: _place(node.meta.get("stack_trace") or ""),
    }


def _place(stack: str) -> str:
    frames = [frame for frame in _FRAME.findall(stack) if not frame[0].startswith(_NOT_THE_USERS)]
    return " at {}:{}".format(*frames[-1]) if frames else ""


def line_of(error: BaseException) -> str:
    """Where in the user's model an exception was raised, as " at model.py:12"."""
    return _place("".join(traceback.format_tb(error.__traceback__)))


def _cannot_import(node: Any, reason: str, is_decomposed: bool) -> ModelError:
    operator, name, place = _notes(node, is_decomposed).values()
    return ModelError(f"cannot import {operator} {name!r}{place}: {reason}")


def _failure(program: Any, error: BaseException, is_decomposed: bool) -> ModelError:
    """PyTorch's error, which names the node somewhere in its text, in our words."""
    named = re.search(r"(?:translating node|While executing) %(\w+)", str(error))
    while error.__cause__:
        error = error.__cause__
    reason = f"PyTorch cannot convert it to ONNX: {gist(error)}"
    if type(error).__name__ == "DispatchError":
        kind = " for complex numbers" if "complex" in str(error) else ""
        reason = f"PyTorch has no ONNX form of it{kind}"
    node = next((node for node in nodes_of(program) if named and node.name == named[1]), None)
    return ModelError(reason) if node is None else _cannot_import(node, reason, is_decomposed)
