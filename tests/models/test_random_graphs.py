"""A quick run of the random graphs. Seeds differ in what they draw."""

import re

import onnx
import pytest

from conformance.random_graphs.__main__ import check
from conformance.random_graphs.generate import generate

pytestmark = pytest.mark.usefixtures("simulate")


@pytest.mark.parametrize(
    "seed", [*range(24), 258, 471, 510, 1161, 6159, 6647, 648, 1092, 1167, 1587, 1832, 2763, 3643]
)
def test_a_random_graph_is_right(seed):
    result = check(str(seed))
    assert result["status"] in ("offloaded", "partly", "in TVM"), result


@pytest.mark.parametrize("seed", [*range(6), 113])
def test_a_random_graph_is_right_with_poison_in_its_padding(seed):
    result = check(str(seed), selections=True)
    assert result["status"] in ("offloaded", "partly", "in TVM"), result


@pytest.mark.once
def test_the_graphs_mix_selections_loops_and_each_kind_of_quantization():
    texts = [onnx.printer.to_text(generate(seed).model) for seed in range(0, 360, 6)]
    mixed = [
        text
        for text in texts
        if "QuantizeLinear" in text
        and re.search("Loop|Scan", text)
        and re.search("Compress|NonZero|Unique|NonMaxSuppression", text)
    ]
    for kind in (r"\bint8", "uint8", "int16", "float8e4m3fn", "QuantizeLinear <axis"):
        assert any(re.search(kind, text) for text in mixed), kind


@pytest.mark.once
def test_the_graphs_have_branches_loops_masks_and_empty_inputs():
    samples = [generate(seed) for seed in range(3, 240, 4)]
    drawn = {node.op_type for sample in samples for node in sample.model.graph.node}
    assert {"If", "Loop", "Scan", "NonZero"} <= drawn
    sizes = {n for sample in samples for call in sample[1] for x in call.values() for n in x.shape}
    assert {0, 1} <= sizes
