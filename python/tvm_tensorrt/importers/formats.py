"""Tells what a file is: by its content first, and by its extension where that leaves a doubt."""

import os
import re
import sys
import zipfile
from pathlib import Path
from typing import Any, Literal

from ..errors import ModelError

Format = Literal["onnx", "saved_model", "graphdef", "keras", "h5", "tflite", "pt2"]

TITLES: dict[Format, str] = {
    "onnx": "ONNX model",
    "saved_model": "TensorFlow SavedModel",
    "graphdef": "TensorFlow GraphDef",
    "keras": "Keras model",
    "h5": "Keras HDF5 model",
    "tflite": "TFLite model",
    "pt2": "torch.export program",
}
_EXTENSIONS: dict[str, Format] = {
    ".onnx": "onnx",
    ".pb": "graphdef",
    ".pbtxt": "graphdef",
    ".keras": "keras",
    ".h5": "h5",
    ".hdf5": "h5",
    ".tflite": "tflite",
    ".pt2": "pt2",
}
_ACCEPTED = "Models are .onnx, .pb, .keras, .h5, .tflite and .pt2 files, and SavedModel folders."
_SAVED_MODEL_FILES = ("saved_model.pb", "saved_model.pbtxt")
ELF = b"\x7fELF"


def head(path: Path) -> bytes:
    """The first bytes of a file. Refuses one that is missing, empty or a stand-in for the file."""
    try:
        with open(path, "rb") as file:
            start = file.read(512)
    except FileNotFoundError:
        raise ModelError(f"{path}: no such file") from None
    except OSError as error:
        raise ModelError(f"{path}: cannot be read: {error.strerror}") from None
    if not start:
        raise ModelError(f"{path}: the file is empty")
    if start.startswith(b"version https://git-lfs."):
        raise ModelError(
            f"{path}: this is a Git LFS pointer, not the file itself\n"
            "Run `git lfs pull` in its repository."
        )
    if re.match(rb"\s*<(!doctype html|html)", start, re.IGNORECASE):
        raise ModelError(f"{path}: this is a web page; download the raw file instead")
    return start


def is_library(path: str | os.PathLike) -> bool:
    """Whether this is a compiled library and not a model."""
    return not os.path.isdir(path) and head(Path(path)).startswith(ELF)


def name_of(model: Any) -> Path:
    """A model's path, or what messages call one that is in memory."""
    return Path(model if isinstance(model, str | os.PathLike) else f"<{type(model).__name__}>")


def _is_a(model: Any, module: str, name: str) -> bool:
    return module in sys.modules and isinstance(model, getattr(sys.modules[module], name))


def is_torch_module(model: Any) -> bool:
    return _is_a(model, "torch.nn", "Module")


def format_of_object(model: Any) -> Format:
    if _is_a(model, "onnx", "ModelProto"):
        return "onnx"
    if _is_a(model, "torch.export", "ExportedProgram") or is_torch_module(model):
        return "pt2"
    raise TypeError(
        "a model is a path, an onnx.ModelProto, a torch.export.ExportedProgram or a "
        f"torch.nn.Module, not {type(model).__name__}"
    )


def detect(path: Path) -> tuple[Format, Path]:
    """A model's format, and the path to give its reader."""
    if path.is_dir():
        return "saved_model", _saved_model(path)
    start = head(path)
    if path.name in _SAVED_MODEL_FILES:
        return "saved_model", _saved_model(path.parent)
    return _file_format(path, start), path


def _saved_model(folder: Path) -> Path:
    graphs = [folder / name for name in _SAVED_MODEL_FILES if (folder / name).exists()]
    if not graphs:
        inner = sorted(found.parent for found in folder.glob("*/saved_model.pb"))
        hint = f"Did you mean {inner[-1]}?" if inner else _ACCEPTED
        raise ModelError(f"{folder}: this folder has no saved_model.pb\n{hint}")
    head(graphs[0])
    for part in folder.glob("variables/variables.*"):
        if part.stat().st_size:
            head(part)
    return folder


def _file_format(path: Path, start: bytes) -> Format:
    if start[4:8] == b"TFL3":
        return "tflite"
    if start.startswith(b"\x89HDF\r\n\x1a\n"):
        return "h5"
    if start.startswith(b"PK\x03\x04"):
        return _archive_format(path)
    if start.startswith(ELF):
        raise ModelError(f"{path}: this is a compiled library, not a model\n{_ACCEPTED}")
    # Protocol buffers have no signature, but writers put the first field first: ONNX's is its IR
    # version, and a GraphDef's is a node, whose own first field is its name.
    if re.match(rb"\x08[\x03-\x3f][\x12\x1a\x22\x28\x32\x3a]", start):
        return "onnx"
    if re.match(rb"\x0a[\x80-\xff]*[\x00-\x7f]\x0a|\s*(#.*\s*)*node\s*\{", start):
        return "graphdef"
    claimed = _EXTENSIONS.get(path.suffix.lower())
    if claimed == "onnx":
        return "onnx"
    if claimed:
        raise ModelError(f"{path}: the content is not that of a {TITLES[claimed]}")
    raise ModelError(f"{path}: not a model in a known format\n{_ACCEPTED}")


def _archive_format(path: Path) -> Format:
    try:
        with zipfile.ZipFile(path) as archive:
            names = {name.rpartition("/")[2] for name in archive.namelist()}
    except zipfile.BadZipFile:
        raise ModelError(f"{path}: the archive is cut short or damaged") from None
    if "config.json" in names and any(name.startswith("model.weights.") for name in names):
        return "keras"
    if names & {"archive_format", "serialized_exported_program.json"}:
        return "pt2"
    if "data.pkl" in names:
        raise ModelError(
            f"{path}: this is a PyTorch checkpoint or TorchScript file, not an exported program\n"
            "Save the model with torch.export.save(torch.export.export(model, args), 'model.pt2'),"
            " or with torch.onnx.export."
        )
    what = "NumPy arrays" if all(name.endswith(".npy") for name in names) else "other files"
    raise ModelError(f"{path}: this archive holds {what}, not a model\n{_ACCEPTED}")
