"""Declares a command's flags from a table, and reads the values that several flags take."""

import re
from argparse import ArgumentTypeError
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from ...errors import Error

# The flags that several commands have.
SIMULATE = {"--simulate": "run regions in the simulator, which needs no GPU"}
TARGET = {
    "--target TARGET": "TVM's target for the operators left in TVM: llvm (the default) or cuda. "
    "Engines run on the GPU with either"
}


def add(parser: Any, flags: Mapping[str, str], **settings: Mapping[str, Any]) -> None:
    """`flags` has each one's help, under its usage, such as "-o --output FILE" or "--json".

    A placeholder in `_READERS` says how the value is read, and one like {a,b} lists the choices,
    the default first. `settings` are further keywords for argparse, by the flag's long name.
    """
    for usage, text in flags.items():
        spellings = [word for word in usage.split() if word.startswith("-")]
        placeholder = usage.split()[-1]
        given: dict[str, Any] = {"metavar": placeholder, "type": _READERS.get(placeholder)}
        if placeholder in spellings:
            given = {"action": "store_true"}
        elif placeholder.startswith("{"):
            choices = placeholder.strip("{}").split(",")
            given = {"choices": choices, "default": choices[0]}
        name = next(word for word in spellings if word.startswith("--"))[2:].replace("-", "_")
        parser.add_argument(*spellings, help=text, **{**given, **settings.get(name, {})})


def many(read: Callable[[str], list[Any]]) -> dict[str, Any]:
    """The settings of a flag that may be repeated, and gives a list each time."""
    return {"type": read, "action": "extend", "default": []}


def checked(read: Callable[[str], Any]) -> Callable[[str], Any]:
    """A reader whose errors count as mistakes in the arguments."""

    def reader(text: str) -> Any:
        try:
            return read(text)
        except Error as error:
            raise ArgumentTypeError(str(error)) from None

    return reader


def names(text: str) -> list[str]:
    """A comma after a backslash is part of a name."""
    parts = [part.strip().replace("\\,", ",") for part in re.split(r"(?<!\\),", text)]
    if not all(parts):
        raise ArgumentTypeError(f"{text!r} has an empty name")
    return parts


def natural(text: str) -> int:
    if not re.fullmatch("[0-9]{1,18}", text):
        raise ArgumentTypeError(f"{text!r} is not a whole number")
    return int(text)


def positive(text: str) -> int:
    if not 0 < natural(text) < 2**31:
        raise ArgumentTypeError(f"{text} is not from 1 to {2**31 - 1}")
    return int(text)


_READERS = {"N": positive, **dict.fromkeys(("FILE", "DIR", "DATA", "REPOSITORY"), Path)}
