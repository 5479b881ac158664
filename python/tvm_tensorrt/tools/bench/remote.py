"""Runs jobs on another machine through TVM's RPC server."""

import dataclasses
import json
import os
import re
import shlex
import subprocess
from pathlib import Path
from typing import Any

from ...errors import Error
from ...hosts import detection, rpc
from ...messages import gist
from . import machine
from .jobs import Job, run_job

_ENTRY = "tvm_tensorrt.benchmark.serve"

# TVM's server offers only functions that are registered in its process, and it has no option to
# import a package. So the first library that we load there imports this one. The function reads
# no argument and sets no result, so it fits the calling conventions of both generations.
_STARTER = """
#ifdef __cplusplus
extern "C" {
#endif
__attribute__((weak)) int PyGILState_Ensure(void);
__attribute__((weak)) void PyGILState_Release(int);
__attribute__((weak)) int PyRun_SimpleStringFlags(const char*, void*);

int start(void) {
  if (PyRun_SimpleStringFlags) {
    int state = PyGILState_Ensure();
    PyRun_SimpleStringFlags("__import__('importlib').import_module('%s').register()", 0);
    PyGILState_Release(state);
  }
  return 0;
}
int __tvm_ffi_start(void) { return start(); }
#ifdef __cplusplus
}
#endif
"""


class Remote:
    """A session with the RPC server at HOST:PORT, or HOST:PORT/KEY."""

    def __init__(self, address: str, folder: Path) -> None:
        self._address = address
        host, port, key = parse_address(address)
        try:
            self._session = rpc.connect(host, port, key)
        except Exception as error:
            raise Error(
                f"{address}: cannot connect to TVM's RPC server: {gist(error)}\n"
                f"Start it there with: python -m tvm.exec.rpc_server --port {port}"
            ) from error
        try:
            self._serve = self._session.get_function(_ENTRY)
        except Exception:
            self._serve = self._start(folder)

    def describe(self) -> dict[str, Any]:
        return {**self._ask(None), "rpc": self._address}

    def run(self, job: Job, folder: Path) -> dict[str, Any]:
        for name in job.files():
            self._session.upload(str(folder / name), name)
        result = self._ask(dataclasses.asdict(job))
        for name in job.files():
            self._session.remove(name)
        return result

    def close(self) -> None:
        """The server takes one session at a time, and a kept traceback would hold this one open."""
        self._session = self._serve = None

    def _ask(self, job: dict[str, Any] | None) -> dict[str, Any]:
        try:
            answer = json.loads(self._serve(json.dumps(job)))
        except Exception as error:
            raise Error(f"{self._address}: the RPC session failed: {gist(error)}") from error
        if "error" in answer:
            raise Error(f"{self._address}: {answer['error']}")
        return answer

    def _start(self, folder: Path) -> Any:
        source, library = folder / "starter.c", folder / "starter.so"
        source.write_text(_STARTER % __name__)
        compiler = shlex.split(os.environ.get("CC", "cc"))
        try:
            subprocess.run([*compiler, "-shared", "-fPIC", source, "-o", library], check=True)
            self._session.upload(str(library))
            self._session.load_module(library.name)["start"]()
            return self._session.get_function(_ENTRY)
        except Exception as error:
            self.close()
            generation = str(detection.generation()).title()
            raise Error(
                f"{self._address}: the RPC server cannot import tvm_tensorrt ({gist(error)})\n"
                f"It must be TVM's Python server, with {generation} and this "
                "package installed, on this processor architecture."
            ) from error


def parse_address(address: str) -> tuple[str, int, str]:
    match = re.fullmatch(r"(?:\[(.+)\]|([^\s:/]+)):([0-9]{1,5})(?:/(\S+))?", address)
    if not match or not 0 < int(match[3]) < 65536:
        raise Error(f"{address!r} is not HOST:PORT")
    return match[1] or match[2], int(match[3]), match[4] or ""


def register() -> None:
    """Offers jobs to the clients of the RPC server that runs in this process."""
    rpc.offer(_ENTRY, _serve)


def _serve(request: str) -> str:
    try:
        if (fields := json.loads(request)) is None:
            return json.dumps(machine.describe())
        return json.dumps(run_job(Job(**fields), rpc.upload_folder()))
    except Exception as error:
        return json.dumps({"error": str(error) if isinstance(error, Error) else gist(error)})
