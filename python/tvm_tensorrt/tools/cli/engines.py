"""Where a command's regions run. The simulator is never chosen unasked."""

import contextlib
import os
from collections.abc import Iterator

from ... import runtime
from ...errors import Error
from ...runtime.status import is_simulating

PLACES = {"gpu": "the GPU", "simulator": "the simulator", "tvm": "TVM alone"}
_SIMULATE = "TVM_TENSORRT_SIMULATE"


@contextlib.contextmanager
def running(simulate: bool, needed: bool = True) -> Iterator[str]:
    """Yields a key of `PLACES`. `needed` says whether there are any regions."""
    before = os.environ.get(_SIMULATE)
    simulate = simulate or is_simulating()
    if needed and not simulate and (why := runtime.gpu_status()["why_not"]):
        raise Error(
            f"there is no GPU to run on: {why}\n"
            f"Add --simulate (or set {_SIMULATE}=1) to compute the results on the CPU."
        )
    if simulate:
        os.environ[_SIMULATE] = "1"
    try:
        yield "tvm" if not needed else "simulator" if simulate else "gpu"
    finally:
        os.environ.pop(_SIMULATE, None)
        if before is not None:
            os.environ[_SIMULATE] = before
