"""Errors whose message is all that a user needs."""

import contextlib
from collections.abc import Iterator

# A remedy that several refusals share.
FIX_SHAPES = "give every input a fixed shape, with --shape NAME=DIMS or shapes="


class Error(Exception):
    """Base of the errors that the command line prints without a traceback."""


class ModelError(Error, ValueError):
    """A model file, or what was given with it, cannot be used."""


class OptionError(Error, ValueError, TypeError):
    """An option is unknown, or has a value that it cannot have."""


class Unsupported(Error):
    """Raised by a lowering: the operator stays in TVM, and the report gives this reason."""

    def __init__(self, reason: str, remedy: str = "") -> None:
        super().__init__(reason)
        self.reason = reason
        self.remedy = remedy


class Misfit(Unsupported):
    """The sizes do not suit the operator, whoever runs it."""


class PrecisionWarning(RuntimeWarning):
    """A quantized convolution or product runs in floats, and so is no faster for it."""


class BugWarning(RuntimeWarning):
    """Our own code failed, and compiling went on without it. The tests make this an error."""


@contextlib.contextmanager
def naming(path: object) -> Iterator[None]:
    """Puts a file's name before the message of a `ModelError`."""
    try:
        yield
    except ModelError as error:
        raise ModelError(f"{path}: {error}") from None
