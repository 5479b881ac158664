"""Everything that imports TVM, behind one interface for Relay and Relax.

Importing TVM takes seconds, so a generation is imported only when it is asked for.
"""

from ..errors import Error
from . import detection
from .interface import Host

__all__ = ["Host", "installed_host"]


def installed_host() -> Host:
    """The installed TVM's compiler. These two returns are where mypy checks each generation."""
    if detection.generation() == "relay":
        from .relay import host as relay_host

        return relay_host
    if detection.generation() == "relax":
        from .relax import host as relax_host

        return relax_host
    raise Error("TVM is not installed: install tvm-tensorrt with the extra `relax` or `relay`")
