"""Partitions and builds a module, leaving in TVM the operators that TensorRT cannot build."""

import bisect
import dataclasses
import re
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from .. import runtime
from ..compiler import partitioning
from ..compiler.analysis import Analysis
from ..compiler.calibration.data import Progress
from ..compiler.emit import region_graph
from ..compiler.options import Options
from ..compiler.region_spec import RegionSpec
from ..compiler.report import Report
from ..errors import Unsupported
from ..hosts import api, installed_host
from ..hosts.region_module import noting_products
from ..ir.program import Operator, Program, Value

UNBUILDABLE = "TensorRT cannot build it"

# How both drivers word a failure that lies in the network.
_FAILURE = re.compile(
    r"TensorRT region '(?P<region>[^']+)': .*?TensorRT (?:cannot build|refuses) "
    r"(?:layer (?P<layer>.+?) \(\w+\)|the engine): (?P<cause>.+)"
)
_LACK_OF_MEMORY = re.compile(r"out ?of ?(host )?memory|bad_alloc|workspace", re.IGNORECASE)


def build_offloaded(
    module: Any, target: Any, options: Mapping[str, Any], progress: Progress
) -> tuple[Any, Report]:
    """TVM's executable and the report. Where every engine builds, each is built once."""
    refused: dict[tuple[str, str], Unsupported] = {}
    names: dict[tuple[str, str], str] = {}
    while True:
        with progress("Partitioning"), partitioning.refusing(lambda op: refused.get(_key(op))):
            partitioned = api.partition_for_tensorrt(module, **options)
            report = api.outline(partitioned)
        try:
            with progress("Building engines and compiling"), noting_products() as products:
                built = api.build(partitioned, target)
            break
        except Exception as error:
            if not (failure := _failure(error, bool(options.get("shape_ranges")))):
                raise
            with progress("Looking for the operators that TensorRT cannot build"):
                causes = _culprits(partitioned, failure)
            if not {*map(_key, causes)} - refused.keys():
                raise
            for op, cause in causes.items():
                refused[_key(op)] = Unsupported(f"{UNBUILDABLE}: {cause}")
                names[_key(op)] = f"{op.label} ({(op.origin or op).name})"
    for symbol in sorted(products):
        report.add(symbol, *products[symbol])
    if refused:
        key, why = next(iter(refused.items()))
        more = f", like {len(refused) - 1} more in the report" if len(refused) > 1 else ""
        warnings.warn(f"{names[key]} stays in TVM{more}: {why.reason}", stacklevel=3)
    return built, report


def _key(operator: Operator) -> tuple[str, str]:
    return operator.label, installed_host().operator_key(operator)


def _failure(error: Exception, has_ranges: bool) -> re.Match | None:
    """TensorRT's account of a failed build, unless it blames memory or the user's ranges."""
    found = _FAILURE.search(str(error))
    if not found or _LACK_OF_MEMORY.search(found["cause"]):
        return None
    return None if has_ranges and "profile" in found["cause"] else found


def _culprits(partitioned: Any, failure: re.Match) -> dict[Operator, str]:
    """The operators at fault, each with TensorRT's cause. None if no operator is at fault."""
    host = installed_host()
    functions = host.regions(host.infer_types(partitioned))
    regions = {
        symbol: _Region(host.region_program(function), RegionSpec.of(function))
        for symbol, function in functions.items()
    }
    region = regions[failure["region"]]
    if not _builds_anything(region.settings.options):
        return {}
    first = region.operator_of(failure["layer"]) or region.first_failing()
    if first is None:
        return {}
    culprits = {first: failure["cause"].strip()}
    # A model repeats its operators, and finding them one whole build at a time would take long.
    if region.fails_alone(first):
        for other in regions.values():
            for operator in other.program.operators:
                is_alike = operator.kind == first.kind and operator is not first
                if is_alike and (cause := other.fails_alone(operator)):
                    culprits[operator] = cause
    return culprits


def _build(program: Program, settings: RegionSpec) -> None:
    runtime.create_module(region_graph("trial", program, settings))["build"]()


def _builds_anything(options: Options) -> bool:
    """Where even one ReLU fails, the options or the installation are at fault."""
    x, y = (Value(name, "float32", (2,)) for name in "xy")
    try:
        _build(Program([x], [Operator("y", "relu", "relu", [x], [y])], [y]), RegionSpec(options))
    except Exception:
        return False
    return True


class _Region:
    """Builds parts of one region, to see which of them fail."""

    def __init__(self, program: Program, settings: RegionSpec) -> None:
        self.program, self.settings = program, dataclasses.replace(settings, recipes=None)
        self.tensors = Analysis(program).tensors

    def operator_of(self, layer: str | None) -> Operator | None:
        """A layer is called kind:name, with a number if it is not its operator's first."""
        names = {layer, re.sub(r"_\d+$", "", layer or "")}
        matches = [op for op in self.program.operators if f"{op.kind}:{op.name}" in names]
        return matches[0] if len(matches) == 1 else None

    def first_failing(self) -> Operator | None:
        """The last operator of the shortest prefix that fails."""
        operators = self.program.operators

        def fails(last: int) -> bool:
            return bool(self._cause(self.program.inputs, operators[: last + 1], self.settings))

        index = bisect.bisect_left(range(len(operators)), True, key=fails)
        return operators[index] if index < len(operators) else None

    def fails_alone(self, operator: Operator) -> str:
        """TensorRT's cause, or "" if the operator builds by itself."""
        arguments = {}
        for value in operator.inputs:
            x = self.tensors[value]
            arguments[value] = dataclasses.replace(value, shape=x.shape, data=x.data)
        inputs = [value for value in arguments.values() if value.data is None]
        alone = dataclasses.replace(operator, inputs=[arguments[v] for v in operator.inputs])
        return self._cause(inputs, [alone], RegionSpec(self.settings.options))

    def _cause(
        self, inputs: list[Value], operators: Sequence[Operator], settings: RegionSpec
    ) -> str:
        inner = {value for op in operators for value in op.inputs} - {*self.program.outputs}
        made = (value for op in operators for value in op.outputs)
        outputs = [v for v in made if v not in inner and self.tensors[v].data is None]
        try:
            _build(Program(inputs, list(operators), outputs), settings)
        except Exception as error:  # A part may be no valid region, which tells nothing.
            if failure := _failure(error, bool(settings.profile)):
                return failure["cause"].strip()
        return ""
