"""Rewrites the docs' tables that follow from the schemas: `make docs` runs it.

A page asks for one with the lines `<!-- table: NAME -->` and `<!-- end of table -->`.
"""

import re
from collections.abc import Iterator
from pathlib import Path

from tvm_tensorrt.ir.layer_schema import KINDS, Attribute
from tvm_tensorrt.ir.option_schema import DEFAULTS, OPTIONS, Scope

PAGES = sorted(Path(__file__).parent.rglob("*.md"))
Rows = Iterator[tuple[str, ...]]


def _code(text: str) -> str:
    return text and f"`{text}`"


def _attribute(name: str, attribute: Attribute) -> str:
    text = f"[`{name}`]" if attribute.optional or attribute.slot else f"`{name}`"
    return f"{text} ({', '.join(attribute.values)})" if attribute.values else text


def layers() -> Rows:
    yield "Kind", "Inputs", "Attributes", "Notes"
    for name, kind in KINDS.items():
        attributes = ", ".join(_attribute(*item) for item in kind.attributes.items())
        yield _code(name), ", ".join(kind.inputs.split()), attributes, kind.note


def options() -> Rows:
    yield "Option", "Default", "Flag and variable", "Meaning"
    for name, option in OPTIONS.items():
        default = "none" if DEFAULTS[name] in (None, [], {}) else f"`{DEFAULTS[name]!r}`"
        others = ", ".join(_code(text) for text in (option.flag, option.variable) if text)
        yield _code(name), default, others, option.help


def graph_options() -> Rows:
    yield "Key", "Option", "Changes the plan", "Is given to the driver"
    for name, option in OPTIONS.items():
        if option.scope >= Scope.RUNTIME:
            reaches = ("yes" if option.scope >= s else "no" for s in (Scope.PLAN, Scope.DRIVER))
            yield _code(option.key or name), _code(name), *reaches


def current(page: str) -> str:
    def table(match: re.Match[str]) -> str:
        head, *rows = {f.__name__: f for f in (layers, options, graph_options)}[match[2]]()
        lines = [f"| {' | '.join(row)} |" for row in (head, ["---"] * len(head), *rows)]
        return "\n".join([match[1], "", *lines, "", match[3]])

    return re.sub(r"(<!-- table: (\w+) -->).*?(<!-- end of table -->)", table, page, flags=re.S)


if __name__ == "__main__":
    for path in PAGES:
        path.write_text(current(path.read_text()))
