"""Calibrates a partitioned module. TVM runs it on the data, with the simulator for its regions."""

import dataclasses
import warnings
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from ..compiler.calibration import calibrating, report
from ..compiler.calibration.data import DataSet, Progress
from ..compiler.emit import region_graph
from ..compiler.options import Options
from ..compiler.region_spec import ATTRIBUTE, RegionSpec, output_names
from ..errors import ModelError
from ..ir.graph import Graph
from ..ir.option_schema import QUANTIZED
from ..messages import gist
from ..runtime import simulation
from . import installed_host
from .region_module import standing_in
from .signature import module_types


def calibrated(mod: Any, data: Any, options: Options, progress: Progress) -> Any:
    """A copy whose regions have recipes, and whose entry has the report."""
    host, entry = installed_host(), _entry(mod)
    mod, graphs, specs = host.infer_types(mod), {}, {}
    for symbol, function in host.regions(mod).items():
        # A region may be from an earlier partitioning, at another precision.
        old = RegionSpec.of(function)
        keys = "precision", "use_fp16", "use_bf16"
        own = dataclasses.replace(old.options, **{key: getattr(options, key) for key in keys})
        specs[symbol] = dataclasses.replace(old, options=own, recipes=None)
        graphs[symbol] = region_graph(symbol, host.region_program(function), specs[symbol])
    if data is None:
        recipes, summary = calibrating.plan_weights(graphs)
    else:
        runnable = _with_main(mod, entry)
        inputs, outputs = module_types(runnable)
        if not isinstance(data, DataSet):
            data = DataSet(data, inputs, progress=progress)
        names = output_names(host.host_functions(mod)[entry], len(outputs)) or [
            f"output {index}" for index in range(len(outputs))
        ]
        run = _runner(runnable, graphs)
        recipes, summary = calibrating.calibrate(graphs, run, data, names, options)
    if options.precision in QUANTIZED and not any(layer.quantized for layer in summary.layers):
        reasons = Counter(layer.reason for layer in summary.layers).most_common(1)
        why = f"{reasons[0][0]} (the commonest reason)" if reasons else "no region has a product"
        warnings.warn(f"precision={options.precision!r} quantizes no layer: {why}", stacklevel=3)
    for symbol, function in host.regions(mod).items():
        settings = dataclasses.replace(specs[symbol], recipes=recipes[symbol])
        mod[symbol] = function.with_attr(ATTRIBUTE, settings.to_json())
    return host.annotate(mod, entry, report.ATTRIBUTE, summary.to_json())


def _entry(mod: Any) -> str:
    functions = installed_host().host_functions(mod)
    public = [
        name for name, f in functions.items() if f.params and "global_symbol" in (f.attrs or {})
    ]
    return "main" if "main" in functions else min(public or functions)


def _with_main(mod: Any, entry: str) -> Any:
    import tvm

    if entry == "main":
        return mod
    functions = {name: f for name, f in mod.functions.items() if name.name_hint != entry}
    main = {tvm.ir.GlobalVar("main"): mod[entry].with_attr("global_symbol", "main")}
    return tvm.IRModule(functions | main, attrs=mod.attrs)


def _runner(mod: Any, graphs: Mapping[str, Graph]) -> Callable[..., list[np.ndarray]]:
    """The module, compiled once for the CPU. What computes its regions is given with each call."""
    current: dict[str, simulation.Simulation] = {}
    failures: list[BaseException] = []  # On its way through TVM, an exception loses its class.

    def compute(symbol: str, arrays: list[np.ndarray]) -> list[np.ndarray]:
        try:
            return current[symbol](arrays)
        except (ModelError, KeyboardInterrupt) as error:
            failures.append(error)
            raise

    def run(simulations: Mapping[str, Any], arrays: Sequence[np.ndarray]) -> list[np.ndarray]:
        current.update(simulations)
        try:
            return executor.run(arrays)
        except Exception as error:
            other = ModelError(f"the model fails on the data: {gist(error)}")
            raise failures.pop() if failures else other from error
        finally:
            current.clear()

    modules = {name: simulation.stand_in(x, partial(compute, name)) for name, x in graphs.items()}
    with standing_in(modules):
        executor = installed_host().in_memory(installed_host().build(mod, "llvm"))
    return run
