"""PyTorch's operators, with the arguments that an importer is likely to misread."""

import re

import pytest

torch = pytest.importorskip("torch")

from tests.importers.torch.programs import Net, assert_same, compiled, noise  # noqa: E402
from tvm_tensorrt import ModelError, load_model  # noqa: E402

pytestmark = pytest.mark.usefixtures("simulate")

f = torch.nn.functional
X = noise(2, 4, 6, 7)


def assert_offloaded_and_equal(folder, calls, shape=X.shape, *others):
    """One program holds all the calls, since each export takes seconds."""
    library = compiled(folder, Net(calls), {"x_0": shape}, example_inputs=X)
    for x in (X, *others):
        for (name, expected), result in zip(calls(x).items(), library(x), strict=True):
            assert_same(result, expected, name)


def test_results_equal_torch(tmp_path):
    attention = f.scaled_dot_product_attention

    def calls(x):
        whole, mask = (x * 4).long(), x[:, :1, :, :6] > 1
        index = torch.tensor([[0, -2], [3, -1]])
        pairs = torch.view_as_complex(x.reshape(2, -1, 2))
        return {
            "alpha": torch.add(x, x * x, alpha=3) * torch.rsub(x, 1.5, alpha=2),
            "integer by fraction": whole * 0.5 + whole / 3,
            "integer against fraction": (whole >= 0.5).float(),
            "rounded division": whole // 3 + 100 * torch.div(whole, 3, rounding_mode="trunc"),
            "integer clamp": whole.clamp(max=2),
            "mixed cat": torch.cat([whole, torch.zeros(0), x], 1),
            "empty part": torch.cat([x, x[..., 99:]], -1),
            "count": (x > 0).cumsum(1),
            "selu": f.selu(x),
            "last": x[:, -1] + 2 * x[:, -2],
            "negative index": x[:, index],
            "separate indices": x[:, index, :, index],
            "adjacent indices": x[:, index, index[0]],
            "extremes": x.logsumexp(1) + x.min(1).values,
            "plain group norm": f.group_norm(x, 2),
            "nearest": f.interpolate(x, size=(9, 10)),
            "fractional factor": f.interpolate(x, scale_factor=1.5, mode="bilinear"),
            "scaled attention": attention(x, x[:, :2], -x[:, 2:], scale=0.7, enable_gqa=True),
            "causal attention": attention(x[:, :, :4], x, x, is_causal=True),
            "masked attention": attention(x, x, x, mask).transpose(1, 2).reshape(2, 6, -1),
            "biased attention": attention(x, x, x, mask.float().log()),
            "attention without heads": attention(x[0], x[1], x[1], mask[0]),
            "attention with one key": attention(x, x[:1], x[:1, :1]),
            "quadrants": torch.atan2(whole, whole.flip(1)),
            "sum of truths": torch.add(x > 0, x < -1, alpha=True),
            "added rows": x.index_add(1, torch.tensor([1, 1, 3]), x[:, :3]),
            "divisor": f.avg_pool2d(x, 2, 1, 1, divisor_override=3),
            "adaptive maximum": sum(f.adaptive_max_pool2d(x, (4, 3), return_indices=True)),
            "adaptive mean": f.adaptive_avg_pool3d(x, (3, 1, 5)),
            "batch statistics": f.batch_norm(x, x.new_zeros(4), x.new_ones(4), training=True),
            "stable order": whole.sort(stable=True, descending=True).indices,
            "stacked": torch.hstack([x[0, 0], x[1, 1]]) + x.amax(),
            "buckets": torch.bucketize(x, torch.tensor([-1.0, 0, 1])),
            "scattered mean": x.scatter_reduce(1, whole[:, :1].abs() % 4, -x, "mean"),
            "members": torch.isin(whole, index),
            "ignoring NaN": torch.fmax(x.log(), x.flip(0).log()).nan_to_num(),
            "sign of zero": torch.copysign(x, x.flip(0) * 0),
            "same index twice": x.sum().max(0)[1] + x.kthvalue(2, 1).indices,
            "axis of a scalar": x.sum().topk(1).values.amax(0).mean(-1) + (x.max() > 0).all(0),
            "integers as floats": whole.angle() + whole.isfinite(),
            "distances": torch.cdist(x[0], x[1]),
            "complex product": torch.view_as_real(pairs * pairs.flip(0)),
        }

    assert_offloaded_and_equal(tmp_path, calls)


