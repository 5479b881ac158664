"""The graph executor and Relay's VM."""

import json
import weakref
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import tvm
from tvm.contrib.graph_executor import GraphModule
from tvm.runtime import vm
from tvm.runtime.profiler_vm import VirtualMachineProfiler

from ...errors import Error
from ..executor import Executor, KernelTimes, Trial, ones
from .adapter import load_adapter


class _RelayExecutor(Executor):
    def _index(self) -> int:
        return self.device.device_id

    def _address(self, tensor: Any) -> int:
        described = tensor.handle.contents
        return (described.data or 0) + described.byte_offset


class GraphExecutor(_RelayExecutor):
    def _create(self) -> Any:
        return GraphModule(self.module["default"](self.device))

    def _call(self, tensors: list[Any]) -> Any:
        for name, tensor in zip(self.names, tensors, strict=True):
            if self.native.get_input_index(name) >= 0:  # An unused input may be gone.
                self.native.set_input(name, tensor)
        self.native.run()
        return map(self.native.get_output, range(self.native.get_num_outputs()))

    def steady_call(self, arrays: Sequence[np.ndarray]) -> Callable[[], Any]:
        return self.native.module["run"]

    def kernel_times(self, trial: Trial) -> KernelTimes | None:
        graph = json.loads(self.module["get_graph_json"]())
        shapes, dtypes = (graph["attrs"][key][1] for key in ("shape", "dltype"))
        first = graph["node_row_ptr"]
        times: KernelTimes = defaultdict(list)
        for index, node in enumerate(graph["nodes"]):
            name = node["attrs"]["func_name"] if node["op"] == "tvm_op" else "__nop"
            if name in trial.regions or name in ("__nop", "__copy"):
                continue
            entries = [first[source] + output for source, output, *_ in node["inputs"]]
            entries += range(first[index], first[index + 1])
            tensors = [self.tensor(ones(shapes[entry], dtypes[entry])) for entry in entries]
            kernel = partial(self.module.get_function(name, True), *tensors)
            times[name].append(trial.timer(kernel))
        return times


class VirtualMachine(_RelayExecutor):
    def _create(self) -> Any:
        try:
            load_adapter()  # It bounds TVM's pool.
        except Error:  # A library with no region runs without a compiler.
            return vm.VirtualMachine(self.module, self.device, memory_cfg="naive")
        machine = vm.VirtualMachine(self.module, self.device)
        clear = tvm.get_global_func("vm.builtin.memory_manager.clear")
        weakref.finalize(machine, clear).atexit = False
        return machine

    def _call(self, tensors: list[Any]) -> Any:
        return self.native.invoke("main", *tensors)

    def steady_call(self, arrays: Sequence[np.ndarray]) -> Callable[[], Any]:
        return partial(self.native.module["invoke_stateful"], "main")

    def kernel_times(self, trial: Trial) -> KernelTimes | None:
        if trial.regions and not trial.regions_run:
            return None
        profiler = VirtualMachineProfiler(vm.Executable(self.module), self.device)
        report = profiler.profile(*map(self.tensor, trial.arrays))
        times: KernelTimes = defaultdict(list)
        for call in json.loads(report.json())["calls"]:
            name = call["Name"]["string"]
            if name not in trial.regions and not name.startswith("VM::"):
                times[name].append(call["Duration (us)"]["microseconds"] / 1e3)
        return times
