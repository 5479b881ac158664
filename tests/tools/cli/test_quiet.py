import logging
import os
import warnings

import pytest

from tests.support import write_onnx
from tvm_tensorrt.tools.cli import console

# TVM warns of each cube that it compiles, and TensorRT has no float64.
CUBE = "g (double[4] x) => (double[4] y) <double k = {3}> { y = Pow(x, k) }"


def test_tvms_warnings_appear_only_with_verbose(cli):
    write_onnx("m.onnx", CUBE)
    quiet = cli("compile", "m.onnx", "-o", "m.so", "-q").ok().err
    assert quiet == "warning: nothing is offloaded, so the library does not use TensorRT\n"
    assert "Detected pow" in cli("compile", "m.onnx", "-o", "m.so", "-v").ok().err


@pytest.mark.once
def test_all_that_is_not_tvms_is_shown(capfd, caplog):
    speak = "warnings.warn(__name__); logging.getLogger('topi').warning(__name__)"
    with console.configured(quiet=False, verbose=False):
        warnings.simplefilter("always")
        for name in ("tvm.topi", "tvm_tensorrt.x"):
            exec(speak, {"__name__": name, "warnings": warnings, "logging": logging})
        os.write(2, b"[12:00:01] /src/op.cc:9: Warning: one\n  and more\nLLVM ERROR: two\n")
    assert capfd.readouterr().err == "warning: tvm_tensorrt.x\nLLVM ERROR: two\n"
    assert caplog.messages == ["tvm_tensorrt.x"]