@pytest.mark.parametrize("batch", [2, None])
def test_assignments_by_index_equal_torch(tmp_path, batch):
    i, j, whole = torch.tensor([3, 0, -3]), torch.tensor([1, 6, 2]), slice(None)

    def assigned(x, index, values):
        y = x * 2
        y[index] = values
        return y

    def calls(x):
        return {
            "apart": assigned(x, (whole, i, whole, j), x[:, :3, :, 0].transpose(0, 1) + 1),
            "last axis": assigned(x, (whole, whole, whole, j), 0.5),
            "broadcast": assigned(x, (whole, i), x[0, 0, 0]),
            "inner mask": assigned(x, (whole, x[0] > 0), 3.0),
            "outer mask": assigned(x, x[:, :, 0, 0] > 0, x[0, 0]),
            "copied rows": x.index_copy(2, torch.tensor([3]), x[:, :, :1]),
        }

    assert_offloaded_and_equal(tmp_path, calls, (batch, 4, 6, 7))


def test_results_equal_torch_at_unknown_sizes(tmp_path):
    kernel, table = noise(1, 2, 2, 2, 2, seed=1), noise(1, 4, 16, 1, seed=2)
    gain = torch.arange(1.0, 5)

    def calls(x):
        batch, _, height, width = x.shape
        return {
            "repeat": x[:, :1].repeat(2, batch, 1, 1, width),
            "pad and crop": f.pad(x, (8 - width, 1, 0, batch), value=3.0),
            "circular pad": f.pad(x, (1, 2, 0, 0), "circular"),
            "cubic": f.interpolate(x, scale_factor=2, mode="bicubic"),
            "halved": f.interpolate(x, scale_factor=0.5, mode="bilinear"),
            "nearest": f.interpolate(x, scale_factor=(2, 3), mode="nearest-exact"),
            "nearest in 3-D": f.interpolate(x[:, None], scale_factor=2),
            "nearest to a size": f.interpolate(x[..., ::2, ::2], size=(height, width)),
            "transposed in 3-D": f.conv_transpose3d(x[:, None], kernel, gain[:2], 2, 1, 1),
            "instance norm": f.instance_norm(x, weight=gain, bias=-gain),
            "variance": x.var((2, 3)),
            "product": x.prod(1),
            "global maximum": f.adaptive_max_pool2d(x, 1),
            "part of a table": f.conv2d(x + table[:, :, :height], table[:, :, :3]),
        }

    assert_offloaded_and_equal(tmp_path, calls, (None, 4, None, None), noise(3, 4, 9, 10))


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda x: f.dropout(x, training=True), r"aten.dropout .*: its dropout is active"),
        (lambda x: torch.special.bessel_j0(x), r"aten.special_bessel_j0 .*: PyTorch has no ONNX"),
        (lambda x: x[:, 1].as_strided((2, 2), (1, 2)), "aten.as_strided .*: its input is a view"),
    ],
)
def test_a_refusal_names_the_operator_and_its_line(call, words):
    with pytest.raises(ModelError, match=words) as refusal:
        load_model(Net(call), example_inputs=X)
    assert re.search(r" at \S+/(programs|test_operators).py:\d+: ", str(refusal.value))


def test_a_result_that_the_exporter_gives_another_type_is_refused():
    with pytest.raises(ModelError, match=r"makes output: \w+\[2\] of output: \w+\[2\]"):
        load_model(Net(lambda x: (x > 0).square()), example_inputs=noise(2))
