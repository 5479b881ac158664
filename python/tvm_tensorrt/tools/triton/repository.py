"""The files of one model in a repository."""

import shutil
from pathlib import Path
from typing import Any

from ... import runtime
from ...library.files import atomic_folder
from .config import Config

LIBRARY_FILE = "library.so"  # Python would import a model.so in the place of model.py.

_MODEL_PY = f'''\
"""Serves {LIBRARY_FILE}. Triton's Python needs tvm-tensorrt, and the TVM that compiled it."""

from tvm_tensorrt.tools.triton.backend import LibraryModel


class TritonPythonModel(LibraryModel):
    pass
'''


def write_model(folder: Path, config: Config, library: Path, region: Any = None) -> None:
    """With a `region`, its plan is written instead of the library."""
    text = config.text()
    with atomic_folder(folder) as partial:
        (partial / "config.pbtxt").write_text(text)
        version = partial / "1"
        version.mkdir()
        if region is None:
            (version / "model.py").write_text(_MODEL_PY)
            shutil.copyfile(library, version / LIBRARY_FILE)
        else:
            (version / "model.plan").write_bytes(runtime.plan_of(region) or b"")
