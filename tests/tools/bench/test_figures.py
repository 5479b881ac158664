"""The arithmetic behind a benchmark's figures."""

import math

import numpy as np
import pytest

from tvm_tensorrt import Error
from tvm_tensorrt.compiler.calibration.agreement import difference
from tvm_tensorrt.tools.bench.remote import parse_address
from tvm_tensorrt.tools.bench.timing import Effort, speed, summarize

pytestmark = pytest.mark.once


class SteadyClock:
    def __init__(self, ms):
        self.ms, self.asked = ms, []

    def __call__(self, work, samples, calls):
        self.asked.append((samples, calls))
        return [self.ms * calls] * samples


def test_percentiles_are_measured_times():
    times = np.random.default_rng(0).permutation(np.arange(1.0, 201)).tolist()
    assert summarize(times) == {"median": 100.5, "p90": 180, "p99": 198, "min": 1, "samples": 200}
    assert summarize([7.0]) == {"median": 7, "p90": 7, "p99": 7, "min": 7, "samples": 1}


@pytest.mark.parametrize(
    ("effort", "ms", "asked"),
    [
        (Effort(5, 9), 1.0, [5, 9]),
        (Effort(0, 9), 1.0, [0, 9]),
        (Effort(), 10.0, [2, 50, 200]),
        (Effort(), 0.0, [2, 1000, 1000]),
        (Effort(), 5000.0, [2, 3]),
        (Effort(warmup=0), 100.0, [0, 1, 20]),
    ],
)
def test_counts_are_as_given_or_fill_the_time(effort, ms, asked):
    clock = SteadyClock(ms)
    assert len(effort.sample(None, clock)) == asked[-1]
    assert [samples for samples, _ in clock.asked] == asked


def test_throughput_counts_the_items_of_calls_queued_together():
    clock = SteadyClock(4.0)
    assert speed(None, clock, Effort(1, 40), batch=8)["throughput"] == 2000
    assert clock.asked[-1] == (1, 10)


@pytest.mark.parametrize(
    ("ours", "theirs", "expected"),
    [
        ([1.0, 10.5], [1.0, 10.0], 0.05),
        ([np.nan, -np.inf, 1.0], [np.nan, -np.inf, 1.0], 0),
        ([np.nan, 1.0], [1.0, 1.0], math.inf),
        ([np.inf], [-np.inf], math.inf),
        ([1, 2, 3, 9], [1, 2, 3, 4], 0.25),
        ([1.0], [[1.0]], math.inf),
        ([0.0], [0.0], 0),
        ([], [], 0),
    ],
)
def test_difference(ours, theirs, expected):
    assert difference([np.array(ours)], [np.array(theirs)]) == pytest.approx(expected)


def test_a_missing_output_is_a_difference():
    assert difference([np.ones(1)], []) == math.inf


def test_addresses():
    assert parse_address("gpu-host:9090") == ("gpu-host", 9090, "")
    assert parse_address("[::1]:9090/a100") == ("::1", 9090, "a100")
    for address in ("gpu-host", ":9090", "host:0", "host:70000", "host:port"):
        with pytest.raises(Error, match="is not HOST:PORT"):
            parse_address(address)
