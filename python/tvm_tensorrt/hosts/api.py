"""The entry points that take a module of either TVM generation."""

import contextlib
import dataclasses
import gc
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from .. import runtime
from ..compiler import keeping
from ..compiler.analysis import Analysis
from ..compiler.calibration.data import Progress
from ..compiler.calibration.report import CalibrationReport
from ..compiler.emit import region_graph
from ..compiler.full_offload import require_one_engine
from ..compiler.options import check_calibration, parse, parse_given
from ..compiler.partitioning import unfit
from ..compiler.precision import products_of
from ..compiler.region_spec import ATTRIBUTE, RegionSpec
from ..compiler.report import Report, Reporter
from ..compiler.report_nodes import by_node
from ..errors import Error, OptionError
from ..ir.graph import Graph
from ..ir.option_schema import QUANTIZED
from ..ir.program import Operator, nested
from ..messages import gist
from . import detection, installed_host
from .calibrating import calibrated
from .pass_config import configured_options
from .target import current_target, target_options

_BY_NAME = ("keep_in_tvm", "keep_in_fp32")


@contextlib.contextmanager
def _without_collection() -> Iterator[None]:
    """Python's cycle collector would walk a growing graph again and again, and free nothing."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


def as_module(mod: Any) -> Any:
    installed_host()
    import tvm

    if isinstance(mod, tvm.ir.BaseFunc):
        return tvm.IRModule({"main": mod})
    if not isinstance(mod, tvm.IRModule):
        raise TypeError(f"expected a tvm.IRModule, and got a {type(mod).__name__}")
    if detection.generation() == "relay":
        kinds = {type(function).__module__ for function in mod.functions.values()}
        if "tvm.relax.expr" in kinds:
            raise Error("Relax modules need apache-tvm 0.27: install the extra `relax`")
    return mod


def partition_for_tensorrt(
    mod: Any,
    params: Mapping[str, Any] | None = None,
    target: Any = None,
    *,
    calibration: Any = None,
    progress: Progress = contextlib.nullcontext,
    **options: Any,
) -> Any:
    """Return a copy of a Relay or Relax module in which supported operators form regions.

    ``params`` are bound to main's inputs by name. Options come as keywords or in a ``tensorrt``
    target, and travel inside the result; docs/reference/python.md lists them. ``calibration``
    holds the samples for a lower ``precision``, and ``progress`` is told of each step.
    """
    mod = as_module(mod)
    if params is not None and not isinstance(params, Mapping):
        raise TypeError(f"params must map input names to arrays, and is a {type(params).__name__}")
    targeted = target_options(current_target() if target is None else target)
    parsed = parse(**{**configured_options(), **targeted, **options})
    check_calibration(parsed, calibration is not None)
    with _without_collection():
        partitioned = installed_host().partition(mod, params, parsed)
        for option in _BY_NAME:
            if names := getattr(parsed, option):
                _check_names(option, names, mod, _operators(partitioned))
        if parsed.require_full_offload:
            require_one_engine(_report_operators(installed_host().infer_types(partitioned)))
    if parsed.precision in QUANTIZED or calibration is not None:
        try:
            return calibrated(partitioned, calibration, parsed, progress)
        except Error as error:
            if not getattr(calibration, "is_example", False):
                raise
            message = f"the example inputs cannot show which layers overflow fp16: {gist(error)}"
            warnings.warn(message, stacklevel=2)
    return partitioned


def _check_names(option: str, names: list[str], mod: Any, operators: list[Operator]) -> None:
    # Partitioning drops some operators, and brings others out of TIR or of local functions.
    if missing := keeping.unmatched(names, operators):
        keeping.require_matches(option, missing, operators + _operators(mod))
    for name in names if option == "keep_in_fp32" else ():
        named = (op for op in operators if keeping.is_named(op, name))
        types = {str(x.dtype) for op in named for x in (*op.inputs, *op.outputs)}
        if "float32" not in types and (own := types & {"float16", "bfloat16"}):
            raise OptionError(
                f"keep_in_fp32 names {name!r}, which the model itself has in {min(own)}: "
                "compile the model's fp32 form with a lower precision"
            )


def _operators(mod: Any) -> list[Operator]:
    host = installed_host()
    mod = host.infer_types(mod)
    programs = [p for f in host.host_functions(mod).values() for p in host.host_programs(mod, f)]
    programs += map(host.region_program, host.regions(mod).values())
    return [op for program in programs for op in nested(program.operators) if not op.region]


def options_for_part(part: Any, options: Mapping[str, Any]) -> dict[str, Any]:
    """A whole model's options for a module of some of its operators."""
    whole = ("require_full_offload", "calibration", "max_error")
    own = {name: value for name, value in options.items() if name not in whole}
    for option, names in parse_given({name: own.get(name) for name in _BY_NAME}).items():
        absent = keeping.unmatched(names, _operators(part))
        own[option] = [name for name in names if name not in absent]
    return own


