"""A library's steady call, and the time of its operators, for each of TVM's executors."""

import json
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import numpy as np

from ...ir.graph import numpy_dtype
from ...library import Library
from .timing import Work

# The median milliseconds of some work.
Timer = Callable[[Work], float]
# The time of each call in one run, by the name of TVM's kernel.
KernelTimes = dict[str, list[float]]


def steady_call(library: Library, arrays: Sequence[np.ndarray]) -> Work:
    """Repeats the library's last run, with the inputs already on its device."""
    executor = library.executor
    if library.executor_kind == "graph":
        return executor.module["run"]
    if library.executor_kind == "vm":
        invoke = executor.module["invoke_stateful"]
        return lambda: invoke("main")
    tensors = [tensor(library, array) for array in arrays]
    # The saved function is called with no Python in between, and frees its outputs for reuse.
    executor.save_function("main", "timed", *tensors, include_return=False)
    return executor["timed"]


def tensor(library: Library, array: np.ndarray) -> Any:
    """A copy of `array` on the library's device."""
    import tvm

    make = tvm.runtime.empty if library.executor_kind == "relax" else tvm.nd.empty
    return fill(library, make(array.shape, array.dtype.name, library.device), array)


def fill(library: Library, target: Any, array: np.ndarray) -> Any:
    # TVM 0.19 holds bfloat16 in NumPy as uint16.
    as_bits = array.dtype.name == "bfloat16" and library.executor_kind != "relax"
    return target.copyfrom(array.view(np.uint16) if as_bits else array)


def kernel_times(
    library: Library,
    arrays: Sequence[np.ndarray],
    regions: Mapping[str, int],
    regions_run: bool,
    timer: Timer,
) -> KernelTimes | None:
    """The operators left in TVM. `regions` gives each region's number of inputs.

    None where they can be reached only through regions, and those cannot run.
    """
    if library.executor_kind == "graph":
        return _graph_kernels(library, regions, timer)
    if library.executor_kind == "relax":
        return _relax_kernels(library, arrays, regions, regions_run, timer)
    return _vm_kernels(library, arrays, regions) if regions_run or not regions else None


def _ones(shape: Sequence[int], dtype: Any) -> np.ndarray:
    """Stands in for real values. Unlike zeros or noise, ones are safe as divisors and as sizes."""
    return np.ones(tuple(shape), numpy_dtype(str(dtype)))


def _graph_kernels(library: Library, regions: Collection[str], timer: Timer) -> KernelTimes:
    graph = json.loads(library.module["get_graph_json"]())
    shapes, dtypes = (graph["attrs"][key][1] for key in ("shape", "dltype"))
    first = graph["node_row_ptr"]
    times: KernelTimes = defaultdict(list)
    for index, node in enumerate(graph["nodes"]):
        name = node["attrs"]["func_name"] if node["op"] == "tvm_op" else "__nop"
        if name in regions or name in ("__nop", "__copy"):
            continue
        entries = [first[source] + output for source, output, *_ in node["inputs"]]
        entries += range(first[index], first[index + 1])
        tensors = [tensor(library, _ones(shapes[entry], dtypes[entry])) for entry in entries]
        times[name].append(timer(_bound(library.module.get_function(name, True), tensors)))
    return times


def _relax_kernels(
    library: Library,
    arrays: Sequence[np.ndarray],
    regions: Mapping[str, int],
    regions_run: bool,
    timer: Timer,
) -> KernelTimes:
    import tvm_ffi
    from tvm.runtime.vm import VirtualMachine, VMInstrumentReturnKind

    times: KernelTimes = defaultdict(list)

    def is_kernel(function: Any, name: str) -> bool:
        # Builtins allocate and check shapes, and a function of the VM is only more calls.
        builtin = name.startswith("vm.builtin.") and name != "vm.builtin.call_tir_dyn"
        return isinstance(function, tvm_ffi.Function) and not builtin

    def watch(function: Any, name: str, before: bool, result: Any, *arguments: Any) -> int:
        if name in regions:
            if before and not regions_run:
                for output in arguments[regions[name] :]:
                    fill(library, output, _ones(output.shape, output.dtype))
                return VMInstrumentReturnKind.SKIP_RUN
        elif not before and is_kernel(function, name):
            times[name].append(timer(_bound(function, arguments)))
        return VMInstrumentReturnKind.NO_OP

    machine = VirtualMachine(library.module, library.device)  # An instrument cannot be removed.
    machine.set_instrument(watch)
    machine["main"](*(tensor(library, array) for array in arrays))
    return times


def _vm_kernels(
    library: Library, arrays: Sequence[np.ndarray], regions: Collection[str]
) -> KernelTimes:
    from tvm.runtime.profiler_vm import VirtualMachineProfiler
    from tvm.runtime.vm import Executable

    profiler = VirtualMachineProfiler(Executable(library.module), library.device)
    report = profiler.profile(*(tensor(library, array) for array in arrays))
    times: KernelTimes = defaultdict(list)
    for call in json.loads(report.json())["calls"]:
        name = call["Name"]["string"]
        if name not in regions and not name.startswith("VM::"):
            times[name].append(call["Duration (us)"]["microseconds"] / 1e3)
    return times


def _bound(function: Callable, arguments: Sequence[Any]) -> Work:
    return lambda: function(*arguments)
