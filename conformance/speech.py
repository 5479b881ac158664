"""Prints the table of published speech models: regions, what TVM keeps, and the error.

    python -m conformance.speech FOLDER [NAME ...]

FOLDER holds the files that `MODELS` names. They are from the wheel silero-vad, and from
rhasspy/piper-voices and onnx-community/Kokoro-82M-v1.0-ONNX (its onnx/model.onnx) on Hugging Face.
"""

import argparse
import functools
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime

import tvm_tensorrt

from . import offload
from .sweep import Result, sweep

Feed = dict[str, np.ndarray]
_random = np.random.default_rng(0)


def _noise(*shape: int) -> np.ndarray:
    return _random.normal(0, 0.1, shape).astype("float32")


def _silero(rate: int, batch: int) -> Feed:
    audio = _noise(batch, 576 * rate // 16000)
    return {"input": audio, "state": _noise(2, batch, 128), "sr": np.array(rate)}


def _silero_sequence(frames: int) -> Feed:
    return {"input": _noise(frames, 576), "h": _noise(1, 1, 128), "c": _noise(1, 1, 128)}


def _piper(phonemes: int) -> Feed:
    """Noise scales of 0 make the result repeatable."""
    return {
        "input": _random.integers(1, 60, (1, phonemes)),
        "input_lengths": np.array([phonemes]),
        "scales": np.float32([0, 1, 0]),
    }


def _kokoro(phonemes: int) -> Feed:
    ids = np.pad(_random.integers(43, 69, (1, phonemes)), [(0, 0), (1, 1)])
    return {"input_ids": ids, "style": _noise(1, 256), "speed": np.float32([1])}


MODELS = {
    "silero_vad.onnx": [_silero(rate, batch) for rate in (16000, 8000) for batch in (1, 3)],
    "silero_vad_16k_sequence.onnx": [_silero_sequence(frames) for frames in (1, 40)],
    "en_US-ljspeech-medium.onnx": [_piper(12), _piper(20)],
    "kokoro.onnx": [_kokoro(4)],
}
TOLERANCE = 1e-3
"""Of the largest magnitude in the expected output."""


_GENERATOR = "/decoder/decoder/generator/"
HANDOVERS = {
    "kokoro.onnx": [
        _GENERATOR + "m_source/l_sin_gen/Transpose_3_output_0",
        _GENERATOR + "STFT_output_0",
    ]
}
"""Tensors after which a model magnifies rounding errors: an angle of thousands of radians, and a
spectrum whose phase is taken even where it is all noise. Each is compared as an output, and then
onnxruntime goes on from our value."""


def _run(path: Path, feeds: list[Feed], scratch: Path) -> tuple[Any, list[Feed]]:
    report = tvm_tensorrt.compile_model(path, scratch / f"{path.stem}.so")
    library: Any = tvm_tensorrt.load_library(scratch / f"{path.stem}.so")
    return report, [library.run(feed) for feed in feeds]


def _with_handovers(path: Path, names: list[str], scratch: Path) -> tuple[Path, Path]:
    """The model with those tensors as outputs, and the reference, which also takes them."""
    model = onnx.load(path)
    outputs = [onnx.helper.make_empty_tensor_value_info(name) for name in names]
    model.graph.output.extend(outputs)
    onnx.save(model, scratch / "tapped.onnx")
    for name in names:
        given = onnx.helper.make_tensor_value_info(f"{name}/given", onnx.TensorProto.FLOAT, None)
        model.graph.input.append(given)
        for node in model.graph.node:
            node.input[:] = [given.name if x == name else x for x in node.input]
    onnx.save(model, scratch / "reference.onnx")
    return scratch / "tapped.onnx", scratch / "reference.onnx"


def check(folder: Path, name: str) -> Result:
    reference, feeds, handovers = folder / name, MODELS[name], HANDOVERS.get(name, [])
    with tempfile.TemporaryDirectory() as scratch:
        report, calls = _run(folder / name, feeds, Path(scratch))
        if not offload.has_plans():
            return {"status": "crashed", "detail": "a region ran without a TensorRT plan"}
        if not all(np.isfinite(x).all() for outputs in calls for x in outputs.values()):
            return {"status": "wrong", "detail": "an output is not finite"}
        if handovers:
            tapped, reference = _with_handovers(folder / name, handovers, Path(scratch))
            calls = _run(tapped, feeds, Path(scratch))[1]
        session, errors = onnxruntime.InferenceSession(reference), []
    left = [f"{item.operator} ({item.name}): {item.reason}" for item in report.left_in_tvm]
    result = {"status": "partly" if left else "offloaded", "regions": len(report.regions)}
    for feed, outputs in zip(feeds, calls, strict=True):
        expected = session.run(None, feed | {f"{x}/given": outputs[x] for x in handovers})
        for actual, wanted in zip(outputs.values(), expected, strict=True):
            if actual.shape != wanted.shape:
                return {"status": "wrong", "detail": f"{actual.shape}, not {wanted.shape}"}
            errors.append(np.abs(actual - wanted).max() / np.abs(wanted).max())
    result |= {"left": left, "error": float(np.max(errors))}
    return result if np.max(errors) <= TOLERANCE else result | {"status": "wrong"}


def main() -> int:
    parser = argparse.ArgumentParser(description="Prints the table of speech models.")
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", default=list(MODELS))
    arguments = parser.parse_args()
    offload.warm_up()
    with tempfile.TemporaryDirectory() as scratch:
        one = functools.partial(check, arguments.folder)
        results = sweep(one, arguments.names, Path(scratch, "results"), (), timeout=3600)
    for name, result in results.items():
        print(name, *(f"\n  {key}: {value}" for key, value in result.items() if key != "name"))
    return any(result["status"] in ("wrong", "crashed") for result in results.values())


if __name__ == "__main__":
    sys.exit(main())
