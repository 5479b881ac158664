"""Options that Relax scripts give to ``RunCodegen``, or in a ``PassContext``.

Only C++ can add a key to a context's ``config``. So ours is taken out of it, and travels as text
among the context's required passes, where a name that no pass has does nothing.
"""

import functools
import json
import warnings
from collections.abc import Mapping
from typing import Any

from ..compiler.options import parse_given
from ..ir.option_schema import OPTIONS, Scope

KEY = "relax.ext.tensorrt.options"
_FOR_PARTITIONING = [name for name, option in OPTIONS.items() if option.scope == Scope.PARTITIONER]


def _checked(given: Mapping[Any, Any]) -> dict[str, Any]:
    """TVM's ``build_at_compile_time`` asks for what happens here in any case."""
    return parse_given({str(k): v for k, v in given.items() if k != "build_at_compile_time"})


def offer_pass_config() -> None:
    """Changes ``PassContext`` only for a ``config`` that has our key."""
    import tvm

    if not hasattr(tvm, "transform"):
        return
    construct = tvm.transform.PassContext.__init__

    @functools.wraps(construct)
    def __init__(
        self: Any,
        opt_level: int = 2,
        required_pass: Any = None,
        disabled_pass: Any = None,
        instruments: Any = None,
        config: Any = None,
    ) -> None:
        if config and KEY in config:
            config = dict(config)
            required_pass = [*(required_pass or ()), KEY + json.dumps(_checked(config.pop(KEY)))]
        construct(self, opt_level, required_pass, disabled_pass, instruments, config)

    tvm.transform.PassContext.__init__ = __init__


def configured_options() -> dict[str, Any]:
    """The options in the current ``PassContext``."""
    import tvm

    names = map(str, tvm.transform.PassContext.current().required_pass)
    texts = [name.removeprefix(KEY) for name in names if name.startswith(KEY)]
    return json.loads(texts[-1]) if texts else {}


def codegen_options(given: Mapping[Any, Any]) -> dict[str, Any]:
    """The options that bear on engines. Those given to ``RunCodegen`` win over the context's."""
    given = _checked(given)
    if late := [name for name in _FOR_PARTITIONING if given.get(name)]:
        warnings.warn(
            f"RunCodegen comes too late for {', '.join(late)}: use partition_for_tensorrt",
            stacklevel=2,
        )
    options = configured_options() | given
    return {name: value for name, value in options.items() if name not in _FOR_PARTITIONING}
