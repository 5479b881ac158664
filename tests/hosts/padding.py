"""What the tests of padding share between the generations."""

import numpy as np

from tests.harness import QUICK_TARGET, T, assert_close, offloaded
from tvm_tensorrt.hosts import api
from tvm_tensorrt.ir.graph import all_layers

# Four boxes overlap by exactly a half or not at all, one is flipped, and one has no area.
BOXES = np.float32(
    [[0, 0, 2, 2], [0, 0, 2, 1], [5, 5, 7, 7], [7, 6, 5, 5], [0, 0, 2, 2.1], [3, 3, 3, 3]]
)
SCORES = np.float32([[0.9, 0.8, 0.7, 0.7, 0.95, 0.4], [-0.2, -0.1, 0.6, 0.1, -2, 0]])
# In the second image: a large box, one that is partly outside, and one smaller than a pixel.
REGIONS = np.float32([[1, 1, 2, 11, 9.5], [1, -2, 0.5, 4, 20], [1, 3, 3, 3.2, 3]])


def some_none_all(*shape):
    """Inputs of which some, none and all are above 0."""
    x = T(*shape).array()
    return [[x], [-abs(x)], [abs(x)]]


def agrees(mod, samples, left, regions=1, **options):
    """Asserts the offload, and plain TVM's results for each list of inputs."""
    ours = api.build(offloaded(mod, dict.fromkeys(left, ""), regions, **options))
    plain = api.build(mod, QUICK_TARGET)
    for inputs in samples:
        assert_close(api.run(ours, inputs), api.run(plain, inputs))


def precise_operations(mod):
    """Of the layers that mixed precision is told to leave alone, in blocks too."""
    (graph,) = api.region_graphs(api.partition_for_tensorrt(mod)).values()
    return {x["attrs"].get("operation") for x in all_layers(graph.document) if x.get("precise")}
