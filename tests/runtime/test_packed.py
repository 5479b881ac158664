"""Constants of 4 bits stay two to a byte, from Python to the driver and the export."""

import ml_dtypes
import numpy as np
import pytest

from tests.runtime.exports import split_sections
from tvm_tensorrt import runtime
from tvm_tensorrt.ir.graph import FORMAT, VERSION, Graph

pytestmark = pytest.mark.once

VALUES = np.array([1, -2, 7, -8, 3], ml_dtypes.int4)
PACKED = np.array([0xE1, 0x87, 0x03], np.uint8)


def dequantizing(array, inputs=()):
    weight = {"name": "layers.0/q_proj.weight", "dtype": "int4", "shape": [5]}
    layer = {"kind": "dequantize", "name": "widen", "inputs": [weight["name"], "scale"]}
    document = {
        "format": FORMAT,
        "version": VERSION,
        "name": "region",
        "inputs": list(inputs),
        "constants": [weight, {"name": "scale", "dtype": "float32", "shape": []}],
        "layers": [{**layer, "outputs": [{"name": "y", "dtype": "float32", "shape": [5]}]}],
        "outputs": ["y"],
    }
    return Graph(document, [array, np.array(0.5, np.float32)])


@pytest.mark.parametrize("array", [VALUES, PACKED], ids=["elements", "packed"])
def test_the_export_holds_two_elements_in_a_byte(array):
    saved = runtime.save_module(runtime.create_module(dequantizing(array)))
    assert split_sections(saved)[-2] == PACKED.tobytes()
    assert runtime.save_module(runtime.load_module(saved)) == saved


def test_packed_bytes_reach_the_driver_with_no_copy(spy):
    assert runtime.create_module(dequantizing(PACKED))["build"]()
    assert spy.constants[0].ctypes.data == PACKED.ctypes.data


@pytest.mark.parametrize(
    ("graph", "message"),
    [
        (dequantizing(np.zeros(5, np.uint8)), "takes 3 bytes, but it has 5"),
        (dequantizing(np.zeros(3, np.int8)), "declared int4, but its array is int8"),
        (dequantizing(PACKED, [{"name": "x", "dtype": "int4", "shape": [2]}]), "'x' is int4"),
    ],
)
def test_a_misfit_is_refused(graph, message):
    with pytest.raises(ValueError, match=message):
        runtime.create_module(graph)
