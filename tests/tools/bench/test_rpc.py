"""`bench` through TVM's own RPC server, which each test starts on loopback."""

import contextlib
import os
import signal
import socket
import subprocess
import sys

import pytest

from tests.tools.bench.models import classifier
from tvm_tensorrt import Error, bench

# As `python -m tvm.exec.rpc_server` does, but telling the port that it took.
SERVER = """
from tvm import rpc
server = rpc.Server("127.0.0.1", port={port}, port_end={port} + 50, silent=True)
print(server.port, flush=True)
server.proc.join()
"""


def unused_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextlib.contextmanager
def server(**environment):
    with subprocess.Popen(
        [sys.executable, "-c", SERVER.format(port=unused_port())],
        env={**os.environ, **environment},
        stdout=subprocess.PIPE,
        start_new_session=True,
    ) as process:
        try:
            yield f"127.0.0.1:{int(process.stdout.readline())}"
        finally:
            os.killpg(process.pid, signal.SIGKILL)


def test_the_server_measures_and_reports_its_own_machine(tmp_path):
    pytest.importorskip("cloudpickle", reason="TVM's server needs it")
    model = classifier(tmp_path, batch=2)
    with server(TVM_TENSORRT_SIMULATE="1") as address:
        # The failure comes back as a message, and keeping it does not keep the server busy.
        with pytest.raises(Error, match=f"{address}: .*simulator needs the graph") as kept:
            bench(model, export="plan", rpc=address)
        assert "Traceback" not in str(kept.value)
        result = bench(model, keep_in_tvm=["tanh"], against="tvm", rpc=address, repeat=3)
        assert result.machine["rpc"] == address
        assert result.machine["environment"]["TVM_TENSORRT_SIMULATE"] == "1"
        ours, plain = result.results
        assert ours["latency_ms"] is None and ours["tvm_operators_ms"] > 0
        assert plain["agrees"] and plain["latency_ms"]["samples"] == 3


@pytest.mark.once
def test_a_server_that_is_not_listening_is_named(tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        with pytest.raises(Error, match=f"{address}: cannot connect"):
            bench(classifier(tmp_path, batch=2), rpc=address)
