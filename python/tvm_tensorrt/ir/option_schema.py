"""Every option of the partitioner, declared once.

An option's keyword, flag, environment variable, place in the layer graph and in the cache key, and
its row in the docs all follow from its field of `Options`. cmake/generate.py runs this file before
the package is built, so it imports only the standard library.
"""

# ruff: noqa: RUF009  (`_option` returns a field)
import dataclasses
import enum
import numbers
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

Range = list[list[int]]  # the smallest, best and largest shape
MAX_PROFILES = 32

# The architectures that either flavour of TensorRT serves, from Turing on.
GPUS = [f"sm_{number}" for number in (75, 80, 86, 87, 89, 90, 100, 101, 103, 110, 120, 121)]
QUANTIZED = ("int8", "fp8", "int4")


class Scope(enum.IntEnum):
    """How far an option travels. Each scope includes those before it."""

    PARTITIONER = 0  # decides what is offloaded
    COMPILER = 1  # may also be given to the code generator
    RUNTIME = 2  # is stored in the layer graph
    PLAN = 3  # changes the plan, so it is in the cache key and in the plan's record
    DRIVER = 4  # is among the network's options, for the builder's configuration


@dataclass(frozen=True)
class Type:
    """The values of an option. The runtime checks `expected`, `most` and `choices` too."""

    parse: Callable[[Any], Any]  # raises ValueError with the end of a sentence
    cxx: str = ""  # for an option that reaches the runtime
    expected: str = ""
    most: int = 2**63 - 1
    choices: tuple[str, ...] = ()


@dataclass(frozen=True)
class Option:
    type: Type
    scope: Scope
    help: str  # Markdown
    key: str = ""  # in the layer graph and in C++, where that is not the keyword
    always_stored: bool = False  # even at its default, as version 1 of the graph has it
    flag: str = ""  # with the name of its value, if it takes one: "--workspace SIZE"
    variable: str = ""  # overrides the stored value, unless it is empty or 0


def _switch(value: Any) -> bool:
    text = str(value).lower()
    if text not in ("true", "false", "1", "0"):
        raise ValueError("must be True or False")
    return text in ("true", "1")


def _whole(expected: str, most: int = Type.most, least: int = 0) -> Type:
    def parse(value: Any) -> int:
        whole = isinstance(value, numbers.Integral) and not isinstance(value, bool)
        whole = whole or (isinstance(value, str) and value.isdecimal())
        if whole and least <= int(value) <= most:
            return int(value)
        raise ValueError(f"must be {expected}")

    return Type(parse, "std::optional<int64_t>", expected, most)


def _one_of(*choices: str) -> Type:
    expected = f"{', '.join(map(repr, choices[:-1]))} or {choices[-1]!r}"

    def parse(value: Any) -> str:
        if value not in choices:
            raise ValueError(f"must be {expected}")
        return value

    return Type(parse, "std::string", expected, choices=choices)


def _version(value: Any) -> list[int] | None:
    parts = re.split(r"[.,]", value) if isinstance(value, str) else list(value)
    if len(parts) not in (0, 3):
        raise ValueError("must be three numbers, such as (10, 16, 0)")
    return [COUNT.parse(part) for part in parts] or None


def _no_calibration(value: Any) -> bool:
    if _switch(value):
        raise ValueError('has no effect: give precision="int8" and calibration, or a Q/DQ model')
    return False


def _positive(value: Any) -> float:
    try:
        if not isinstance(value, bool) and 0 < float(value) < float("inf"):
            return float(value)
    except ValueError:
        pass
    raise ValueError("must be a number above 0, such as 0.02")


def _names(value: Any) -> list[str]:
    names = value.split(",") if isinstance(value, str) else list(value)
    if not all(isinstance(name, str) for name in names):
        raise ValueError('must be operator names, such as ["nn.softmax"]')
    return sorted(names)


def _profiles(value: Any) -> dict[str, Range] | list[dict[str, Range]]:
    if not (isinstance(value, list | tuple) and value and hasattr(value[0], "keys")):
        return _ranges(value)
    profiles = [_ranges(profile) for profile in value]
    if len(profiles) > MAX_PROFILES or (len(profiles) > 1 and not all(profiles)):
        raise ValueError(f"needs at most {MAX_PROFILES} profiles, none of them empty")
    return profiles if len(profiles) > 1 else profiles[0]


