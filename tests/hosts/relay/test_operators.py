import pytest

from tests.hosts.relay.cases import CASES

pytestmark = pytest.mark.usefixtures("simulate")


@pytest.mark.parametrize("name", CASES)
def test_static(name):
    CASES[name].check()


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if case.can_be_dynamic])
def test_dynamic(name):
    CASES[name].check(dynamic=True)
