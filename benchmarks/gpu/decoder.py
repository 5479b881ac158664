"""Prepares the decoder's cases: SmolLM2-135M's architecture, with seeded weights."""

import zlib

from examples.llama import llama, profiles
from tests.gpu.bundle import Seeded
from tvm_tensorrt import explain, load_model, partition_for_tensorrt
from tvm_tensorrt.hosts.api import region_graphs

NAME = "smollm2"
CONFIG = {
    "hidden_size": 576, "intermediate_size": 1536, "vocab_size": 49152, "num_hidden_layers": 30,
    "num_attention_heads": 9, "num_key_value_heads": 3, "rms_norm_eps": 1e-5, "rope_theta": 100000,
    "tie_word_embeddings": True,
}  # fmt: skip
SMALL = CONFIG | {
    "hidden_size": 64, "intermediate_size": 32, "vocab_size": 50, "num_hidden_layers": 1,
    "num_attention_heads": 4, "num_key_value_heads": 2,
}  # fmt: skip


def seeded(name, shape):
    spread = (shape[1] ** -0.5, 0.0) if len(shape) > 1 else (0.05, 1.0)
    return Seeded(zlib.crc32(name.encode()), shape, *spread)


def cases(small, seeds):
    """Adds the weights' seeds to `seeds`."""

    def weights(name, shape):
        seeds.append(seeded(name, shape))
        return seeds[-1].array()

    prompt, capacity = (3, 6) if small else (128, 512)
    for precision, half in (("fp32", False), ("fp16", True)):
        print(f"{NAME}, {precision}", flush=True)
        module = load_model(llama(SMALL if small else CONFIG, weights, capacity, half))
        module = partition_for_tensorrt(module, use_fp16=half, shape_ranges=profiles(capacity))
        graph, *others = region_graphs(module).values()
        if others or explain(module).left_in_tvm:
            raise SystemExit(f"the model is not one region:\n{explain(module)}")
        case = {"model": NAME, "precision": precision, "prompt": prompt, "capacity": capacity}
        yield case | {"graph": graph.document, "constants": graph.constants}
