"""Answers a prompt with SmolLM2-135M, as one TensorRT engine: python -m examples.generate

Needs huggingface_hub, safetensors and tokenizers. See docs/guides/generation.md.
"""

import argparse
import json
import os
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import ml_dtypes  # noqa: F401  (gives NumPy the bfloat16 that checkpoints are stored in)
import numpy as np

import tvm_tensorrt
from examples.llama import llama, profiles
from tvm_tensorrt import runtime

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
CHAT = (
    "<|im_start|>system\nYou are a helpful AI assistant named SmolLM, trained by Hugging Face"
    "<|im_end|>\n<|im_start|>user\n{}<|im_end|>\n<|im_start|>assistant\n"
)


def generate(library: Any, prompt: Sequence[int]) -> Iterator[int]:
    """The likeliest tokens after a prompt, until the cache is full.

    Each call writes its results over its inputs, on the GPU. The host only reads the new token.
    """
    capacity = library.inputs[-1].shape[2]
    state = {
        spec.name: library.to_device(np.zeros(spec.shape, spec.dtype))
        for spec in library.inputs
        if spec.name != "tokens"
    }
    state["tokens"] = library.to_device(np.zeros((1, 1), "int64"))
    out = {f"next_{name}": tensor for name, tensor in state.items()}
    inputs = state | {"tokens": np.array([prompt], "int64")}
    for _ in range(len(prompt), capacity + 1):
        library.run(inputs, out=out)
        yield library.to_host(state["tokens"]).item()
        inputs = state


def compile_checkpoint(folder: Path, path: Path, capacity: int, fp16: bool, **options: Any) -> Any:
    from safetensors import safe_open

    config = json.loads((folder / "config.json").read_text())
    with safe_open(folder / "model.safetensors", "numpy") as file:
        model = llama(config, lambda name, _: file.get_tensor(name).astype("f4"), capacity, fp16)
    options |= {"shape_ranges": profiles(capacity), "use_fp16": fp16}
    return tvm_tensorrt.compile_model(model, path, **options)


def checkpoint(model: str) -> Path:
    """The folder that holds a checkpoint, which is downloaded unless `model` is one."""
    if os.path.isdir(model):
        return Path(model)
    from huggingface_hub import hf_hub_download

    folder = Path(hf_hub_download(model, "config.json")).parent
    for name in ("model.safetensors", "tokenizer.json"):
        hf_hub_download(model, name, revision=folder.name)  # a folder is named for its commit
    return folder


def read_tokenizer(folder: Path) -> Any:
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    # From version 1 on, it encodes only once it is compiled. transformers installs an older one.
    return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m examples.generate", description=__doc__)
    add = parser.add_argument
    add("prompt", nargs="?", default="What is the capital of France?")
    add("--model", default=MODEL, help="a SmolLM2 on the Hugging Face Hub, or its folder")
    add("--tokens", type=int, default=40, help="the most new tokens")
    add("--fp16", action="store_true")
    args = parser.parse_args(argv)
    if args.tokens < 1:
        parser.error("--tokens must be at least 1")

    folder = checkpoint(args.model)
    tokenizer = read_tokenizer(folder)
    prompt = list(tokenizer.encode(CHAT.format(args.prompt)).ids)
    if why_not := runtime.gpu_status()["why_not"]:
        os.environ["TVM_TENSORRT_SIMULATE"] = "1"
        print(f"Simulated, as there is no GPU ({why_not})", file=sys.stderr)
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "model.so")
        report = compile_checkpoint(folder, path, len(prompt) + args.tokens - 1, args.fp16)
        left = len(report.left_in_tvm)
        print(f"Engines: {len(report.regions)}. Operators left in TVM: {left}.", file=sys.stderr)
        end = json.loads((folder / "config.json").read_text())["eos_token_id"]
        answer: list[int] = []
        shown = ""
        for token in generate(tvm_tensorrt.load_library(path), prompt):
            if token == end:
                break
            answer.append(token)
            text = tokenizer.decode(answer).rstrip("\ufffd")  # a character may take several tokens
            print(text[len(shown) :], end="", flush=True)
            shown = text
    print()


if __name__ == "__main__":
    main()
