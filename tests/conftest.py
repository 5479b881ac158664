import collections
import itertools
import os
import signal

import pytest

os.environ["TOPHUB_LOCATION"] = "NONE"
# Tests count builds, and must leave the developer's own engine cache alone.
os.environ["TVM_TENSORRT_CACHE"] = "0"

from tests.compiler import verify
from tvm_tensorrt.hosts.detection import generation

verify.enable()
# A shell starts background jobs with Ctrl-C ignored, and some tests send it.
signal.signal(signal.SIGINT, signal.default_int_handler)
OTHER = {"relay": ("relax",), "relax": ("relay",), None: ("relay", "relax")}[generation()]


def pytest_ignore_collect(collection_path):
    """Each folder of tests/hosts imports its own TVM, so it is collected only beside that."""
    if collection_path.name in OTHER and collection_path.parent.name == "hosts":
        return True
    return None


def pytest_addoption(parser):
    text = "of a parametrized test that both generations run, take only every Nth case"
    parser.addoption("--every", type=int, default=1, metavar="N", help=text)


def pytest_collection_modifyitems(config, items):
    cases = collections.defaultdict(itertools.count)

    def is_wanted(item):
        if any(item.get_closest_marker(name) for name in OTHER):
            return False
        is_own = item.nodeid.startswith("tests/hosts/") or item.get_closest_marker(
            generation() or ""
        )
        # tests/gpu holds Relay's operator cases too, and runs them all in the simulator.
        if is_own and not item.nodeid.startswith("tests/hosts/relay/test_operators.py"):
            return True
        return next(cases[item.nodeid.partition("[")[0]]) % config.getoption("every") == 0

    wanted = {item: is_wanted(item) for item in items}
    config.hook.pytest_deselected(items=[item for item in items if not wanted[item]])
    items[:] = filter(wanted.get, items)


@pytest.fixture
def simulate(monkeypatch):
    monkeypatch.setenv("TVM_TENSORRT_SIMULATE", "1")
