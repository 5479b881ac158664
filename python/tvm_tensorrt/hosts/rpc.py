"""TVM's RPC, from the client's side and from inside the server."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from . import detection


def connect(host: str, port: int, key: str) -> Any:
    from tvm import rpc

    return rpc.connect(host, port, key)


def offer(name: str, function: Callable[..., Any]) -> None:
    """Lets the clients of the server in this process call `function`."""
    import tvm

    register = tvm.register_func if detection.generation() == "relay" else tvm.register_global_func
    register(name, function, override=True)


def upload_folder() -> Path:
    """Where the server in this process keeps its client's files."""
    import tvm

    return Path(tvm.get_global_func("tvm.rpc.server.workpath")("any")).parent
