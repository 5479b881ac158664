"""The graph reader refuses what is malformed, by name."""

import copy
import json
import re

import numpy as np
import pytest

from tests.runtime.graphs import Writer, adder, random
from tests.runtime.native import ROOT
from tvm_tensorrt import runtime
from tvm_tensorrt.ir.graph import Graph
from tvm_tensorrt.runtime.library import function

pytestmark = pytest.mark.once

DROP = object()


def convolution():
    writer = Writer("net")
    x = writer.input("x", [-1, 3, 8, 8], sample=[1, 3, 8, 8])
    kernel, bias = writer.constant(random(2, 3, 1, 1)), writer.constant(random(2))
    writer.relu(writer.conv(x, kernel, [-1, 2, 8, 8], bias))
    return writer.graph()


def edited(graph, path, value):
    document = copy.deepcopy(graph.document)
    *parents, last = (int(key) if key.isdigit() else key for key in path.split("."))
    owner = document
    for key in parents:
        owner = owner[key]
    if value is DROP:
        del owner[last]
    else:
        owner[last] = value
    return Graph(document, graph.constants)


def create_from_text(text):
    return function("tvm_tensorrt.create_module")(text, [])


def profile(low, best, high):
    return {"min": [low, 3, 8, 8], "opt": [best, 3, 8, 8], "max": [high, 3, 8, 8]}


@pytest.mark.parametrize(
    ("path", "value", "message"),
    [
        ("format", "other", "'format' must be"),
        ("version", 5, "version 5.*Upgrade"),
        ("version", 0, "no format version 0"),
        ("version", "1", "'version' must hold whole numbers"),
        ("options.gpus", ["sm_8x"], "'sm_8x', which is no architecture"),
        ("options.optimization_level", 6, "0 to 5"),
        ("options.int4", True, "unknown option 'int4'"),
        ("options.workspace", -1, "negative"),
        ("options.export", "all", "'both', 'graph' or 'plan'"),
        ("options.export", "plan", "input 'x' has unknown dimensions.*shape_ranges"),
        ("inputs", {}, "'inputs' must be a list"),
        ("inputs.0.dtype", "float64", "'x'.*float64"),
        ("inputs.0.shape", [1] * 9, "limit of 8"),
        ("inputs.0.shape", [-2, 3, 8, 8], "size -2"),
        ("inputs.0.shape", [2**62, 2**62, 8, 8], "limit of .* elements"),
        ("inputs.0.name", "a\0b", "NUL"),
        ("inputs.0.name", "n" * 5000, "limit of 4096 bytes"),
        ("inputs.0.sample", [1, 4, 8, 8], r"'sample' is \(1, 4, 8, 8\)"),
        ("inputs.0.dim_names", ["n"], "one entry for each"),
        ("inputs.0.profile", profile(4, 2, 8), "min <= opt <= max"),
        ("constants.0.shape", [2, 3, 2, 2], "'c0'.*takes 96 bytes, but it has 24"),
        ("constants.0.shape", [-1, 3, 1, 1], "unknown dimension"),
        ("constants.0.dtype", "int32", "declared int32, but its array is float32"),
        ("constants.1", DROP, "declares 1 constants, but 2"),
        ("constants.1.name", "x", "'x' is defined twice"),
        ("constants.0.shape", [3, 2, 1, 1], "one value per output channel"),
        ("constants.0.shape", [2, 3], "must have rank 4"),
        ("layers.0.kind", "plugin", "'convolution_0': unknown kind 'plugin'"),
        ("layers.0.inputs", ["t1"], "'t1' is used before"),
        ("layers.0.inputs", [None], "input 0 is missing"),
        ("layers.0.inputs", ["x", "c0"], "both a weight and an input"),
        ("layers.0.weights.kernel", DROP, "kernel is missing"),
        ("layers.0.weights.kernel", "x", "'x' is not a constant"),
        ("layers.0.weights.scale", "c1", "no weight 'scale'"),
        ("layers.0.attrs.stride", DROP, "'stride' is missing"),
        ("layers.0.attrs.stride", [1], "2-D or 3-D"),
        ("layers.0.attrs.dilation", [1, 1, 1], "'dilation' must have 2"),
        ("layers.0.attrs.groups", 0, "positive"),
        ("layers.0.attrs.groups", 2**32 + 1, "out of range"),
        ("layers.0.attrs.padding", [1, 1], "no attribute 'padding'"),
        ("layers.1.inputs", ["t0", "t0"], "at most 1 inputs"),
        ("layers.1.attrs.alpha", "big", "'alpha' must be a number"),
        ("layers.1.name", "convolution_0", "another layer has this name"),
        ("layers.1.outputs", [], "has 1 outputs, not 0"),
        ("outputs", [], "no output"),
        ("outputs", ["x"], "not the output of a layer"),
        ("outputs", ["t1", "t1"], "listed twice"),
    ],
    ids=lambda value: value[:24] if isinstance(value, str) else "",
)
def test_a_malformed_graph_is_refused(path, value, message):
    with pytest.raises(ValueError, match=f"region 'net': .*{message}"):
        runtime.create_module(edited(convolution(), path, value))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (b"", "not JSON"),
        (b"[]", "not a JSON object"),
        (b'{"format": "tvm-te', "cut short"),
        (b'{"name": "\xff"}', "not UTF-8"),
        (b'{"a":' * 10**6, "nested past"),
        (b'{"a":"\\"", "b":' + b"[" * 10**6, "nested past"),
    ],
    ids=range(6),
)
def test_text_that_is_no_document_is_refused(text, message):
    with pytest.raises(ValueError, match=message):
        create_from_text(text)


def test_a_document_past_the_size_limit_is_refused():
    with pytest.raises(ValueError, match="past the limit of 67108864"):
        create_from_text(b" " * (2**26 + 1))


def test_profiles_are_on_all_unknown_inputs_or_none():
    writer = Writer()
    x = writer.input("x", [-1], profile={"min": [1], "opt": [2], "max": [4]})
    writer.binary("sum", x, writer.input("y", [-1]))
    with pytest.raises(ValueError, match="input 'y' has no profile"):
        writer.module()


def test_a_region_cannot_hide_a_module_function():
    with pytest.raises(ValueError, match="cannot be named 'build'"):
        runtime.create_module(adder([1], name="build"))


def test_the_graph_comes_back_as_it_went_in():
    graph = edited(convolution(), "name", 'r\u00e9gion "[{\U0001f600')
    module = runtime.load_module(runtime.save_module(runtime.create_module(graph)))
    assert module["get_graph"]() == graph.to_json()
    assert runtime.stats(module)["name"] == graph.name


def test_the_example_in_the_docs_builds(simulate):
    page = (ROOT / "docs/internals/formats.md").read_text()
    document = json.loads(re.search(r"```json\n(.*?)```", page, re.S)[1])
    assert runtime.create_module(Graph(document, [np.ones((1, 32, 3, 3), "float32")]))["build"]()
