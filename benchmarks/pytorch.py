"""`compile_model` on a PyTorch module, beside `torch.onnx.export` and NVIDIA's parser."""

import importlib.util
import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import tvm_tensorrt
from tvm_tensorrt.tools.bench.direct import build_plan

MODELS = ("distilbert", "vit", "wav2vec2")


def _seconds(work: Callable[[], Any]) -> float:
    """CPU time, with that of the linker that `compile_model` starts."""
    start = sum(os.times()[:4])
    work()
    return sum(os.times()[:4]) - start


def _compare(model: Any, example: dict[str, Any], repeats: int) -> dict[str, float]:
    import torch

    def ours() -> None:
        with tempfile.TemporaryDirectory() as folder:
            tvm_tensorrt.compile_model(model, Path(folder, "model.so"), example_inputs=example)

    def theirs() -> None:
        exported = torch.onnx.export(model, (), kwargs=example, verbose=False)
        build_plan(exported.model_proto.SerializeToString(), tf32=True)

    rounds = [(_seconds(ours), _seconds(theirs)) for _ in range(repeats)]
    return dict(zip(("ours", "theirs"), map(min, zip(*rounds, strict=True)), strict=True))


def measure_all(names: list[str], repeats: int) -> list[dict[str, Any]]:
    """Nothing in an environment that lacks PyTorch or transformers."""
    if not all(map(importlib.util.find_spec, ("torch", "transformers"))):
        return []
    import torch

    from conformance.torch_models import SUBJECTS

    _compare(torch.nn.Linear(2, 2).eval(), {"input": torch.ones(2, 2)}, 1)  # the slow imports
    rows = []
    for name in [name for name in MODELS if name in names] or MODELS:
        model, arguments, sizes, *_ = SUBJECTS[name](True)
        rows.append({"model": name, **_compare(model, arguments(*sizes[1]), repeats)})
    return rows
