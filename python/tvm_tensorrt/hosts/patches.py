"""Every change that this package makes to TVM itself, each with the use that needs it.

They reach modules that are never partitioned too, so each changes as little as it can.
docs/reference/migration.md lists them for users.
"""

import contextlib
import functools
import inspect
import json
from collections import OrderedDict
from collections.abc import Callable, Iterator
from typing import Any

from ..compiler.options import parse_given
from ..errors import Error
from ..runtime.modules import KIND
from . import installed_host, pass_config
from .target import CARRIER_KEY, target_options

_WRONG_SHAPE_FUNCTIONS = [
    *(f"nn.conv{rank}d{kind}" for rank in (1, 2, 3) for kind in ("", "_transpose")),
    *("nn.avg_pool2d", "nn.max_pool2d", "where"),
]
_KERNELS_KEPT = 64
_originals: dict[str, Any] = {}
_kernels: OrderedDict[tuple[int, str], tuple[Any, Any]] = OrderedDict()


def _patching(owner: Any) -> Callable[[Callable[..., Any]], None]:
    """Replaces the method that has the function's name. The function is given the original."""

    def patch(function: Callable[..., Any]) -> None:
        original = getattr(owner, function.__name__)
        method = functools.wraps(original)(lambda *args, **kw: function(original, *args, **kw))
        setattr(owner, function.__name__, method)

    return patch


def offer_target_kind() -> None:
    """Scripts for Relay's own backend write ``Target("tensorrt ...")``, a kind that only C++ adds.

    Only descriptions that TVM would have refused are changed.
    """
    import tvm

    if not hasattr(tvm, "target") or "tensorrt" in tvm.target.Target.list_kinds():
        return

    @_patching(tvm.target.Target)
    def __init__(original: Any, self: Any, target: Any, *args: Any, **kwargs: Any) -> None:
        kind = target.get("kind") if isinstance(target, dict) else target
        if isinstance(kind, str) and kind.split()[:1] == ["tensorrt"]:
            # relay.build wants an external code generator on the device of an ordinary target.
            device = tvm.cuda() if tvm.runtime.enabled("cuda") else tvm.cpu()
            target = {
                "kind": "ccompiler",
                "keys": [CARRIER_KEY],
                "model": json.dumps(parse_given(target_options(target))),
                "target_device_type": device.device_type,
            }
        original(self, target, *args, **kwargs)


def offer_pass_config() -> None:
    """Scripts for Relax's own backend put options in a ``PassContext``, whose keys only C++ adds.

    Only a ``config`` that TVM would have refused is changed.
    """
    import tvm

    if not hasattr(tvm, "transform"):
        return

    signature = inspect.signature(tvm.transform.PassContext.__init__)

    @_patching(tvm.transform.PassContext)
    def __init__(original: Any, *args: Any, **kwargs: Any) -> None:
        given = signature.bind(*args, **kwargs).arguments
        if pass_config.KEY in (given.get("config") or ()):
            given["config"] = dict(given["config"])
            ours = pass_config.as_pass_name(given["config"].pop(pass_config.KEY))
            given["required_pass"] = [*(given.get("required_pass") or ()), ours]
        original(**given)


def allow_roundings_in_shapes() -> None:
    """A size such as ``floor(h * k)`` calls TIR's functions, and Relax's passes ask every call for
    a rule for its type. These have none, so any module that this concerns would have failed."""
    import tvm

    for name in ("tirx.floor", "prim.ceil", "tirx.nearbyint", "tirx.sqrt"):
        tvm.ir.register_op_attr(name, "FInferType", lambda call, _: call.args[0].ty, level=9)


def link_regions_to_compiled_code() -> None:
    """With ``exec_mode="compiled"``, main is machine code, which finds only what its own module
    imports. TVM gives regions to the VM alone. A build with no region of ours is as before."""
    from tvm.relax import vm_build

    @_patching(vm_build)
    def _vmlink(original: Any, *args: Any, **kwargs: Any) -> Any:
        given, code = kwargs.get("ext_libs") or (), kwargs.get("tir_mod")
        regions = [module for module in given if module.kind == KIND]
        if not (regions and code and any("__vmtir__" in f.name_hint for f in code.functions)):
            return original(*args, **kwargs)
        built = original(*args, **kwargs | {"ext_libs": [x for x in given if x.kind != KIND]})
        (machine_code,) = built.mod._collect_from_import_tree(lambda x: x.kind == "llvm")
        for region in regions:
            machine_code.import_module(region)
        return built


def refuse_aot() -> None:
    """Relay's AOT executor links to a region as a C symbol, so its library would kill the process.

    A module with no region is built as before.
    """
    from tvm.relay.build_module import BuildModule

    @_patching(BuildModule)
    def build(original: Any, self: Any, mod: Any, *args: Any, **kwargs: Any) -> Any:
        if getattr(kwargs.get("executor"), "name", "") == "aot" and installed_host().regions(mod):
            raise Error(
                "the AOT executor cannot call TensorRT regions: use the graph executor, "
                'which is the default, or executor=Executor("graph")'
            )
        return original(self, mod, *args, **kwargs)


def supply_shape_functions(result_shapes: Callable[..., Any]) -> None:
    """What stays in TVM has to run on unknown sizes, also in the user's own ``vm.compile``.

    Relay has no shape function for some operators, such as ``abs``. Those of convolutions and pools
    overlook uneven padding, groups, dilation or ceil_mode, and that of ``where`` broadcasts sizes
    of 0 and 1 to 1.
    """
    import tvm
    from tvm import relay

    for name in map(str, tvm.ir.Op.list_op_names()):
        operator = tvm.ir.Op.get(name)
        lacks_one = operator.get_attr("FTVMStrategy") and not operator.get_attr("FShapeFunc")
        if lacks_one or name in _WRONG_SHAPE_FUNCTIONS:
            # The usual level is 10, so where Relay has none, a user's own function wins over ours.
            function = functools.partial(result_shapes, operator)
            relay.op.op.register_shape_func(name, False, function, level=9 if lacks_one else 11)


@contextlib.contextmanager
def reusing_kernels() -> Iterator[None]:
    """Relay's constant folding compiles a kernel with LLVM for each expression that it folds.

    The VM's compiler gives it two for every tensor of unknown size, always the same two, which
    would take most of the time of ``compile_model``. This lasts only as long as our own build.
    """
    import tvm

    hook = "relay.backend.build"
    build = _originals.setdefault(hook, tvm.get_global_func(hook))  # threads may overlap here

    def build_once(mod: Any, target: Any, *rest: Any) -> Any:
        key = tvm.ir.structural_hash(mod), str((target, *rest))
        known = _kernels.pop(key, None)
        if known is None or not tvm.ir.structural_equal(known[0], mod):
            known = mod, build(mod, target, *rest)
        _kernels[key] = known
        if len(_kernels) > _KERNELS_KEPT:
            _kernels.popitem(last=False)
        return known[1]

    tvm.register_func(hook, build_once, override=True)
    try:
        yield
    finally:
        tvm.register_func(hook, build, override=True)
