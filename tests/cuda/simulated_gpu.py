"""Makes the stand-in a GPU that computes: engines become kernels that run the simulator.

For processes that have the stand-in on their library path, and for those alone.
"""

import ctypes
import json

import tvm_ffi

from tests.gpu import libcuda

_Body = ctypes.CFUNCTYPE(None, ctypes.c_void_p)
_kernels = []  # A graph may launch one at any later time.


def control(name, result=None):
    """One of the functions in stand_in/control.h."""
    function = getattr(libcuda.library(), f"stand_in_{name}")
    function.restype = result
    return function


def calls():
    """The driver calls since the last answer."""
    return control("calls", ctypes.c_char_p)().decode().split()


def misuses():
    return control("misuses", ctypes.c_char_p)().decode()


def forget():
    """Finishes all work and frees what the stand-in keeps of it. No graph may be launched again."""
    control("forget")()
    _kernels.clear()


def launch(stream, body):
    """Queues `body()`, which takes 2 ms by the stand-in's clock."""
    _kernels.append(kernel := _Body(lambda _: body()))
    libcuda.call("stand_in_kernel", stream, kernel, 0)


def install():
    """Replaces the bindings driver's engines. Its builds stay real."""
    simulator = "tvm_tensorrt.driver.simulator."

    def describe():
        info = json.loads(tvm_ffi.get_global_func(simulator + "describe")())
        return json.dumps({**info, "name": "stand-in", "on_host": False})

    def load(*arguments):
        engine = tvm_ffi.get_global_func(simulator + "load")(*arguments)
        create = engine["create_context"]
        return {**engine, "create_context": lambda: on_the_gpu(create(), create())}

    def on_the_gpu(context, deferred):
        """`deferred` computes, when the stand-in gets to it and on whichever thread."""
        shapes, profile = [], [0]

        def select_profile(index, stream):
            profile[0] = index
            context["select_profile"](index, stream)

        def set_shapes(given):
            shapes[:] = [list(shape) for shape in given]
            return context["set_shapes"](shapes)

        def enqueue(addresses, stream):
            def body(profile=profile[0], shapes=tuple(shapes), addresses=tuple(addresses)):
                deferred["select_profile"](profile, 0)
                deferred["set_shapes"](shapes)
                deferred["enqueue"](addresses, 0)

            launch(stream, body)

        def profile_layers(addresses, stream):
            enqueue(addresses, stream)
            return json.dumps([{"layer": "first", "ms": 0.5}, {"layer": "second", "ms": 1.5}])

        return {
            "select_profile": select_profile,
            "set_shapes": set_shapes,
            "enqueue": enqueue,
            "profile_layers": profile_layers,
        }

    for name, function in (("describe", describe), ("load", load)):
        tvm_ffi.register_global_func(
            f"tvm_tensorrt.driver.bindings.{name}", function, override=True
        )
