"""Writes the C++ that follows from the schemas of layers and options: generate.py FOLDER."""

import json
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

# The package itself cannot be imported until the runtime is built.
sys.path.append(str(Path(__file__).resolve().parents[1] / "python" / "tvm_tensorrt" / "ir"))

from layer_schema import DTYPES, KINDS, NETWORK_KINDS, SINCE, Kind
from option_schema import DEFAULTS, OPTIONS, Scope


def cxx_name(method: str) -> str:
    """A method is written "cxxName", or "cxxName/python_name"."""
    return method.partition("/")[0]


def camel(name: str) -> str:
    return "".join(word.capitalize() for word in name.split("_"))


def braces(*items: object) -> str:
    return "{" + ", ".join(map(str, items)) + "}"


def literals(*values: object) -> Iterable[str]:
    return map(json.dumps, values)


def if_present(name: str, lines: Iterable[str]) -> Iterable[str]:
    """The lines, for the headers that have this layer kind or dtype."""
    if name not in SINCE:
        return lines
    version = "NV_TENSORRT_MAJOR * 100 + NV_TENSORRT_MINOR"
    major, minor = SINCE[name]
    return [f"#if defined(TRT_MAJOR_RTX) || {version} >= {major * 100 + minor}", *lines, "#endif"]


def dtypes() -> Iterator[str]:
    yield f"enum class DType {braces(*(f'k{camel(name)}' for name in DTYPES))};"
    yield "inline constexpr DTypeInfo kDTypes[] = {"
    for name, dtype in DTYPES.items():
        yield f"  {braces(*literals(name), braces(dtype.dlpack, dtype.bits, 1))},"
    yield "};"


def options() -> Iterator[str]:
    members, visits = [], []
    for name, option in OPTIONS.items():
        if option.scope < Scope.RUNTIME:
            continue
        key, kind, default = option.key or name, option.type, DEFAULTS[name]
        member = "exported" if key == "export" else key  # a keyword of C++
        value = "{}" if default in (None, []) else json.dumps(default)
        members.append(f"  {kind.cxx} {member} = {value};")
        info = braces(
            f"Scope::k{camel(option.scope.name)}",
            *literals(key, option.always_stored, option.variable, kind.expected, kind.most),
            braces(*literals(*kind.choices)),
        )
        visits.append(f"  visit(OptionInfo{info}, &Options::{member});")
    yield from ("struct Options {", *members, "};")
    yield from ("template <typename Visit>", "void ForEachOption(Visit&& visit) {", *visits, "}")


def layer_kinds() -> Iterator[str]:
    for name, kind in KINDS.items():
        attributes = [
            braces(*literals(key), f"AttrType::k{camel(a.type)}", *literals(a.optional, a.slot))
            for key, a in kind.attributes.items()
        ]
        traits = " | ".join(f"k{camel(trait)}" for trait in kind.traits) or 0
        counts = kind.min_inputs, kind.max_inputs or "kMaxArguments", kind.outputs, kind.blocks
        yield braces(*literals(name), braces(*counts, traits, braces(*attributes))) + ","


def tensorrt_enums() -> Iterator[str]:
    tables = {"DataType": {name: dtype.tensorrt for name, dtype in DTYPES.items()}}
    first_users: dict[str, str] = {}
    for name, kind in KINDS.items():
        for attribute in kind.attributes.values():
            first_users.setdefault(attribute.enum, name)
            for value in attribute.values:
                tables.setdefault(attribute.enum, {})[value] = value.upper()
    for enum, members in tables.items():
        lines = [f"constexpr Named<trt::{enum}> k{enum}s[] = {{"]
        for ours, theirs in members.items():
            lines += if_present(ours, [f'  {{"{ours}", trt::{enum}::k{theirs}}},'])
        yield from if_present(first_users.get(enum, ""), [*lines, "};"])


def argument(kind: Kind, name: str | int) -> str:
    if isinstance(name, int):
        return f"In(r, {name})"
    if name == "inputs":
        return "r.inputs.data(), static_cast<int32_t>(r.inputs.size())"
    if name == "dtype":
        return "Type(r)"
    attribute, field = kind.attributes[name], f'r.attrs["{name}"]'
    if attribute.enum:
        return f"Lookup(k{attribute.enum}s, {field})"
    if attribute.type == "text":
        return f"{field}.String().c_str()"
    return f"As{camel(attribute.type)}({field})"


def tensorrt_call(name: str, kind: Kind) -> Iterator[str]:
    call = f"Add{camel(name)}(r)"
    if kind.add:
        method, *names = kind.add
        arguments = ", ".join(argument(kind, each) for each in names)
        call = f"r.network.{cxx_name(str(method))}({arguments})"
    yield f'if (kind == "{name}") {{'
    yield f"  auto* layer = Added({call});"
    for key, attribute in kind.attributes.items():
        if attribute.setter:
            setter = f"layer->{cxx_name(attribute.setter)}({argument(kind, key)});"
            may_lack = attribute.optional or attribute.slot
            yield f'  if (r.attrs.Find("{key}")) {setter}' if may_lack else f"  {setter}"
    is_whole = "inputs" in kind.add or name == "attention"
    connected = "layer" if is_whole else f"Connect(r, layer, {kind.min_inputs})"
    yield from (f"  return {connected};", "}")


def tensorrt_calls() -> Iterator[str]:
    for name, kind in NETWORK_KINDS.items():
        if not kind.blocks:
            yield from if_present(name, tensorrt_call(name, kind))


def tensorrt_since() -> Iterator[str]:
    for name, version in SINCE.items():
        yield braces(*literals(name), *version) + ","


if __name__ == "__main__":
    folder = Path(sys.argv[1]) / "generated"
    folder.mkdir(parents=True, exist_ok=True)
    for write in (dtypes, options, layer_kinds, tensorrt_enums, tensorrt_calls, tensorrt_since):
        path = folder / f"{write.__name__}.inc"
        text = "\n".join(["// Written by cmake/generate.py.", *write(), ""])
        if not path.exists() or path.read_text() != text:  # or all that includes it is rebuilt
            path.write_text(text)
