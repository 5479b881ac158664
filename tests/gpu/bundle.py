"""A small file of prepared inputs: JSON, in which an array is stored whole or as a seed."""

import hashlib
import json
import lzma
import struct
from dataclasses import asdict, dataclass

import numpy as np

from tvm_tensorrt.ir.graph import numpy_dtype

LIMIT = 4 * 2**20


@dataclass(frozen=True)
class Seeded:
    """Uniform noise with this mean and standard deviation."""

    seed: int
    shape: tuple
    deviation: float = 1.0
    mean: float = 0.0

    def array(self):
        # NumPy promises that this generator's values never change, unlike default_rng's.
        noise = np.random.RandomState(self.seed).random_sample(tuple(self.shape))
        return np.asarray((noise - 0.5) * (12**0.5 * self.deviation) + self.mean, np.float32)


def _forms(array):
    """What a compiler or an exporter may have made of a weight, apart from reshaping it."""
    for transposed in (False, True)[: 1 + (array.ndim == 2)]:
        for dtype in ("float32", "float16"):
            yield transposed, dtype, (array.T if transposed else array).astype(dtype)


def _key(array):
    return array.dtype.name, hashlib.sha1(array.tobytes()).digest()


def write(path, document, seeds=()):
    """Stores `document`, with each array in it that one of `seeds` gives replaced by that seed."""
    recipes = {
        _key(form): {"seeded": asdict(seeded), "transposed": transposed}
        for seeded in set(seeds)
        for transposed, _, form in _forms(seeded.array())
    }
    data = bytearray()

    def encode(array):
        key = _key(array := np.asarray(array))
        if key not in recipes:
            recipes[key] = {"offset": len(data)}
            data.extend(array.tobytes())
        return {"$array": recipes[key], "dtype": array.dtype.name, "shape": array.shape}

    text = json.dumps(document, default=encode, separators=(",", ":")).encode()
    packed = lzma.compress(struct.pack("<Q", len(text)) + text + data)
    if len(packed) >= LIMIT:
        raise ValueError(f"{len(packed)} bytes are too many: more of the arrays must be seeded")
    path.write_bytes(packed)


def read(path):
    """The document. Each array is a function that makes it, since a model's weights are large."""
    content = lzma.decompress(path.read_bytes())
    start = 8 + struct.unpack_from("<Q", content)[0]

    def make(entry):
        recipe, dtype, shape = entry["$array"], numpy_dtype(entry["dtype"]), entry["shape"]
        if "seeded" in recipe:
            array = Seeded(**recipe["seeded"]).array()
            array = array.T if recipe["transposed"] else array
        else:
            count = int(np.prod(shape))
            array = np.frombuffer(content, dtype, count, start + recipe["offset"])
        return array.astype(dtype, order="C").reshape(shape)

    return json.loads(
        content[8:start], object_hook=lambda e: (lambda: make(e)) if "$array" in e else e
    )
