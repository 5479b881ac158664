"""Compares flan-t5-small's encoder in fp16 or bf16 with onnxruntime's fp32.

It fails unless the encoder is one engine, within 2% of fp32, with nine tenths of its products in
16 bits. The first run exports the encoder to FOLDER, and needs torch and transformers.
"""

import argparse
import os
from collections import Counter
from pathlib import Path

import numpy as np
import onnx

import tvm_tensorrt
from tvm_tensorrt.compiler.calibration.agreement import difference

from .random_graphs.draft import session

NAME, LENGTH = "google/flan-t5-small", 32
SAMPLES = [
    "Translate English to German: How old are you?",
    "Summarize: The committee met on Tuesday, and agreed to put off the vote until spring.",
    "Answer the question: what is the boiling point of nitrogen?",
    "Is this review positive? The soup was cold and the waiter was rude.",
]
TESTS = [
    "Translate to French: The house is wonderful.",
    "Q: Can a penguin fly? Give the reason before the answer.",
    "The square root of x is 4. What is x + 17?",
    "Write a title for a story about two sisters who repair clocks in a town by the sea.",
]


def export(folder: Path) -> None:
    import torch
    import transformers

    tokenizer = transformers.AutoTokenizer.from_pretrained(NAME)
    for name, texts in (("samples", SAMPLES), ("tests", TESTS)):
        tokens = tokenizer(texts, padding="max_length", max_length=LENGTH, return_tensors="np")
        np.savez(folder / f"{name}.npz", **tokens)
    encoder = transformers.T5EncoderModel.from_pretrained(NAME, attn_implementation="eager").eval()
    example = {name: torch.tensor(x[:1]) for name, x in tokens.items()}
    torch.onnx.export(encoder, (), folder / "encoder.onnx", kwargs=example, verbose=False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--precision", default="fp16")
    arguments = parser.parse_args()
    folder = arguments.folder
    os.environ["TVM_TENSORRT_SIMULATE"] = "1"
    if not (path := folder / "encoder.onnx").exists():
        folder.mkdir(parents=True, exist_ok=True)
        export(folder)
    options = {"precision": arguments.precision, "calibration": folder / "samples.npz"}
    report = tvm_tensorrt.compile_model(path, folder / "m.so", require_full_offload=True, **options)
    counts = Counter(x.precision for x in report.products)
    print(report.calibration, dict(counts), sep="\n")
    assert counts["float32"] <= counts.total() / 10
    library, exact = tvm_tensorrt.load_library(folder / "m.so"), session(onnx.load(path))
    for row in range(len(TESTS)):
        feed = {name: x[row : row + 1] for name, x in np.load(folder / "tests.npz").items()}
        (ours,), (theirs,) = library.run(feed).values(), exact.run(None, feed)
        overall = np.abs(ours - theirs).max() / np.abs(theirs).max()
        print(f"{overall:.2%} of the largest value, {difference([ours], [theirs]):.2%} by check")
        assert overall <= 0.02


if __name__ == "__main__":
    main()
