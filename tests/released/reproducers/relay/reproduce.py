"""Runs a piece of a model in plain TVM and offloaded, and exits with 1 if the two differ.

Run it with Python; without a GPU, set TVM_TENSORRT_SIMULATE=1. module.txt shows the piece.
"""

import json
import runpy
import sys
from pathlib import Path

import numpy as np

import tvm_tensorrt
from tvm_tensorrt import compiler
from tvm_tensorrt.benchmark.agreement import difference
from tvm_tensorrt.checking.storage import load_module
from tvm_tensorrt.graph import numpy_dtype

here = Path(__file__).parent
case = json.loads((here / "case.json").read_text())
plugins = [runpy.run_path(str(here / name)) for name in case["plugins"]]
module = load_module(here)
arrays = np.load(here / "inputs.npz").values()
inputs = [array.view(numpy_dtype(dtype)) for array, dtype in zip(arrays, case["dtypes"])]

plain = compiler.run(compiler.build(module), inputs)
partitioned = tvm_tensorrt.partition_for_tensorrt(module, **case["options"])
offloaded = compiler.run(compiler.build(partitioned), inputs)
gap = difference(offloaded, plain)
print(tvm_tensorrt.explain(partitioned))
print(f"They differ by {gap:.3g}, and the tolerance is {case['tolerance']:.3g}.")
sys.exit(int(gap > case["tolerance"]))
