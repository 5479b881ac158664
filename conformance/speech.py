"""Prints the table of published speech models: regions, what TVM keeps, and the error.

    python -m conformance.speech FOLDER [NAME ...]

FOLDER holds the files that `MODELS` names. docs/conformance.md says where they are published.
"""

import argparse
import functools
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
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


def check(folder: Path, name: str) -> Result:
    with tempfile.TemporaryDirectory() as scratch:
        report = tvm_tensorrt.compile_model(folder / name, Path(scratch, "model.so"))
        library: Any = tvm_tensorrt.load_library(Path(scratch, "model.so"))
        calls = [list(library.run(feed).values()) for feed in MODELS[name]]
        if not offload.has_plans():
            return {"status": "crashed", "detail": "a region ran without a TensorRT plan"}
    left = [f"{item.operator} ({item.name}): {item.reason}" for item in report.left_in_tvm]
    result = {"status": "partly" if left else "offloaded", "regions": len(report.regions)}
    session, errors = onnxruntime.InferenceSession(folder / name), []
    for feed, outputs in zip(MODELS[name], calls, strict=True):
        for actual, wanted in zip(outputs, session.run(None, feed), strict=True):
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
