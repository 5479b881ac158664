"""torch.compile with our backend."""

import contextlib
import subprocess
import sys
import warnings

import pytest

torch = pytest.importorskip("torch")

import tvm_tensorrt  # noqa: E402
from tests.importers.torch.programs import assert_same, noise  # noqa: E402
from tvm_tensorrt import runtime  # noqa: E402
from tvm_tensorrt.torch_backend.weights import Weights  # noqa: E402

PROGRAM = """
import torch

torch.manual_seed(0)
net, x = torch.nn.Linear(8, 4), torch.randn(2, 8)
fast = torch.compile(net, backend="tvm_tensorrt", options={"require_full_offload": True})
with torch.no_grad():
    torch.testing.assert_close(fast(x), net(x))

from tvm_tensorrt import runtime

stats = runtime.stats(runtime.live_modules()[-1])
"""


@pytest.fixture(autouse=True)
def inference(simulate):
    torch.manual_seed(0)
    with torch.no_grad():
        yield
    torch.compiler.reset()


def compiled(model, dynamic=None, **options):
    options = {"require_full_offload": True} | options
    return torch.compile(model, backend="tvm_tensorrt", dynamic=dynamic, options=options)


@contextlib.contextmanager
def new_regions():
    """Gives a function that returns the statistics of each region that has been loaded since."""
    before = runtime.live_modules()
    yield lambda: [runtime.stats(x) for x in runtime.live_modules()[len(before) :]]


class Broken(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = torch.nn.Linear(8, 4)

    def forward(self, x, count):
        y = self.linear(x).T
        torch._dynamo.graph_break()
        return {"y": y.T.view(-1)[:count] * 2, "rest": [None, y.shape[1] + 1]}


def test_shapes_change_and_graphs_break():
    net = Broken()
    fast = compiled(net)
    with new_regions() as regions:
        for rows, count in ((2, 3), (5, 4), (9, 7), (6, 2)):
            assert_same(fast(noise(rows, 8), count), net(noise(rows, 8), count))
        # Each graph is compiled for its first sizes, and then for all.
        assert sorted(stats["runs"] for stats in regions()) == [1, 1, 3, 3]


def test_other_weights_get_another_engine():
    first, second, x = torch.nn.Linear(8, 4), torch.nn.Linear(8, 4), noise(2, 8)
    call = compiled(lambda net, x: net(x))
    for net in (first, second, first):
        assert_same(call(net, x), net(x))
    for change in (first.weight.mul_, first.weight.data.mul_):
        change(2)
        with pytest.warns(RuntimeWarning, match="its weights have changed"):
            assert_same(call(first, x), first(x))


@pytest.mark.parametrize("owner", ["PyTorch", "NumPy"])
def test_one_element_written_through_data_is_noticed_by_every_graph(owner):
    weight = noise(600, 500)
    weight = torch.from_numpy(weight.numpy()) if owner == "NumPy" else weight
    tensors = {0: weight, 1: noise(40)}
    with (
        pytest.warns(RuntimeWarning, match="1 MB") if owner == "NumPy" else contextlib.nullcontext()
    ):
        for index, x in tensors.items():
            watchers = Weights(tensors), Weights(tensors)
            x.numpy()  # This could write, but does not.
            assert not any(one.changed(tensors) for one in watchers)
            x.data.view(-1)[3] += 1
            assert all(index in one.changed(tensors) for one in watchers)


def test_weights_that_nobody_touches_are_not_read_again(monkeypatch):
    net, x = torch.nn.Linear(80, 80), noise(2, 80)
    fast = compiled(net)
    fast(x), fast(x)
    with monkeypatch.context() as patch:
        patch.delattr("tvm_tensorrt.torch_backend.weights._checksum")
        assert_same(net(x), fast(x))
    net.weight.data[3, 5] += 1
    with pytest.warns(RuntimeWarning, match="its weights have changed"):
        assert_same(fast(x), net(x))


def test_updates_and_views_behave_as_in_pytorch():
    def step(cache, x, scale):
        cache[1] = x * scale
        y = cache.cumsum(0)
        return cache[1:], y, y[0]

    fast = compiled(step, dynamic=True)
    for scale in (2.0, 0.5):
        ours, theirs = noise(3, 4), noise(3, 4)
        with torch.inference_mode():
            got, wanted = fast(ours, noise(4), scale), step(theirs, noise(4), scale)
            for tail, _, row in (got, wanted):
                tail += 1
                row += 1
        assert_same((ours, *got), (theirs, *wanted))


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (torch.nn.Linear(8, 4), "needs gradients"),
        (lambda x: torch.special.bessel_j0(x), "bessel_j0"),
    ],
)
def test_what_cannot_be_compiled_runs_in_pytorch_with_one_warning(function, words):
    x = noise(2, 8)
    with torch.enable_grad(), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        fast = compiled(function, require_full_offload=False)
        for _ in range(2):
            y = fast(x)
            assert_same(y, function(x))
            assert y.requires_grad == function(x).requires_grad
        with pytest.raises(tvm_tensorrt.ModelError, match=words):
            torch.compiler.reset()
            compiled(function)(x)
    (ours,) = [str(one.message) for one in caught if "tvm-tensorrt" in str(one.message)]
    assert words in ours


def test_an_unknown_option_is_an_error():
    with pytest.raises(Exception, match="unknown option 'use_fp61'"):
        compiled(torch.nn.ReLU(), use_fp61=True)(noise(2))


@pytest.mark.once
def test_a_second_process_builds_nothing(tmp_path, monkeypatch):
    monkeypatch.delenv("TVM_TENSORRT_CACHE")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    here = {}
    exec(PROGRAM, here)
    assert (here["stats"]["builds"], here["stats"]["cache_hits"]) == (1, 0)
    program = PROGRAM + 'assert (stats["builds"], stats["cache_hits"]) == (0, 1), stats'
    subprocess.run([sys.executable, "-c", program], check=True)
