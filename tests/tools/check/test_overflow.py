import numpy as np
import onnx
import pytest

from tests.models.test_half import GATED, OVERFLOWS


def test_check_names_an_overflow_and_its_flag_cures_it(cli):
    model = GATED.model()
    next(node for node in model.graph.node if node.op_type == "Mul").name = "big[0,1]"
    onnx.save(model, "m.onnx")
    check = ("check", "m.onnx", "--precision", "fp16", "--simulate")
    result = cli(*check)
    assert result.status == 1 and "overflowed" in result.out
    assert r"--keep-in-fp32 'big[0\,1]' " in result.out
    cli(*check, "--keep-in-fp32", r"big[0\,1]").ok()


@pytest.mark.once
def test_a_library_that_overflows_is_found_out_by_run_and_by_check(cli):
    onnx.save(OVERFLOWS.model(), "m.onnx")
    np.savez("x.npz", **OVERFLOWS.feeds()[0])
    cli("compile", "m.onnx", "-o", "m.so", "--precision", "fp16").ok()
    assert "'y' is not finite" in cli("run", "m.so", "-i", "x.npz", "--simulate").ok().err
    check = ("check", "m.onnx", "--simulate", "--json")
    found = cli(*check, "--library", "m.so", "--inputs", "x.npz").json["mismatch"]
    assert (found["stage"], found["name"]) == ("overflow", "big")
    assert cli(*check, "--precision", "fp16", "--calibration", "x.npz").ok().json["passed"]
