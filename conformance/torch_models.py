"""Compiles Hugging Face models as they come, each for a range of shapes, and compares with PyTorch.

python -m conformance.torch_models [--published] [NAME...]   # needs transformers

The models are small and seeded, unless --published downloads their real weights, for which DETR
needs timm. The exit status is 1 unless each is one engine and right.
"""

import argparse
import copy
import os
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import pytest
import torch
import transformers as hf

import tvm_tensorrt
from tvm_tensorrt.importers.torch.structure import leaves

TOLERANCE = 1e-4  # of the largest expected magnitude
_SMALL = {"num_hidden_layers": 1, "num_attention_heads": 2, "hidden_size": 16}
_SMALL |= {"intermediate_size": 32, "initializer_range": 0.3}


class Subject(NamedTuple):
    model: Any
    arguments: Callable[..., dict[str, Any]]  # the keywords of a call, for some sizes
    sizes: list[tuple[int, ...]]  # the smallest, the example's and the largest, then any others
    refused: tuple[tuple[int, ...], ...] = ()  # sizes in the range that the trace does not hold for


def _load(kind: Any, name: str, published: bool, small: Any) -> Any:
    return (kind.from_pretrained(name) if published else kind(small)).eval()


def distilbert(published: bool) -> Subject:
    def arguments(batch: int, length: int) -> dict[str, Any]:
        mask = torch.ones(batch, length, dtype=torch.int64)
        mask[-1, length // 2 + 1 :] = 0
        return {"input_ids": torch.randint(1, 60, (batch, length)), "attention_mask": mask}

    config = hf.DistilBertConfig(vocab_size=64, hidden_dim=32, **_SMALL)
    name = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
    model = _load(hf.DistilBertForSequenceClassification, name, published, config)
    return Subject(model, arguments, [(1, 1), (2, 8), (4, 32)])


def _images(batch: int, height: int, width: int) -> dict[str, Any]:
    return {"pixel_values": torch.randn(batch, 3, height, width)}


def vit(published: bool) -> Subject:
    config = hf.ViTConfig(image_size=16, patch_size=4, **_SMALL)
    model = _load(hf.ViTForImageClassification, "google/vit-base-patch16-224", published, config)
    size = model.config.image_size
    return Subject(model, _images, [(batch, size, size) for batch in (1, 2, 3)])


def swin(published: bool) -> Subject:
    config = hf.SwinConfig(image_size=32, patch_size=2, embed_dim=8, window_size=4)
    config.update({"depths": [2, 2], "num_heads": [2, 2], "num_layers": 2, "hidden_size": 16})
    name = "microsoft/swin-tiny-patch4-window7-224"
    model = _load(hf.SwinForImageClassification, name, published, config)
    size = model.config.image_size
    return Subject(model, _images, [(batch, size, size) for batch in (1, 2, 3)])


def swin_sizes(published: bool) -> Subject:
    """Swin pads an image whose windows are not whole, and a trace follows one side of that."""
    model = swin(published).model.swin
    step = model.config.patch_size * model.config.window_size * 2 ** (len(model.config.depths) - 1)
    sizes = [(1, rows * step, columns * step) for rows, columns in ((2, 2), (3, 2), (4, 4))]
    return Subject(model, _images, sizes, ((1, 2 * step + 4, 3 * step + 4),))


def detr(published: bool) -> Subject:
    backbone = hf.ResNetConfig(embedding_size=4, hidden_sizes=[8, 16], depths=[1, 1])
    config = hf.DetrConfig(backbone_config=backbone, d_model=16, num_queries=5, init_std=0.3)
    for part in ("encoder", "decoder"):
        config.update({f"{part}_layers": 1, f"{part}_attention_heads": 2, f"{part}_ffn_dim": 32})
    model = _load(hf.DetrForObjectDetection, "facebook/detr-resnet-50", published, config)
    return Subject(model, _images, [(1, 64, 64), (2, 96, 80), (2, 160, 160), (1, 101, 77)])


def wav2vec2(published: bool) -> Subject:
    config = hf.Wav2Vec2Config(
        conv_dim=(8, 8), conv_stride=(5, 2), conv_kernel=(10, 3), num_conv_pos_embeddings=8,
        num_conv_pos_embedding_groups=2, **_SMALL,
    )  # fmt: skip
    model = _load(hf.Wav2Vec2ForCTC, "facebook/wav2vec2-base-960h", published, config)
    sizes = [(1, 1600), (2, 2400), (2, 4000), (1, 3333)]
    return Subject(model, lambda *shape: {"input_values": torch.randn(shape)}, sizes)


def whisper_decoder(published: bool) -> Subject:
    config = hf.WhisperConfig(num_mel_bins=8, max_source_positions=10, d_model=16, init_std=0.3)
    for part in ("encoder", "decoder"):
        config.update({f"{part}_layers": 1, f"{part}_attention_heads": 2, f"{part}_ffn_dim": 32})
    model = _load(hf.WhisperModel, "openai/whisper-tiny", published, config).decoder
    audio = model.config.max_source_positions, model.config.d_model

    def arguments(batch: int, past: int) -> dict[str, Any]:
        tokens, states = torch.randint(1, 60, (batch, past + 1)), torch.randn(batch, *audio)
        first = model(tokens[:, :-1], encoder_hidden_states=states, use_cache=True)
        given = {"input_ids": tokens[:, -1:], "encoder_hidden_states": states}
        return given | {"past_key_values": first.past_key_values, "use_cache": True}

    return Subject(model, arguments, [(1, 1), (2, 4), (3, 24)])


SUBJECTS = {
    f.__name__: f for f in (distilbert, vit, swin, swin_sizes, detr, wav2vec2, whisper_decoder)
}


def tensors_of(value: Any, separator: str) -> dict[str, Any]:
    """By the names that a library has for them."""
    found = leaves(value)
    return {separator.join(map(str, place)): x for place, x in found if torch.is_tensor(x)}


@torch.no_grad()
def compare(subject: Subject, folder: Path) -> float:
    """The largest error. Raises an exception unless the model is one engine."""
    calls = [subject.arguments(*sizes) for sizes in subject.sizes]
    feeds = [tensors_of(call, "_") for call in calls]
    ranges = {name: [tuple(feed[name].shape) for feed in feeds[:3]] for name in feeds[0]}
    options = {"example_inputs": calls[1], "require_full_offload": True}
    if subject.refused:  # Given the range, compiling would refuse it as a whole.
        options["shapes"] = {name: (*feeds[0][name].shape[:2], None, None) for name in ranges}
    else:
        options["shape_ranges"] = ranges
    tvm_tensorrt.compile_model(subject.model, folder / "model.so", **options)
    library, errors = tvm_tensorrt.load_library(folder / "model.so"), []
    for call, feed in zip(calls, feeds, strict=True):
        got, wanted = library.run(feed), tensors_of(subject.model(**copy.deepcopy(call)), ".")
        shapes = [{name: tuple(x.shape) for name, x in each.items()} for each in (got, wanted)]
        assert shapes[0] == shapes[1], shapes
        errors += [abs(got[name] - x.numpy()).max() / x.abs().max() for name, x in wanted.items()]
    for sizes in subject.refused:
        with pytest.raises(tvm_tensorrt.ModelError, match="PyTorch traced the model for"):
            library.run(subject.arguments(*sizes))
    return float(torch.tensor(errors).max())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(SUBJECTS))
    parser.add_argument("--published", action="store_true")
    arguments = parser.parse_args()
    os.environ["TVM_TENSORRT_SIMULATE"] = "1"
    passed = []
    for name in arguments.names:
        torch.manual_seed(0)
        try:
            with tempfile.TemporaryDirectory() as folder:
                error = compare(SUBJECTS[name](arguments.published), Path(folder))
        except tvm_tensorrt.Error as refusal:
            print(f"{name}: {refusal}", flush=True)
        else:
            print(f"{name}: one engine, with an error of {error:.0e}", flush=True)
            passed += [name] * (error <= TOLERANCE)
    return int(passed != arguments.names)


if __name__ == "__main__":
    sys.exit(main())
