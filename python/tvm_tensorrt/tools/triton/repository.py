"""The files of one model in a repository, among them its config.pbtxt."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ...errors import Error
from ...importers.model import TensorSpec
from ...library.files import atomic_folder

LIBRARY_FILE = "library.so"  # Python would import a model.so in the place of model.py.

_MODEL_PY = f'''\
"""Serves {LIBRARY_FILE}. Triton's Python needs tvm-tensorrt, and the TVM that compiled it."""

from tvm_tensorrt.tools.triton.backend import LibraryModel


class TritonPythonModel(LibraryModel):
    pass
'''


_TYPES = {"bool": "BOOL", "float16": "FP16", "float32": "FP32", "float64": "FP64"}
_TYPES |= {f"{u}int{bits}": f"{u.upper()}INT{bits}" for u in ("", "u") for bits in (8, 16, 32, 64)}
_TYPES_BY_BACKEND = {"python": _TYPES, "tensorrt": _TYPES | {"bfloat16": "BF16"}}


@dataclass(frozen=True)
class Config:
    """It has no name, so Triton takes the folder's."""

    backend: str
    inputs: Sequence[TensorSpec]
    outputs: Sequence[TensorSpec]
    max_batch_size: int = 0
    instances: int = 1
    profiles: int = 1

    def text(self) -> str:
        lines = [f'backend: "{self.backend}"', f"max_batch_size: {self.max_batch_size}"]
        if self.max_batch_size:
            lines.append("dynamic_batching { }")
        group = f"count: {self.instances}"
        if self.backend == "tensorrt" and self.profiles > 1:
            group += f" profile: [{', '.join(_string(str(i)) for i in range(self.profiles))}]"
        lines.append(f"instance_group {{ {group} }}")
        for role, specs in (("input", self.inputs), ("output", self.outputs)):
            lines += (f"{role} {{ {self._tensor(role, spec)} }}" for spec in specs)
        return "\n".join(lines) + "\n"

    def served_shape(self, spec: TensorSpec) -> list[int]:
        """As a client sees it, with -1 for an unknown size."""
        return [-1] * bool(self.max_batch_size) + (self._dims(spec) or [1])

    def _dims(self, spec: TensorSpec) -> list[int]:
        if spec.shape is None:
            return [-1]
        dims = spec.shape[bool(self.max_batch_size) :]
        return [size if isinstance(size, int) and size else -1 for size in dims]  # Triton has no 0.

    def _tensor(self, role: str, spec: TensorSpec) -> str:
        problem = f"Triton's {self.backend} backend cannot serve the {role} {spec.name!r}"
        types, dims = _TYPES_BY_BACKEND[self.backend], self._dims(spec)
        if spec.dtype not in types:
            raise Error(f"{problem}, which is {spec.dtype}\nCast it inside the model.")
        if not spec.name or "\0" in spec.name:
            raise Error(f"{problem} under that name")
        text = f"name: {_string(spec.name)} data_type: TYPE_{types[spec.dtype]} dims: {dims or [1]}"
        if dims or self.backend == "python":
            return text
        if not self.max_batch_size:
            raise Error(f"{problem}, which is a scalar\nUse the Python backend.")
        return text + " reshape { shape: [] }"


def _string(text: str) -> str:
    """A literal of protobuf's text format, in which nothing has a meaning of its own."""
    plain = set(range(32, 127)) - set(b'"\\')
    return '"' + "".join(chr(b) if b in plain else f"\\{b:03o}" for b in text.encode()) + '"'


def write_model(folder: Path, config: Config, library: Path, plan: bytes | None) -> None:
    """A `plan` is written instead of the library."""
    text = config.text()
    with atomic_folder(folder) as partial:
        (partial / "config.pbtxt").write_text(text)
        version = partial / "1"
        version.mkdir()
        if plan is None:
            (version / "model.py").write_text(_MODEL_PY)
            shutil.copyfile(library, version / LIBRARY_FILE)
        else:
            (version / "model.plan").write_bytes(plan)
