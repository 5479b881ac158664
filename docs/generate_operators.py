"""Prints docs/reference/operators.md from the table of lowerings: `make docs` writes it."""

import inspect
from collections import defaultdict

from tvm_tensorrt.compiler.lowerings import FAMILIES
from tvm_tensorrt.compiler.lowerings.registry import LOWERINGS, SYNONYMS

HEAD = """\
# Supported operators

<!-- Generated from the lowerings by `make docs`. -->

Look up whether an operator is offloaded, and in which cases. For your own model, run
`tvm-tensorrt explain model.onnx`.

Names are TVM's without their prefixes (`relax.`, `dyn.`, `nn.`, `image.`, `qnn.`), and serve both
generations. An operator that is missing here, or that is past a limit, stays in TVM, and
`explain` gives the reason. You can [add your own](extending.md#a-tvm-operator).

These limits hold for all of them:

- Tensors are `float32`, `float16`, `bfloat16`, `int64`, `int32`, `int8`, `uint8` or `bool`, have at
  most 8 dimensions, and are not empty.
- Convolutions, matrix products, norms and transcendental functions take floats.
- A shape, axis or slice bound is a constant, is computed from shapes, or is
  [the count of a selection](control-flow.md#sizes-that-depend-on-data).
- A convolution's channels and kernel shape are known while compiling.
"""


def page() -> str:
    lines = [HEAD]
    for family in FAMILIES:
        by_note = defaultdict(list)
        for kind, lowering in LOWERINGS.items():
            if lowering.definition.__module__ == family.__name__:
                names = [kind, *(other for other, same in SYNONYMS.items() if same == kind)]
                by_note[inspect.getdoc(lowering.definition) or ""] += names
        title, _, remark = (family.__doc__ or "").partition(".")
        lines += [f"## {title}", "", *([remark.strip(), ""] if remark.strip() else [])]
        lines += ["| Operators | Notes |", "| --- | --- |"]
        for note, names in sorted(by_note.items()):
            listed = ", ".join(f"`{name}`" for name in sorted(names))
            cell = " ".join(note.replace("``", "`").replace("|", "\\|").split())
            lines.append(f"| {listed} | {cell} |")
        lines.append("")
    return "\n".join(lines)


if __name__ == "__main__":
    print(page(), end="")
