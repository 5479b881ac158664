"""Files of each version of the formats, which every later release must read. Never regenerate them.

The graph has every kind of layer, and values.npz has what the simulator then computed. Version 2's
adds a guard and two options, and version 3's the hidden tensors. The stored plans are a placeholder
of the flavour "sample", since a real one holds for one TensorRT only. Version 4 has a graph of its
own: a cache, and attention to it with a mask and with each kind of causality.
"""

import json

import numpy as np
import pytest

from tests.runtime.exports import SAMPLES, split_sections
from tests.runtime.graphs import invoke
from tvm_tensorrt import runtime
from tvm_tensorrt.ir.graph import Graph

pytestmark = pytest.mark.once

DOCUMENTS = {n: json.loads((folder / "graph.json").read_text()) for n, folder in SAMPLES.items()}
VALUES = dict(np.load(SAMPLES[1] / "values.npz"))
CONSTANTS = [VALUES[entry["name"]] for entry in DOCUMENTS[1]["constants"]]
OUTPUTS = DOCUMENTS[1]["outputs"]

each_version = pytest.mark.parametrize("version", SAMPLES)


def load(version, name):
    if name.endswith(".json"):
        return runtime.create_module(Graph(DOCUMENTS[version], CONSTANTS))
    return runtime.load_module((SAMPLES[version] / name).read_bytes())


@each_version
@pytest.mark.parametrize("name", ["graph.json", "graph.bin", "both.bin"])
def test_a_stored_graph_computes_what_it_did(simulate, version, name):
    outputs = [np.zeros_like(VALUES[output]) for output in OUTPUTS]
    invoke(load(version, name), VALUES["x"], *outputs, name="sample")
    for output, result in zip(OUTPUTS, outputs, strict=True):
        np.testing.assert_allclose(result, VALUES[output], rtol=1e-4, atol=1e-5)


def test_stored_attention_and_its_cache_compute_what_they_did(simulate):
    folder = SAMPLES[1].with_name("version4")
    module = runtime.load_module((folder / "graph.bin").read_bytes())
    values, signature = np.load(folder / "values.npz"), json.loads(module["get_signature"]())
    inputs, expected = ([values[x["name"]] for x in signature[k]] for k in ("inputs", "outputs"))
    outputs = [*map(np.zeros_like, expected)]
    invoke(module, *inputs, *outputs, name="sample")
    for result, wanted in zip(outputs, expected, strict=True):
        np.testing.assert_allclose(result, wanted, rtol=1e-4, atol=1e-5)


@each_version
@pytest.mark.parametrize("name", ["both.bin", "plan.bin"])
def test_a_stored_plan_and_signature_come_back(version, name):
    module = load(version, name)
    signature = json.loads(module["get_signature"]())
    assert module["get_plan"]() == b"not a real plan"
    assert [output["name"] for output in signature["outputs"]] == OUTPUTS
    assert signature["inputs"][0]["profile"]["max"] == [4, 2, 4, 4]


@pytest.mark.parametrize("name", ["graph.json", "graph.bin", "both.bin", "plan.bin"])
def test_stored_guards_and_options_come_back(name):
    module = load(2, name)
    options = json.loads(module["get_signature"]())["options"]
    assert (options["gpus"], options["optimization_level"]) == (["sm_86", "sm_89"], 2)
    with pytest.raises(ValueError, match="the batch must not be 3"):
        module["output_shapes"]([(3, 2, 4, 4)])


@pytest.mark.parametrize("name", ["graph.json", "graph.bin", "both.bin", "plan.bin"])
def test_stored_hidden_tensors_come_back_apart_from_the_callers(name):
    signature = json.loads(load(3, name)["get_signature"]())
    assert [entry["name"] for entry in signature["inputs"]] == ["x"]
    assert signature["draws"] == {"key": "key", "next_key": "next_key"}
    assert signature["checks"] == {"fault": "fault", "messages": ["an index is out of range"]}


@pytest.mark.parametrize(
    "change",
    [
        {"draws": {"key": "x", "next_key": "next_key"}},
        {"draws": {"key": "key", "next_key": "fault"}},
        {"inputs": [DOCUMENTS[3]["inputs"][0], DOCUMENTS[3]["inputs"][1] | {"shape": [5]}]},
        {"outputs": [*OUTPUTS, "fault", "next_key"]},
    ],
)
def test_a_hidden_tensor_needs_its_place_and_its_type(change):
    with pytest.raises(ValueError, match=r"the hidden tensor '\w+' must be int"):
        runtime.create_module(Graph(DOCUMENTS[3] | change, CONSTANTS))


@each_version
def test_the_layout_is_the_documented_one(version):
    saved = runtime.save_module(load(version, "both.bin"))
    manifest, plan, graph, *constants = split_sections(saved)
    assert json.loads(manifest)["plan"]["flavour"] == "sample"
    assert plan == b"not a real plan"
    assert json.loads(graph)["layers"] == DOCUMENTS[version]["layers"]
    assert constants == [array.tobytes() for array in CONSTANTS]
