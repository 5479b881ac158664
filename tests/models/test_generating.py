"""examples/generate.py, on a tiny random Llama."""

import json

import ml_dtypes
import numpy as np
import pytest

import tvm_tensorrt
from benchmarks import plans
from benchmarks.gpu.decoder import SMALL, seeded
from examples.generate import CHAT, generate, main
from examples.llama import llama, profiles
from tvm_tensorrt import runtime

CONFIG = SMALL | {"num_hidden_layers": 2, "tie_word_embeddings": False}
PROMPT, CAPACITY = [7, 30, 2, 41, 19], 16


def likeliest(weights, tokens):
    """Llama in NumPy, with no cache."""

    def norm(x, name):
        return x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-5) * weights[f"{name}.weight"]

    def dense(x, name):
        return x @ weights[f"{name}.weight"].T

    def turned(x):
        turns = np.outer(np.arange(len(tokens)), 1e5 ** -(np.arange(8) / 8))
        pairs = (x[..., :8] + 1j * x[..., 8:]) * np.exp(1j * turns)
        return np.concatenate([pairs.real, pairs.imag], -1)

    x = weights["model.embed_tokens.weight"][tokens]
    for layer in ("model.layers.0", "model.layers.1"):
        y = norm(x, f"{layer}.input_layernorm")
        q, k, v = (
            dense(y, f"{layer}.self_attn.{part}_proj").reshape(len(x), -1, 16).swapaxes(0, 1)
            for part in "qkv"
        )
        shares = np.tril(np.exp(turned(q) @ turned(k).repeat(2, 0).swapaxes(1, 2) / 4))
        y = shares / shares.sum(-1, keepdims=True) @ v.repeat(2, 0)
        x = x + dense(y.swapaxes(0, 1).reshape(x.shape), f"{layer}.self_attn.o_proj")
        y = norm(x, f"{layer}.post_attention_layernorm")
        gate, up = (dense(y, f"{layer}.mlp.{part}_proj") for part in ("gate", "up"))
        x = x + dense(gate / (1 + np.exp(-gate)) * up, f"{layer}.mlp.down_proj")
    return int(dense(norm(x[-1], "model.norm"), "lm_head").argmax())


@pytest.mark.parametrize("half", [False, pytest.param(True, marks=pytest.mark.once)])
def test_one_engine_generates_the_right_tokens_with_no_build(simulate, tmp_path, half):
    weights = {}
    model = llama(CONFIG, lambda n, s: weights.setdefault(n, seeded(n, s).array()), CAPACITY, half)
    options = {"shape_ranges": profiles(CAPACITY), "use_fp16": half, "save_plans": tmp_path}
    report = tvm_tensorrt.compile_model(model, tmp_path / "m.so", **options)
    assert len(report.regions) == 1 and not report.left_in_tvm
    if half:
        (plan,) = tmp_path.glob("*.plan")
        assert plans.attention_by_profile(plan.read_bytes()) == [2, 2]

    library = tvm_tensorrt.load_library(tmp_path / "m.so")
    tokens = list(PROMPT)
    for token in generate(library, PROMPT):
        assert token == likeliest(weights, tokens)
        tokens.append(token)
    assert len(tokens) == CAPACITY + 1 and len(set(tokens[len(PROMPT) :])) > 4
    (region,) = runtime.region_modules(library.module)
    assert runtime.stats(region)["builds"] == 0


@pytest.mark.relax
def test_the_command_answers_from_a_checkpoint(simulate, tmp_path, capsys):
    pytest.importorskip("tokenizers")
    save_file = pytest.importorskip("safetensors.numpy").save_file
    stored = {}
    llama(CONFIG, lambda n, s: stored.setdefault(n, seeded(n, s).array()), CAPACITY)
    stored = {name: array.astype(ml_dtypes.bfloat16) for name, array in stored.items()}
    save_file(stored, tmp_path / "model.safetensors")
    (tmp_path / "config.json").write_text(json.dumps(CONFIG | {"eos_token_id": -1}))
    # Each token is one character, and Ġ and Ċ stand for a space and a new line.
    text = CHAT.format("Why?").replace(" ", "Ġ").replace("\n", "Ċ")
    letters = list(dict.fromkeys(text + "0123456789ABCDEFGHIJKLMNOP"))[: CONFIG["vocab_size"]]
    as_bytes = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False}
    model = {"type": "BPE", "vocab": {c: i for i, c in enumerate(letters)}, "merges": []}
    tokenizer = {"version": "1.0", "model": model, "pre_tokenizer": as_bytes, "decoder": as_bytes}
    (tmp_path / "tokenizer.json").write_text(json.dumps(tokenizer))

    main(["Why?", "--model", str(tmp_path), "--tokens", "4"])
    weights = {name: array.astype("float32") for name, array in stored.items()}
    for _ in range(4):
        text += letters[likeliest(weights, [letters.index(c) for c in text])]
    printed = capsys.readouterr()
    assert printed.out == text[-4:].replace("Ġ", " ").replace("Ċ", "\n") + "\n"
    assert "Engines: 1. Operators left in TVM: 0." in printed.err
