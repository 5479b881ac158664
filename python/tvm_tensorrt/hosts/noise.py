"""What TVM computes for the operators behind random numbers, in either generation.

``tensorrt.random_key`` gives the four words of the layer graph's hidden key: two from the system's
entropy, the number of earlier calls, and 0. TVM takes its operators for pure functions, so this one
has an operand that keeps it from being folded: an input of the model, which it never reads.

``tensorrt.scramble`` hashes each element, exactly as its lowering does.
"""

from collections.abc import Sequence
from typing import Any

import tvm
from tvm import te

from ..compiler.lowerings.noise import scrambled

RANDOM_KEY, SCRAMBLE = "tensorrt.random_key", "tensorrt.scramble"
KEY_TYPE = (4,), "int32"

# TIR has no variable that outlives a call. Through LLVM, a library needs nothing but libc.
_HOST_FUNCTIONS = """
@tvm_tensorrt_calls = internal global i32 0
declare i32 @getentropy(i8*, i64)

define i32 @tvm_tensorrt_count_call() {
  %earlier = atomicrmw add i32* @tvm_tensorrt_calls, i32 1 monotonic
  ret i32 %earlier
}

define i32 @tvm_tensorrt_entropy() {
  %word = alloca i32
  %bytes = bitcast i32* %word to i8*
  call i32 @getentropy(i8* %bytes, i64 4)
  %drawn = load i32, i32* %word
  ret i32 %drawn
}
"""


def on_gpu() -> bool:
    target = tvm.target.Target.current(allow_none=True)
    return target is not None and "gpu" in target.keys


def new_key(tir: Any, let: Any) -> Any:
    """``tir`` is the generation's TIR module, and ``let`` binds a variable around a statement."""

    def body(_: Any, outputs: Sequence[Any]) -> Any:
        names = ("entropy", "entropy", "count_call")
        words = [tir.Var(f"word{i}", "int32") for i in range(len(names))]
        values = [*(word & (2**31 - 1) for word in words), te.const(0, "int32")]
        result = tir.SeqStmt([tir.BufferStore(outputs[0], x, [i]) for i, x in enumerate(values)])
        if on_gpu():  # The host draws the words, and a kernel of one thread is given them.
            thread = te.thread_axis("threadIdx.x")
            result = tir.AttrStmt(thread, "thread_extent", 1, result)
        for word, name in zip(words, names, strict=True):
            result = let(word, tir.call_extern("int32", f"tvm_tensorrt_{name}"), result)
        return tir.AttrStmt(0, "pragma_import_llvm", _HOST_FUNCTIONS, result)

    shape, dtype = KEY_TYPE
    return te.extern(shape, [], body, dtype=dtype, name="random_key")


def scramble(tir: Any, x: Any) -> Any:
    def element(*at: Any) -> Any:
        # Each round gets a variable, or the expression would double with each.
        bound: list[tuple[Any, Any]] = []

        def remainder(a: Any, b: int) -> Any:
            rest = tir.Var(f"rest{len(bound)}", "int64")
            bound.append((rest, tir.truncmod(a, te.const(b, "int64"))))
            return rest

        result = scrambled(x(*at), lambda a, b: tir.truncdiv(a, te.const(b, "int64")), remainder)
        for variable, value in reversed(bound):
            result = tir.Let(variable, value, result)
        return result

    return te.compute(x.shape, element, name="scramble")
