"""Runs each C++ scenario of layer/ against the stand-in, under ThreadSanitizer."""

import re

import pytest

from tests.cuda import native

pytestmark = pytest.mark.once

SOURCES = sorted((native.HERE / "layer").glob("*.cc"))
SCENARIOS = [
    name for path in SOURCES for name in re.findall(r"^SCENARIO\((\w+)\)", path.read_text(), re.M)
]


@pytest.fixture(scope="module")
def program(stand_in, tmp_path_factory):
    runtime = [*native.RUNTIME.glob("*.cc"), *native.RUNTIME.glob("*/*.cc")]
    runtime = [source for source in runtime if source.parent.name != "relay"]
    folder = tmp_path_factory.mktemp("layer")
    return native.build_sanitized([*sorted(runtime), *SOURCES], stand_in, folder / "scenarios")


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_scenario(program, scenario):
    native.run_sanitized(program, scenario)
