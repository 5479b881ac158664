"""Which TVM this process has."""

import functools
import importlib.util
from pathlib import Path
from typing import Literal

ExecutorKind = Literal["graph", "vm", "relax"]


@functools.cache
def generation() -> Literal["relay", "relax"] | None:
    """The installed TVM's generation, found without importing it; None where there is no TVM."""
    spec = importlib.util.find_spec("tvm")
    if spec is None or spec.origin is None:
        return None
    return "relay" if (Path(spec.origin).parent / "relay").is_dir() else "relax"
