"""Checks that SmolLM2-135M, simulated in fp32, generates PyTorch's greedy tokens.

python -m conformance.smollm2 --record tokens.json   # needs torch and transformers, and no TVM
python -m conformance.smollm2 tokens.json            # in either generation
"""

import argparse
import json
import os
import sys
import tempfile
from pathlib import Path

from benchmarks import plans
from examples.generate import CHAT, MODEL, checkpoint, compile_checkpoint, generate, read_tokenizer
from tvm_tensorrt import load_library, runtime

PROMPTS = ("What is the capital of France?", "Explain gravity to a child.", "Write a poem.")
NEW_TOKENS = 32


def record(folder: Path) -> list[dict[str, list[int]]]:
    import torch
    from transformers import AutoModelForCausalLM

    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    tokenizer, cases = read_tokenizer(folder), []
    for text in PROMPTS:
        prompt = list(tokenizer.encode(CHAT.format(text)).ids)
        tokens = model.generate(torch.tensor([prompt]), do_sample=False, max_new_tokens=NEW_TOKENS)
        cases.append({"prompt": prompt, "answer": tokens[0, len(prompt) :].tolist()})
    return cases


def check(folder: Path, cases: list[dict[str, list[int]]], fp16: bool) -> bool:
    os.environ["TVM_TENSORRT_SIMULATE"] = "1"
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "model.so")
        capacity = max(len(case["prompt"]) + len(case["answer"]) for case in cases)
        report = compile_checkpoint(folder, path, capacity, fp16, save_plans=scratch)
        for plan in Path(scratch).glob("*.plan"):
            fused = plans.attention_by_profile(plan.read_bytes())
            print(f"Plan: {plan.stat().st_size / 1e6:.0f} MB. Fused attention by profile: {fused}.")
        library = load_library(path)
        equal = sum(
            theirs == ours
            for case in cases
            for theirs, ours in zip(case["answer"], generate(library, case["prompt"]), strict=False)
        )
    builds = sum(runtime.stats(one)["builds"] for one in runtime.region_modules(library.module))
    regions, left = len(report.regions), len(report.left_in_tvm)
    total = sum(len(case["answer"]) for case in cases)
    print(f"Regions: {regions}. Left in TVM: {left}. Builds after compiling: {builds}.")
    print(f"{equal} of {total} tokens equal PyTorch's.")
    return (regions, left, builds) == (1, 0, 0) and (fp16 or equal == total)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tokens", type=Path, help="PyTorch's tokens, as JSON")
    parser.add_argument("--record", action="store_true", help="write that file")
    parser.add_argument("--model", default=MODEL, help="its name on the Hub, or its folder")
    parser.add_argument("--fp16", action="store_true", help="tokens may then differ")
    args = parser.parse_args()
    folder = checkpoint(args.model)
    if args.record:
        args.tokens.write_text(json.dumps(record(folder)))
        return 0
    return int(not check(folder, json.loads(args.tokens.read_text()), args.fp16))


if __name__ == "__main__":
    sys.exit(main())
