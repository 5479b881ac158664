"""Relax's VM."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import tvm_ffi
from tvm.runtime import vm

from ...runtime.library import function as runtime_function
from ..executor import Executor, KernelTimes, Trial, ones


class _BoundedMachine(vm.VirtualMachine):
    """Takes its storage from our pool, which a region offers too, in a library that has one."""

    def _setup_device(self, *arguments: Any) -> None:
        self.module.import_module(runtime_function("tvm_tensorrt.storage_module")())
        super()._setup_device(*arguments)


class VirtualMachine(Executor):
    def _create(self) -> Any:
        # TVM's own pool would keep the weights on the GPU after the VM is gone.
        return _BoundedMachine(self.module, self.device, memory_cfg="naive")

    def _call(self, tensors: list[Any]) -> Any:
        return self.native["main"](*tensors)

    def _index(self) -> int:
        return self.device.index

    def _address(self, tensor: Any) -> int:
        return tensor.data_ptr()

    def steady_call(self, arrays: Sequence[np.ndarray]) -> Callable[[], Any]:
        # The saved function is called with no Python in between, and frees its outputs for reuse.
        self.native.save_function("main", "timed", *map(self.tensor, arrays), include_return=False)
        return self.native["timed"]

    def kernel_times(self, trial: Trial) -> KernelTimes | None:
        times: KernelTimes = defaultdict(list)

        def is_kernel(function: Any, name: str) -> bool:
            # Builtins allocate and check shapes, and a function of the VM is only more calls.
            builtin = name.startswith("vm.builtin.") and name != "vm.builtin.call_tir_dyn"
            return isinstance(function, tvm_ffi.Function) and not builtin

        def watch(function: Any, name: str, before: bool, result: Any, *arguments: Any) -> int:
            if name in trial.regions:
                if before and not trial.regions_run:
                    for output in arguments[trial.regions[name] :]:
                        self.fill(output, ones(output.shape, output.dtype))
                    return vm.VMInstrumentReturnKind.SKIP_RUN
            elif not before and is_kernel(function, name):
                times[name].append(trial.timer(partial(function, *arguments)))
            return vm.VMInstrumentReturnKind.NO_OP

        machine = self._create()  # An instrument cannot be removed.
        machine.set_instrument(watch)
        machine["main"](*map(self.tensor, trial.arrays))
        return times
