"""Runs the README's `sh` and `python` blocks in order, in a folder with a model and its inputs.

A comment on the line before a block skips it (`<!-- not run -->`), or limits it to one generation
of TVM (`<!-- relay -->`, `<!-- relax -->`).
"""

import re
import shlex
import shutil
from pathlib import Path

import numpy as np

from tests.support import MODELS, SCALED_TANH, assert_close
from tvm_tensorrt.hosts.detection import generation

ROOT = Path(__file__).parents[3]
BLOCK = re.compile(r"^(?:<!-- ([\w ]+) -->\n)?```(sh|python)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def test_the_examples_run(cli, monkeypatch):
    monkeypatch.setenv("TVM_TENSORRT_SIMULATE", "1")
    recorded = np.load(MODELS / "e_cnn.npz")
    shutil.copy(MODELS / "e_cnn.onnx", "model.onnx")
    np.savez("in.npz", x=recorded["x"])
    namespace, commands = {}, []
    for mark, language, code in BLOCK.findall((ROOT / "README.md").read_text()):
        assert mark in ("", "not run", "relay", "relax")
        if mark not in ("", generation()):
            continue
        if language == "python":
            exec(compile(code, "README.md", "exec"), namespace)
            continue
        for line in code.replace("\\\n", " ").splitlines():
            program, *arguments = shlex.split(line, comments=True)
            assert program == "tvm-tensorrt", f"mark this block as not run: {line}"
            cli(*arguments).ok()
            commands.append(arguments[0])
    assert commands[:3] == ["compile", "check", "run"] and "mod" in namespace
    assert_close(*np.load("out.npz").values(), recorded["y"])


def test_the_manual_shows_the_plugin_that_is_tested():
    assert SCALED_TANH.strip() in (ROOT / "docs" / "models.md").read_text().replace(
        "\n\n\n", "\n\n"
    )
