import pytest

from tests.support import Result, own_registries  # noqa: F401
from tvm_tensorrt.tools.cli import main


@pytest.fixture
def cli(capfd, monkeypatch, tmp_path):
    """Runs a command in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("TVM_TENSORRT_SIMULATE", raising=False)

    def run(*arguments):
        capfd.readouterr()
        status = main([str(argument) for argument in arguments])
        return Result(status, *capfd.readouterr())

    return run
