"""Keeps our attributes of ordinary functions in one attribute of the partitioned module.

Scripts list regions by ``f.attrs and f.attrs["Compiler"] == "tensorrt"``, which raises for a
function that has other attributes only.
"""

import json
from collections.abc import Mapping
from typing import Any

import tvm

from ...compiler.calibration import report
from ...compiler.region_spec import ATTRIBUTE, OUTPUT_NAMES
from ..blocks import DECLINED
from .reader import DIM_NAMES, is_region

NOTES = "tensorrt.functions"


def put_away(like: Any, functions: Mapping[Any, Any]) -> Any:
    """A module of these functions, in which only regions have attributes of ours."""
    notes: dict[str, dict[str, str]] = {}
    bare = {}
    for name, function in functions.items():
        for key in (ATTRIBUTE, DIM_NAMES, OUTPUT_NAMES, DECLINED, report.ATTRIBUTE):
            if function.attrs and key in function.attrs and not is_region(function):
                notes.setdefault(str(name.name_hint), {})[key] = str(function.attrs[key])
                function = function.without_attr(key)
        bare[name] = function
    mod = tvm.IRModule(bare, like.type_definitions, like.attrs)
    return mod.with_attr(NOTES, json.dumps(notes, sort_keys=True))


def with_notes(mod: Any) -> dict[Any, Any]:
    """A module's functions with their attributes back. One that a function has itself stays."""
    notes = json.loads(str(mod.attrs[NOTES])) if mod.attrs and NOTES in mod.attrs else {}
    functions = {}
    for name, function in mod.functions.items():
        for key, value in notes.get(str(name.name_hint), {}).items():
            if not (function.attrs and key in function.attrs):
                function = function.with_attr(key, value)
        functions[name] = function
    return functions


def annotate(mod: Any, name: str, key: str, text: str) -> Any:
    functions, variable = with_notes(mod), mod.get_global_var(name)
    functions[variable] = functions[variable].with_attr(key, text)
    return tvm.relay.transform.InferType()(put_away(mod, functions))
