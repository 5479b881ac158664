"""Reads the fused program that a TensorRT-RTX plan holds as text. NVIDIA does not document it."""

import math
import re

# These order the streams, and run no kernel.
_ORDERING = ("signal", "wait")
_NO_KERNEL = (*_ORDERING, "cjmp", "jmp")
_BITS = {"bool": 8, "half": 16, "float": 32}


def operations(plan: bytes, start: int = 0) -> list[str]:
    """Each operation's kind and name, such as ``function __myl_AddRelu``, in the first profile."""
    start = plan.find(b"main {", start)
    text = plan[start : plan.find(b"\n}", start)].decode(errors="replace")
    found = re.findall(r'^\s*(\w+)=\{(?: name="?([^\s"]*))?', text, re.MULTILINE)
    if start < 0 or not found:
        raise RuntimeError("the plan has no readable program: this needs TensorRT-RTX 1.7")
    return [f"{kind} {name}" for kind, name in found if kind not in _ORDERING]


def kernels_and_bytes(plan: bytes) -> tuple[int, int]:
    """Each kernel moves all of each of its tensors once, whatever a cache or a gather spares."""
    start = plan.index(b"\nmain {")
    tensors = plan[plan.rindex(b"descriptors {", 0, start) : start].decode(errors="replace")
    program = plan[start : plan.index(b"\n}", start)].decode(errors="replace")
    sizes = {}
    pattern = r'dims=\{([\d ]*)\}.* name="([^"]*)".* strides=\{([\d -]*)\}.* type=(\D+(\d*))'
    for line in tensors.splitlines():
        if (found := re.search(pattern, line.rstrip(" }"))) and "is_scratchspace=1" not in line:
            dims, name, strides, kind, bits = found.groups()
            pairs = zip(dims.split(), strides.split(), strict=True)
            count = math.prod(int(size) for size, stride in pairs if int(stride))
            sizes[name] = count * int(bits or _BITS[kind]) // 8
    operations = re.findall(r"^\s*(\w+)=\{(.*stream=.*)$", program, re.MULTILINE)
    used = [{*re.findall('"([^"]*)"', text)} for kind, text in operations if kind not in _NO_KERNEL]
    return len(used), sum(sizes.get(name, 0) for names in used for name in names)


def attention(program: list[str]) -> int:
    """How many operations are a whole attention: both products and the softmax between."""
    return sum("mha" in operation.lower() for operation in program)


def attention_by_profile(plan: bytes) -> list[int]:
    """That count for each profile that has any. A plan's other programs are single products."""
    programs = (operations(plan, found.start()) for found in re.finditer(rb"\nmain \{", plan))
    return [count for count in map(attention, programs) if count]