def explain(
    mod: Any, params: Mapping[str, Any] | None = None, target: Any = None, **options: Any
) -> Report:
    """Report a module's regions, and each operator left in TVM with its reason.

    The operators of a module from an ONNX or TensorFlow file are that file's nodes. A module that
    is not yet partitioned is partitioned first, with these arguments.
    """
    reporter = report_calls(mod, params, target, **options)
    return by_node(reporter.report, reporter.origins)


def outline(partitioned: Any) -> Report:
    """The report without its products, for which every layer graph and weight would be made."""
    reporter = _report_operators(installed_host().infer_types(partitioned))
    return by_node(reporter.report, reporter.origins)


def report_calls(
    mod: Any, params: Mapping[str, Any] | None = None, target: Any = None, **options: Any
) -> Reporter:
    mod, host = as_module(mod), installed_host()
    functions = [*host.host_functions(mod).values(), *host.regions(mod).values()]
    partitioned = any(f.attrs and ATTRIBUTE in f.attrs for f in functions)
    if params or target is not None or options or not partitioned:
        mod = partition_for_tensorrt(mod, params, target, **options)
    else:
        mod = host.infer_types(mod)
    reporter = _report_operators(mod)
    for symbol, function in sorted(host.regions(mod).items()):
        with contextlib.suppress(Error):  # building the region will say what is wrong with it
            graph = _graph(symbol, function)
            reporter.report.add(symbol, products_of(graph), graph.work)
    return reporter


def _report_operators(mod: Any) -> Reporter:
    host = installed_host()
    reporter = Reporter({s: host.region_program(f) for s, f in sorted(host.regions(mod).items())})
    for _, function in sorted(host.host_functions(mod).items()):
        reporter.add_function(host.host_programs(mod, function), RegionSpec.of(function).options)
    found = filter(None, map(CalibrationReport.of, host.host_functions(mod).values()))
    reporter.report = dataclasses.replace(reporter.report, calibration=next(found, None))
    return reporter


def prune_tensorrt_subgraphs(mod: Any, **options: Any) -> Any:
    """Return a copy in which regions that cannot or should not be engines are TVM's again.

    ``remove_no_mac_subgraphs`` and ``min_region_size`` are taken from keywords, else from the
    current ``tensorrt`` target, else from the options that the module was partitioned with.
    """
    mod = installed_host().infer_types(as_module(mod))
    given = parse_given({**configured_options(), **target_options(current_target()), **options})
    unwanted = []
    for symbol, function in installed_host().regions(mod).items():
        program = installed_host().region_program(function)
        rules = parse(**{**RegionSpec.of(function).options.changed(), **given})
        if unfit(program.operators, rules) or Analysis(program).refusals:
            unwanted.append(symbol)
    return installed_host().inline(mod, unwanted)


@_without_collection()
def region_graphs(mod: Any) -> dict[str, Graph]:
    """The layer graph of each region of a partitioned module."""
    regions = installed_host().regions(installed_host().infer_types(as_module(mod)))
    return {symbol: _graph(symbol, function) for symbol, function in sorted(regions.items())}


def _graph(symbol: str, function: Any) -> Graph:
    return region_graph(symbol, installed_host().region_program(function), RegionSpec.of(function))


def build_engines(mod: Any) -> dict[str, bytes]:
    """Build a plain TensorRT plan for each region of a partitioned module, by symbol."""
    return plans_of(map(runtime.create_module, region_graphs(mod).values()))


def plans_of(modules: Iterable[Any]) -> dict[str, bytes]:
    """The plan of each region's runtime module, which builds one only if it has none."""
    plans = {}
    for module in modules:
        stats = runtime.stats(module)
        symbol = stats["name"]
        if not stats["plan_bytes"]:
            module["build"]()
        if (plan := runtime.plan_of(module)) is None:
            raise Error(
                f"region {symbol} cannot be built here: that needs TensorRT-RTX (the extra `rtx`) "
                "or TensorRT with a GPU, and shape_ranges if no usual size fits the model"
            )
        plans[symbol] = plan
    return plans


def build(mod: Any, target: Any = "llvm") -> Any:
    """Compile with TVM's usual steps: for Relay's VM only where the graph executor cannot serve."""
    return installed_host().build(as_module(mod), target)


def run(built: Any, inputs: Sequence[np.ndarray], device: Any = None) -> list[np.ndarray]:
    """Call main of what ``build`` returned, and give its outputs in a flat list."""
    return installed_host().executor(built, device).run(inputs)
