import tracemalloc

import numpy as np
import pytest

from tests.compiler.calibration.models import noise
from tvm_tensorrt.compiler.calibration.agreement import Agreement
from tvm_tensorrt.compiler.calibration.calibrating import _holding_out
from tvm_tensorrt.compiler.calibration.data import DataSet, batches
from tvm_tensorrt.compiler.calibration.ranges import Statistics
from tvm_tensorrt.errors import ModelError
from tvm_tensorrt.ir.specs import TensorSpec

pytestmark = pytest.mark.once
X = noise(6, 3)


def specs(**shapes):
    return [TensorSpec(name, shape, "float32") for name, shape in shapes.items()]


def read(source, **shapes):
    return list(batches(DataSet(source, specs(**shapes)).samples()))


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize("stack", [X, X.reshape(3, 2, 3), np.asfortranarray(X), X.astype(">f4")])
def test_a_stack_is_of_rows_or_of_whole_calls(tmp_path, save, stack):
    save(tmp_path / "data.npz", x=stack)
    found = [batch.arrays[0] for batch in read(tmp_path / "data.npz", x=(2, 3))]
    np.testing.assert_array_equal(found, X.reshape(3, 2, 3))


def test_a_folder_is_read_in_order_and_its_last_batch_is_filled(tmp_path):
    np.savez(tmp_path / "a.npz", x=X[:3], labels=[1, 2, 3])
    np.savez(tmp_path / "b.npz", x=X[3])
    np.save(tmp_path / "c.npy", X[4:])
    (tmp_path / "notes.txt").write_text("no data")
    with pytest.warns(UserWarning, match="ignoring 'labels'"):
        first, last = read(tmp_path, x=(4, 3))
    np.testing.assert_array_equal(first.arrays[0], X[:4])
    np.testing.assert_array_equal(last.arrays[0], X[[4, 5, 4, 5]])
    assert [x.shape for x in last.trimmed([last.arrays[0], X])] == [(2, 3), (6, 3)]


def test_inputs_need_not_have_a_batch():
    data = {"x": X, "state": noise(3, 2, 2, 5), "rate": noise(3)}
    found = read(data, x=("n", 3), state=(2, "n", 5), rate=())
    assert [[x.shape for x in batch.arrays] for batch in found] == [[(2, 3), (2, 2, 5), ()]] * 3


def test_a_dict_that_fits_is_one_call_and_keeps_its_values():
    def refilled(buffer):
        for value in range(2):
            buffer[...] = value
            yield {"x": buffer}

    found = read(refilled(X.copy()), x=("n", 3))
    assert [batch.arrays[0].tolist() for batch in found] == [[[v] * 3] * 6 for v in range(2)]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ([], "has no samples"),
        (iter([]), "has no samples"),
        ({"x": X[:0], "y": X[:0]}, "has no samples"),
        ({"x": X, "z": X}, "no input is named 'z'"),
        ({"x": X}, "no array is given for the input y"),
        ({"x": X, "y": X[:4]}, r"different numbers of samples: 'x' is \[6, 3\], 'y' is \[4, 3\]"),
        ({"x": X, "y": X.T}, r"'y' has the shape \[2, 3\], and an array of \[3, 6\]"),
        ({"x": X, "y": X.astype("float64")}, "'y' must be float32, not float64"),
        ({"x": X, "y": np.where(X[4, 1] == X, np.nan, X)}, "'y' holds NaN in sample 4"),
        ([{"x": X, "y": X}, {"x": X, "y": abs(X) * np.inf}], "item 1 .* 'y' holds infinity"),
        ([X], "item 0 of the data must be a dict"),
        (X, "not a ndarray"),
        ("missing.npz", "missing.npz: no such file"),
    ],
)
def test_bad_data_is_refused_with_its_fault(source, message):
    with pytest.raises(ModelError, match=message):
        read(source, x=(2, 3), y=(2, 3))


def test_bad_files_are_refused_before_any_work(tmp_path):
    def refused(message):
        with pytest.raises(ModelError, match=message):
            DataSet(tmp_path, specs(x=(1, 3)))

    refused("has no .npz files")
    np.savez(tmp_path / "a.npz", x=X)
    np.savez(tmp_path / "b.npz", x=X.astype(object))
    refused("b.npz: .*not arrays from numpy.savez")
    (tmp_path / "b.npz").write_bytes((tmp_path / "a.npz").read_bytes()[:-40])
    refused("b.npz: cut short")


def test_memory_does_not_grow_with_a_file(tmp_path):
    np.savez_compressed(tmp_path / "data.npz", x=np.zeros((1000, 10_000), "float32"))
    held, statistics = [], Statistics()
    tracemalloc.start()
    for sample in _holding_out(
        DataSet(tmp_path / "data.npz", specs(x=(1, 10_000))).samples(), held
    ):
        statistics.add(sample.arrays[0])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5e6 and statistics.count + len(held) * 10_000 == 10**7


def test_held_out_samples_are_spread_evenly_and_never_calibrate():
    held = []
    used = list(_holding_out(range(1000), held))
    assert held == list(range(1, 1000, 16)) and sorted(used + held) == list(range(1000))


def test_the_methods_treat_an_outlier_in_their_own_ways():
    statistics, values = Statistics(), np.append(noise(1_000_000), np.float32(40))
    for part in np.array_split(values, 3):
        statistics.add(part)
    assert statistics.range("max") == 40
    assert statistics.range("percentile") == pytest.approx(np.quantile(abs(values), 0.99999), 0.02)
    assert 2.5 < statistics.range("entropy") < 10

    def squared_error(limit):
        return np.mean((np.rint(values / limit * 127).clip(-127, 127) * limit / 127 - values) ** 2)

    least = min(map(squared_error, range(2, 41, 2)))
    assert squared_error(statistics.range("mse")) < 1.55 * least < squared_error(40)


def test_agreement_is_over_all_the_samples():
    ours, theirs = np.float32([[1, 2], [4, 3], [0, 8]]), np.float32([[1, 2], [3, 4], [0, 10]])
    agreement = Agreement()
    for pair in zip(ours, theirs, strict=True):
        agreement.add(*pair)
    cosine = np.vdot(ours, theirs) / np.linalg.norm(ours) / np.linalg.norm(theirs)
    assert (agreement.error, agreement.top1, agreement.cosine) == pytest.approx(
        (0.2, 2 / 3, cosine)
    )
    agreement.add(np.float32([np.nan, 0]), np.float32([0, 0]))
    assert agreement.error == np.inf
