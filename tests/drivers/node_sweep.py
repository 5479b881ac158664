"""Checks the simulator on ONNX's node tests, as NVIDIA's parser reads them.

    python -m tests.drivers.node_sweep [NAME ...]

Needs onnx 1.22.0, the last wheel that ships the tests.
"""

import collections
import fnmatch
import sys
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

from tests.drivers.onnx_parser import Parsed, ParserRefuses

FOLDER = Path(onnx.__file__).parent / "backend" / "test" / "data" / "node"

KNOWN_DIFFERENCES = {
    "ceil-mode pooling keeps a last window that starts in the padding": [
        "averagepool_2d_ceil_last_window_starts_on_pad",
        "maxpool_2d_ceil_output_size_reduce_by_one",
    ],
    "the expected values are one draw of random numbers": ["bernoulli*"],
    "the parser ignores a recurrent layer's `layout`": ["*_batchwise"],
    "resize scales that give no whole size are refused": ["resize_downsample_scales_*"],
    "the parser reads a Trilu with no `upper` as a lower triangle": ["triu*"],
}


def names():
    return sorted(path.name.removeprefix("test_") for path in FOLDER.glob("test_*"))


def _tensors(folder, pattern):
    paths = sorted(folder.glob(pattern), key=lambda path: (len(path.name), path.name))
    return [numpy_helper.to_array(onnx.load_tensor(path)) for path in paths]


def _agree(result, expected):
    if result.shape != expected.shape:
        return False
    if expected.dtype.kind in "biu":
        return np.array_equal(result, expected)
    tolerance = {"float16": 2e-3, "bfloat16": 2e-2}.get(expected.dtype.name, 1e-4)
    result, expected = result.astype(np.float64), expected.astype(np.float64)
    scale = np.abs(expected).max(initial=1, where=np.isfinite(expected))
    return np.allclose(result, expected, tolerance, tolerance * scale / 100, equal_nan=True)


def _parse(model, feed):
    """Where the parser wants a constant, binds every input but the first."""
    try:
        return Parsed(model)
    except ParserRefuses:
        for entry in model.graph.input[1:]:
            model.graph.initializer.append(numpy_helper.from_array(feed[entry.name], entry.name))
        del model.graph.input[1:]
        return Parsed(model)


def check(name):
    """The verdict on one test, and its detail."""
    folder = FOLDER / f"test_{name}"
    model = onnx.load(folder / "model.onnx")
    if not all(entry.type.HasField("tensor_type") for entry in model.graph.input):
        return "the parser refuses", "an input is not a tensor"
    inputs = _tensors(folder, "test_data_set_0/input_*.pb")
    feed = {entry.name: x for entry, x in zip(model.graph.input, inputs, strict=True)}
    try:
        parsed = _parse(model, feed)
    except ParserRefuses as error:
        return "the parser refuses", str(error)
    if parsed.network.num_inputs == len(feed):  # the parser may rename a loop's condition
        feed = {parsed.network.get_input(i).name: x for i, x in enumerate(inputs)}
    expected = _tensors(folder, "test_data_set_0/output_*.pb")
    try:
        results = parsed.simulate(feed)
    except NotImplementedError as error:
        return "outside the graph format", str(error)
    except RuntimeError as error:
        detail = str(error)
    else:
        if all(_agree(*pair) for pair in zip(results, expected, strict=True)):
            return "agrees", ""
        detail = "other values"
    for cause, patterns in KNOWN_DIFFERENCES.items():
        if any(fnmatch.fnmatch(name, pattern) for pattern in patterns):
            return "known difference", cause
    return ("DIFFERS" if parsed.builds() else "TensorRT cannot build"), detail


def main(chosen):
    if not names():
        sys.exit(f"onnx {onnx.__version__} ships no node tests: install onnx==1.22.0")
    verdicts = collections.defaultdict(collections.Counter)
    for name in chosen or names():
        verdict, detail = check(name)
        verdicts[verdict][detail] += 1
        if verdict == "DIFFERS":
            print(f"{name}: {detail}", flush=True)
    for verdict, details in sorted(verdicts.items()):
        print(f"{details.total():5} {verdict}")
        if verdict in ("known difference", "outside the graph format"):
            for detail, count in details.most_common():
                print(f"      {count:4} {detail}")
    return int("DIFFERS" in verdicts)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