def _ranges(value: Any) -> dict[str, Range]:
    ranges = {}
    for name, shapes in dict(value).items():
        three = [[COUNT.parse(size) for size in shape] for shape in shapes]
        if len(three) != 3 or len({len(shape) for shape in three}) != 1:
            raise ValueError(
                f"needs a smallest, a best and a largest shape of one rank for {name!r}"
            )
        if not all(low <= best <= high for low, best, high in zip(*three, strict=True)):
            raise ValueError(f"needs smallest <= best <= largest in each size of {name!r}")
        ranges[str(name)] = three
    return ranges


def _gpus(value: Any) -> list[str]:
    names = re.findall(r"[^,\s]+", value) if isinstance(value, str) else list(value)
    for name in names:
        if name not in GPUS:
            raise ValueError(f"has the unknown GPU {name!r}; choose from {', '.join(GPUS)}")
    return [name for name in GPUS if name in names]


SWITCH = Type(_switch, "bool")
COUNT = _whole("a whole number, not negative")
BYTES = _whole("a number of bytes, not negative")
NAMES = Type(_names)


def _option(default: Any, *arguments: Any, **keywords: Any) -> Any:
    """`default` is a value, or `list` or `dict` for an empty one."""
    make = default if callable(default) else lambda: default
    option = Option(*arguments, **keywords)
    return dataclasses.field(default_factory=make, metadata={"option": option})


