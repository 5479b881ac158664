"""The Triton in nvidia-pytriton, on 127.0.0.1, with this Python behind its Python backend."""

import contextlib
import json
import os
import pickle
import signal
import socket
import subprocess
import sys
import sysconfig
import time
import urllib.request
import venv
from pathlib import Path

import pytest

from tests.tools.triton import client

PYTHON = os.environ.get("TRITON_PYTHON")
needs_triton = pytest.mark.skipif(not PYTHON, reason="needs TRITON_PYTHON: requirements/triton.txt")


class Server:
    def __init__(self):
        with socket.socket() as first, socket.socket() as second:
            first.bind(("127.0.0.1", 0))
            second.bind(("127.0.0.1", 0))
            self.ports = {"http": first.getsockname()[1], "grpc": second.getsockname()[1]}

    def get(self, path):
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(f"http://127.0.0.1:{self.ports['http']}/v2/{path}", timeout=60) as reply:
            return json.loads(reply.read() or "null")

    def executions(self, model):
        return self.get(f"models/{model}/stats")["model_stats"][0]["execution_count"]

    def infer(self, model, requests, protocol="grpc"):
        """For each request, its outputs or its error's text. Each has a client of its own."""
        answers = subprocess.check_output(
            [PYTHON, client.__file__, protocol, f"127.0.0.1:{self.ports[protocol]}"],
            input=pickle.dumps([(model, client.pack(arrays)) for arrays in requests]),
            env={},
            timeout=600,
        )
        return [a if isinstance(a, str) else client.unpack(a) for a in pickle.loads(answers)]


@contextlib.contextmanager
def serving(repository, folder, simulate=True):
    """Raises RuntimeError with the log if the server does not start."""
    (home,) = Path(PYTHON).parents[1].glob("lib/*/site-packages/pytriton/tritonserver")
    stubs = home / "python_backend_stubs" / sysconfig.get_python_version()
    backend = folder / "backends" / "python"
    backend.mkdir(parents=True)
    for file in (*(home / "backends" / "python").iterdir(), *stubs.iterdir()):
        (backend / file.name).symlink_to(file)

    # The backend takes the python3 on PATH and ignores PYTHONPATH, so give it this one's modules.
    venv.create(folder / "python", symlinks=True)
    (packages,) = folder.glob("python/lib/*/site-packages")
    (packages / "tested.pth").write_text("\n".join(map(os.path.abspath, sys.path)))

    server = Server()
    command = [home / "bin" / "tritonserver", f"--model-repository={repository}"]
    command += [f"--backend-directory={backend.parent}", "--allow-metrics=false"]
    for protocol, port in server.ports.items():
        command += [f"--{protocol}-address=127.0.0.1", f"--{protocol}-port={port}"]
    variables = {
        "PATH": os.pathsep.join([str(folder / "python" / "bin"), os.environ["PATH"]]),
        "LD_LIBRARY_PATH": sysconfig.get_config_var("LIBDIR"),
        "TVM_TENSORRT_SIMULATE": str(int(simulate)),
        "CUDA_VISIBLE_DEVICES": "",
    }
    with open(folder / "log", "w") as log:
        process = subprocess.Popen(
            command, env=os.environ | variables, stdout=log, stderr=log, start_new_session=True
        )
    try:
        deadline = time.monotonic() + 600
        while True:
            if process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError((folder / "log").read_text(errors="replace").split("\n+--")[0])
            with contextlib.suppress(OSError):
                server.get("health/ready")
                break
            time.sleep(0.1)
        yield server
    finally:
        process.terminate()
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(60)
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
