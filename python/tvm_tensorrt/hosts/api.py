"""The entry points that take a module of either TVM generation."""

import contextlib
import dataclasses
import gc
import importlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from .. import runtime
from ..compiler.analysis import Analysis
from ..compiler.emit import region_graph
from ..compiler.options import parse, parse_given, target_options
from ..compiler.partitioning import unfit
from ..compiler.region_spec import RegionSpec
from ..errors import Error
from ..ir.graph import Graph
from ..ir.program import Program
from . import detection
from .pass_config import configured_options
from .target import current_target, get_tensorrt_version  # noqa: F401


def generation() -> Any:
    """The package that reads and writes the installed TVM's modules."""
    name = detection.generation()
    if name is None:
        raise Error("TVM is not installed: install tvm-tensorrt with the extra `relax` or `relay`")
    return importlib.import_module(f"{__package__}.{name}")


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
    generation()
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
    mod: Any, params: Mapping[str, Any] | None = None, target: Any = None, **options: Any
) -> Any:
    """Return a copy of a Relay or Relax module in which supported operators form regions.

    ``params`` are bound to main's inputs by name. Options come as keywords or in a ``tensorrt``
    target, and travel inside the result; docs/usage.md lists them.
    """
    mod = as_module(mod)
    if params is not None and not isinstance(params, Mapping):
        raise TypeError(f"params must map input names to arrays, and is a {type(params).__name__}")
    targeted = target_options(current_target() if target is None else target)
    parsed = parse(**{**configured_options(), **targeted, **options})
    with _without_collection():
        return generation().partition(mod, params, parsed)


def prune_tensorrt_subgraphs(mod: Any, **options: Any) -> Any:
    """Return a copy in which regions that cannot or should not be engines are TVM's again.

    ``remove_no_mac_subgraphs`` and ``min_region_size`` are taken from keywords, else from the
    current ``tensorrt`` target, else from the options that the module was partitioned with.
    """
    mod = generation().typed(as_module(mod))
    given = parse_given({**configured_options(), **target_options(current_target()), **options})
    unwanted = []
    for symbol, function in generation().regions(mod).items():
        program = generation().region_program(function)
        rules = parse(**{**RegionSpec.of(function).options.changed(), **given})
        if unfit(program.operators, rules) or Analysis(program).refusals:
            unwanted.append(symbol)
    return generation().inline(mod, unwanted)


@_without_collection()
def region_graphs(mod: Any) -> dict[str, Graph]:
    """The layer graph of each region of a partitioned module."""
    regions = generation().regions(generation().typed(as_module(mod)))
    return {
        symbol: region_graph(symbol, generation().region_program(function), RegionSpec.of(function))
        for symbol, function in sorted(regions.items())
    }


def region_module(symbol: str, program: Program, function: Any, **options: Any) -> Any:
    """A region's runtime module, with its engine built wherever TensorRT can do that here.

    ``options`` are checked ones, which win over those that the region was partitioned with.
    """
    settings = RegionSpec.of(function)
    settings = dataclasses.replace(
        settings, options=dataclasses.replace(settings.options, **options)
    )
    module = runtime.create_module(region_graph(symbol, program, settings))
    module["build"]()
    return module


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
    return generation().build(as_module(mod), target)


def run(built: Any, inputs: Sequence[np.ndarray], device: Any = None) -> list[np.ndarray]:
    """Call main of what ``build`` returned, and give its outputs in a flat list."""
    import tvm

    return generation().run(built, inputs, device or tvm.cpu())
