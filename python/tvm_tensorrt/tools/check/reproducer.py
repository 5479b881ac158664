"""Writes a folder that shows a mismatch again without the model."""

import itertools
import json
import runpy
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ...compiler.calibration.agreement import difference
from ...hosts import api, installed_host
from ...ir.graph import numpy_dtype
from ...library.files import atomic_folder
from ...library.inputs import write_arrays
from .locate import Part
from .tolerance import Tolerance

# The same for every mismatch, so that no text from a model is ever written as code.
# Users keep these scripts, so what it imports has to stay where it is.
_SCRIPT = '''\
"""Runs a piece of a model in plain TVM and offloaded, and exits with 1 if the two differ.

Run it with Python; without a GPU, set TVM_TENSORRT_SIMULATE=1. module.txt shows the piece.
"""

import sys
from pathlib import Path

from tvm_tensorrt.tools.check.reproducer import reproduce

sys.exit(reproduce(Path(__file__).parent))
'''


def unused_name(wanted: Path) -> Path:
    """`wanted`, or it with a number, so that nothing already there is replaced."""
    numbered = (wanted.with_name(f"{wanted.name}-{n}") for n in itertools.count(2))
    paths = (path for path in itertools.chain([wanted], numbered) if not path.is_symlink())
    return next(p for p in paths if not p.exists() or (p.is_dir() and not any(p.iterdir())))


def save_part(path: Path, part: Part, tolerance: Tolerance, plugins: Sequence[Path]) -> None:
    names = [f"plugin_{index}.py" for index in range(len(plugins))]
    case = {
        "options": part.options,
        "tolerance": tolerance.relative,
        "absolute_tolerance": tolerance.absolute,
        "on_own_scale": tolerance.on_own_scale,
        "plugins": names,
        "dtypes": [array.dtype.name for array in part.inputs.values()],
    }
    with atomic_folder(path) as folder:
        for plugin, name in zip(plugins, names, strict=True):
            shutil.copyfile(plugin, folder / name)
        (folder / "case.json").write_text(json.dumps(case, indent=2))
        installed_host().save_module(part.module, folder)
        (folder / "reproduce.py").write_text(_SCRIPT)
        write_arrays(folder / "inputs.npz", part.inputs)


def reproduce(folder: Path) -> int:
    """Runs what `save_part` wrote, and returns 1 if the mismatch is still there."""
    case = json.loads((folder / "case.json").read_text())
    _plugins = [runpy.run_path(str(folder / name)) for name in case["plugins"]]
    module = installed_host().load_module(folder)
    with np.load(folder / "inputs.npz") as arrays:
        pairs = zip(arrays.values(), case["dtypes"], strict=True)
        inputs = [array.view(numpy_dtype(dtype)) for array, dtype in pairs]
    plain = api.run(api.build(module), inputs)
    options = api.options_for_part(module, case["options"])
    partitioned = api.partition_for_tensorrt(module, **options)
    offloaded = api.run(api.build(partitioned), inputs)
    limits = case["tolerance"], case["absolute_tolerance"], case.get("on_own_scale", 0)
    tolerance = Tolerance(*limits)
    gap = difference(offloaded, plain, tolerance.floor)
    print(api.explain(partitioned))
    print(f"They differ by {gap:.3g}, and the tolerance is {tolerance.relative:.3g}.")
    return int(not all(map(tolerance.accepts, offloaded, plain)))


def save_inputs(path: Path, inputs: dict[str, Any], onnx_model: Any = None) -> None:
    with atomic_folder(path) as folder:
        write_arrays(folder / "inputs.npz", inputs)
        if onnx_model is not None:
            (folder / "model.onnx").write_bytes(onnx_model.SerializeToString())
