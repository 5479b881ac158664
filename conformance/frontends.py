"""Runs ONNX's node tests through TVM's own ONNX frontend, and then partitions the module.

python -m conformance.frontends [--data FOLDER] [--sample N] [PATTERN ...]
"""

import argparse
import functools
import sys
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from tvm_tensorrt.hosts.detection import generation

from . import expected, node_tests, offload
from .sweep import PASSED, Result, sweep


def from_onnx(model: onnx.ModelProto) -> Any:
    """The module, with its weights bound."""
    if generation() == "relay":
        from tvm import relay

        return relay.frontend.from_onnx(model, freeze_params=True)[0]
    from tvm.relax.frontend.onnx import from_onnx

    return from_onnx(model)


def _outcome(module: Any, inputs: list[np.ndarray], folder: Path, plain: bool) -> Result:
    try:
        built, result = offload.build(module, plain)
        outputs = offload.run(built, inputs)
    except Exception as error:
        return {"status": "crashed", "detail": str(error)[-1000:]}
    for index, actual in enumerate(outputs):
        if problem := node_tests.difference(actual, node_tests.tensor(folder, "output", index)):
            return result | {"status": "wrong", "detail": problem}
    return result


def check(data: Path, name: str) -> Result:
    """A test that TVM itself cannot import, or compute rightly and safely, counts as refused."""
    model, feed = node_tests.read(data / name, bind=True)
    inputs = list(feed.values())
    try:
        module = from_onnx(model)
    except Exception as error:
        return {"status": "refused", "detail": f"by the frontend: {str(error)[-200:]}"}
    result = _outcome(module, inputs, data / name, plain=False)
    if result["status"] in PASSED:
        return result
    if "is out of range" in result.get("detail", ""):  # plain TVM reads past the tensor's end
        return result | {"status": "refused"}
    plain = _outcome(module, inputs, data / name, plain=True)
    if plain["status"] in PASSED:
        return result
    return {"status": "refused", "detail": f"plain TVM: {plain['status']}: {plain['detail']}"}


def main() -> int:
    parser = argparse.ArgumentParser(description="Runs ONNX's node tests through TVM's frontend.")
    parser.add_argument("patterns", nargs="*", help="for example 'test_resize_*'")
    parser.add_argument("--data", type=Path, default=node_tests.INSTALLED, help="as for node_tests")
    parser.add_argument("--sample", type=int, help="run only so many")
    parser.add_argument("--jobs", type=int, default=1, help="how many tests at a time")
    parser.add_argument("--results", type=Path, default=Path("build/conformance"), help="a folder")
    parser.add_argument("--resume", action="store_true", help="keep the last run's passed results")
    arguments = parser.parse_args()
    whole = expected.with_status(generation(), "offloaded")
    names = node_tests.cases(arguments.data, arguments.patterns, arguments.sample)
    offload.warm_up()
    path = arguments.results / f"frontend-{generation()}.jsonl"
    results = sweep(
        functools.partial(check, arguments.data),
        [name for name in names if name in whole],
        path,
        PASSED if arguments.resume else (),
        jobs=arguments.jobs,
        per_process=100,
    ).values()
    print(f"\n{len(results)} tests that are one engine through load_model; details in {path}")
    reasons = Counter(reason for result in results for reason in result.get("left", ()))
    for text, count in (Counter(result["status"] for result in results) + reasons).items():
        print(f"{count:6}  {text}")
    return int(any(result["status"] not in PASSED for result in results))


if __name__ == "__main__":
    sys.exit(main())
