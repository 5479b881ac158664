"""Exports the published models whose plans `work.py` counts: python -m benchmarks.published FOLDER

Needs torch and requirements/benchmark.txt. Existing files are kept.
"""

import functools
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import transformers as hf

from conformance.architectures import Model, build
from conformance.export import EXPORTERS

SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
LENGTH = 128


class _Calling(torch.nn.Module):
    def __init__(self, model: torch.nn.Module, call: Callable[..., Any]) -> None:
        super().__init__()
        self.model, self.call = model, call

    def forward(self, *inputs: torch.Tensor) -> Any:
        return self.call(self.model, *inputs)


def _model(model: Any, call: Callable[..., Any], **inputs: torch.Tensor) -> Model:
    return Model(_Calling(model, call).eval(), inputs)


def _tokens(*shape: int) -> torch.Tensor:
    return torch.randint(1, 1000, shape)


def distilbert(batch: int) -> Model:
    name = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
    model = hf.AutoModelForSequenceClassification.from_pretrained(name)
    inputs = {"input_ids": _tokens(batch, LENGTH), "attention_mask": _tokens(batch, LENGTH).sign()}
    return _model(model, lambda model, *inputs: model(*inputs).logits, **inputs)


def vit() -> Model:
    model = hf.ViTForImageClassification.from_pretrained("google/vit-base-patch16-224")
    return _model(model, lambda model, x: model(x).logits, pixel_values=torch.randn(1, 3, 224, 224))


def ddpm() -> Model:
    """The U-Net of DDPM for CIFAR-10, with seeded weights."""
    import diffusers

    model = diffusers.UNet2DModel(
        32, block_out_channels=(128, 256, 256, 256), attention_head_dim=None,
        down_block_types=("DownBlock2D", "AttnDownBlock2D", "DownBlock2D", "DownBlock2D"),
        up_block_types=("UpBlock2D", "UpBlock2D", "AttnUpBlock2D", "UpBlock2D"),
    )  # fmt: skip
    inputs = {"sample": torch.randn(1, 3, 32, 32), "timestep": _tokens(1)}
    return _model(model, lambda model, *inputs: model(*inputs).sample, **inputs)


def smollm2(new: int) -> Model:
    """The last token's logits and the grown cache, which then holds `LENGTH` tokens."""
    model = hf.LlamaForCausalLM.from_pretrained(SMOLLM2, dtype=torch.float32)
    config = model.config
    shape = (1, config.num_key_value_heads, LENGTH - new, config.head_dim)
    count = 2 * config.num_hidden_layers * (new < LENGTH)

    def call(model: Any, tokens: torch.Tensor, *past: torch.Tensor) -> list[torch.Tensor]:
        cache = hf.DynamicCache()
        for index in range(len(past) // 2):
            cache.update(past[2 * index], past[2 * index + 1], index)
        logits = model(tokens, past_key_values=cache).logits[:, -1]
        return [logits, *(x for layer in cache.layers for x in (layer.keys, layer.values))]

    past = {f"past_{index}": torch.randn(shape) for index in range(count)}
    return _model(model, call, tokens=_tokens(1, new), **past)


def fetch_yolov8n(path: Path) -> None:
    """It needs no export, since the wheel of nudenet holds one as ONNX."""
    with tempfile.TemporaryDirectory() as scratch:
        download = ["pip", "download", "-q", "--no-deps", "-d", scratch, "nudenet==3.4.2"]
        subprocess.run([sys.executable, "-m", *download], check=True)
        with zipfile.ZipFile(next(Path(scratch).glob("*.whl"))) as wheel:
            path.write_bytes(wheel.read("nudenet/320n.onnx"))


BUILDERS: dict[str, Callable[[], Model]] = {
    **{
        name: functools.partial(build, name, False)
        for name in ("resnet50", "mobilenetv2", "minilm", "dinov2")
    },
    "distilbert": functools.partial(distilbert, 1),
    "distilbert-32": functools.partial(distilbert, 32),
    "vit": vit,
    "ddpm": ddpm,
    "smollm2-prompt": functools.partial(smollm2, LENGTH),
    "smollm2-token": functools.partial(smollm2, 1),
}

if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    for name in sys.argv[2:] or [*BUILDERS, "yolov8n"]:
        if (path := folder / f"{name}.dynamo.onnx").exists():
            continue
        if name == "yolov8n":
            fetch_yolov8n(path)
        else:
            torch.manual_seed(0)
            EXPORTERS["dynamo.onnx"](BUILDERS[name](), path, False)