@dataclass(frozen=True)
class Options:
    use_implicit_batch: bool = _option(
        True,
        SWITCH,
        Scope.RUNTIME,
        "Treat an unknown leading dimension as a batch. An engine serves any batch from 1 to "
        "the largest seen. This never changes what is offloaded.",
        key="implicit_batch",
        always_stored=True,
        flag="--no-implicit-batch",
    )
    remove_no_mac_subgraphs: bool = _option(
        False,
        SWITCH,
        Scope.PARTITIONER,
        "Leave a region to TVM if it has no convolution, matrix product or reduction.",
        flag="--remove-no-mac-subgraphs",
    )
    max_workspace_size: int | None = _option(
        None,
        BYTES,
        Scope.DRIVER,
        "The most scratch memory for TensorRT, in bytes. The flag also takes 512M or 2G. Unset, "
        "TensorRT chooses.",
        key="workspace",
        always_stored=True,
        flag="--workspace SIZE",
        variable="TVM_TENSORRT_MAX_WORKSPACE_SIZE",
    )
    use_fp16: bool = _option(
        False,
        SWITCH,
        Scope.PLAN,
        "Run an fp32 model in [mixed precision](precision.md). Inputs and outputs keep their "
        "types. Models that are fp16, bf16 or int8 Q/DQ need no option.",
        key="fp16",
        always_stored=True,
        variable="TVM_TENSORRT_USE_FP16",
    )
    use_bf16: bool = _option(
        False,
        SWITCH,
        Scope.PLAN,
        "The same with bf16, which has the range of fp32 and fewer digits than fp16. It needs "
        "Ampere or later.",
        key="bf16",
    )
    use_tf32: bool = _option(
        False,
        SWITCH,
        Scope.DRIVER,
        "Let fp32 products round their operands to TF32's 10-bit mantissa. That is faster on "
        "Ampere and later. TensorRT has it on by default; here it is off, so that fp32 agrees "
        "with TVM.",
        key="tf32",
        always_stored=True,
    )
    precision: str | None = _option(
        None,
        _one_of("fp32", "tf32", "fp16", "bf16", *QUANTIZED),
        Scope.PARTITIONER,
        "`fp32`, `tf32`, `fp16` or `bf16`; or `int8`, `fp8` or `int4` to "
        "[quantize](../guides/precision.md) a float model, with the samples in `calibration=`. "
        "With samples, `fp16` keeps in fp32 the layers that would overflow.",
    )
    calibration_method: str | None = _option(
        None,
        _one_of("mse", "max", "percentile", "entropy"),
        Scope.PARTITIONER,
        "How calibration [picks a range](precision.md#calibration): `mse` (the default for int8), "
        "`max` (for fp8), `percentile` or `entropy`.",
        flag="--calibration-method M",
    )
    max_error: float | None = _option(
        None,
        Type(_positive),
        Scope.PARTITIONER,
        "Keep the most sensitive layers at the next higher precision, until each value of each "
        "output is [within this share](../guides/precision.md#an-error-budget) of its scale.",
        flag="--max-error E",
    )
    use_uint8: bool = _option(
        False,
        Type(_no_calibration),
        Scope.COMPILER,
        "Accepted for old scripts. `True` is an error: use `precision`.",
    )
    tensorrt_version: list[int] | None = _option(
        None, Type(_version), Scope.COMPILER, "Accepted for old scripts."
    )
    keep_in_tvm: list[str] = _option(
        list,
        NAMES,
        Scope.PARTITIONER,
        "Operators not to offload, named as `explain` names them: `nn.softmax`, or for a model's "
        "file `Softmax` or the name of one node. A name that matches nothing is an error.",
        flag="--keep-in-tvm OP,OP",
    )
    keep_in_fp32: list[str] = _option(
        list,
        NAMES,
        Scope.PARTITIONER,
        "Operators that stay fp32 at a lower precision, with the names that `keep_in_tvm` takes.",
        flag="--keep-in-fp32 OP,OP",
    )
    min_region_size: int = _option(
        1,
        COUNT,
        Scope.PARTITIONER,
        "Leave a region of fewer operators than this to TVM.",
        flag="--min-region-size N",
    )
    require_full_offload: bool = _option(
        False,
        SWITCH,
        Scope.PARTITIONER,
        "Fail unless the model is [one engine](../guides/tvm-module.md#require-one-engine), "
        "and list what is left in TVM and why.",
        flag="--require-full-offload",
    )
    shape_ranges: dict[str, Range] | list[dict[str, Range]] = _option(
        dict,
        Type(_profiles),
        Scope.PARTITIONER,
        "`{input: (smallest, best, largest)}`, with a shape for each, for every input of main "
        "that has an [unknown dimension](shapes.md). A list of those gives several "
        "[profiles](shapes.md#several-profiles).",
    )
    export: str = _option(
        "both",
        _one_of("both", "graph", "plan"),
        Scope.RUNTIME,
        "What an exported library holds: the `graph`, the `plan` or `both`.",
        always_stored=True,
    )
    gpus: list[str] = _option(
        list,
        Type(_gpus, "Gpus"),
        Scope.DRIVER,
        "The [architectures](installation.md#which-card) for TensorRT-RTX to build for, such as "
        "`sm_75`. Repeat the flag for several.",
        flag="--gpu SM",
    )
    optimization_level: int | None = _option(
        None,
        _whole("a whole number from 0 to 5", 5),
        Scope.DRIVER,
        "From 0 to 5: TensorRT takes longer to build at a higher one, for a faster engine. Unset, "
        "TensorRT chooses.",
        flag="--optimization-level N",
    )
    weight_streaming: bool = _option(
        False,
        SWITCH,
        Scope.DRIVER,
        "[Stream the weights](runtime.md#a-model-larger-than-the-card) from host memory, for a "
        "model that is larger than the card.",
        flag="--weight-streaming",
    )
    weight_budget: int | None = _option(
        None,
        BYTES,
        Scope.RUNTIME,
        "With `weight_streaming`, the bytes of each engine's weights that stay on the GPU. The "
        "flag also takes 512M or 2G. Unset, TensorRT goes by the free memory.",
        flag="--weight-budget SIZE",
        variable="TVM_TENSORRT_WEIGHT_BUDGET",
    )
    max_contexts: int = _option(
        8,
        _whole("a whole number from 1 to 256", 256, least=1),
        Scope.RUNTIME,
        "The most [calls that overlap](runtime.md#calls-that-overlap) on one engine. Each needs "
        "its own scratch memory.",
        flag="--max-contexts N",
        variable="TVM_TENSORRT_MAX_CONTEXTS",
    )

    def conflict(self) -> str | None:
        """What is wrong with these options together."""
        if self.weight_budget is not None and not self.weight_streaming:
            return "weight_budget needs weight_streaming"
        if self.use_fp16 and self.use_bf16:
            return "use_fp16 contradicts use_bf16"
        return None

    def changed(self) -> dict[str, Any]:
        """The options that differ from their defaults, as they are stored in a module."""
        return {k: v for k, v in dataclasses.asdict(self).items() if v != DEFAULTS[k]}

    def for_runtime(self) -> dict[str, Any]:
        """The options that a layer graph carries."""
        changed = self.changed()
        return {
            option.key or name: getattr(self, name)
            for name, option in OPTIONS.items()
            if option.scope >= Scope.RUNTIME and (option.always_stored or name in changed)
        }


OPTIONS: dict[str, Option] = {f.name: f.metadata["option"] for f in dataclasses.fields(Options)}
DEFAULTS = dataclasses.asdict(Options())
