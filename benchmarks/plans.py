"""Reads the fused program that a TensorRT-RTX plan holds as text. NVIDIA does not document it."""

import re

# These order the streams, and run no kernel.
_ORDERING = ("signal", "wait")


def operations(plan: bytes, start: int = 0) -> list[str]:
    """Each operation's kind and name, such as ``function __myl_AddRelu``, in the first profile."""
    start = plan.find(b"main {", start)
    text = plan[start : plan.find(b"\n}", start)].decode(errors="replace")
    found = re.findall(r'^\s*(\w+)=\{(?: name="?([^\s"]*))?', text, re.MULTILINE)
    if start < 0 or not found:
        raise RuntimeError("the plan has no readable program: this needs TensorRT-RTX 1.7")
    return [f"{kind} {name}" for kind, name in found if kind not in _ORDERING]


def attention(program: list[str]) -> int:
    """How many operations are a whole attention: both products and the softmax between."""
    return sum("mha" in operation.lower() for operation in program)


def attention_by_profile(plan: bytes) -> list[int]:
    """That count for each profile that has any. A plan's other programs are single products."""
    programs = (operations(plan, found.start()) for found in re.finditer(rb"\nmain \{", plan))
    return [count for count in map(attention, programs) if count]
