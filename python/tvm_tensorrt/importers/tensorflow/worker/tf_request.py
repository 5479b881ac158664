"""A request to the worker, and the checks of what the user gave with the model."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

Shape = list[int | None]


class Refusal(Exception):
    """Its message goes to the user as it is."""

    @staticmethod
    def gist(error: BaseException) -> str:
        """The start of a library's message, which may run on for pages."""
        text = re.sub(r"\x1b\[[0-9;]*m", "", str(error)).strip() or type(error).__name__
        first = text.splitlines()[0]
        return first if len(first) <= 300 else first[:300] + "..."


@dataclass
class Request:
    action: str  # "convert" or "run"
    format: str
    title: str
    path: str
    folder: str
    shapes: dict[str, Shape]
    inputs: list[str]
    outputs: list[str]
    constants: dict[str, Any]
    names: list[str] = field(default_factory=list)  # of the arrays to run on


def quoted(names: Iterable[str]) -> str:
    names = list(names)
    return (", ".join(map(repr, names[:8])) or "none") + (", ..." if len(names) > 8 else "")


def resolve(given: str, names: Iterable[str], role: str) -> str:
    """The one of `names` that `given` means, with or without TensorFlow's decorations."""

    def bare(name: str) -> str:
        return name.removeprefix("serving_default_").removesuffix(":0")

    names = list(names)
    matches = [given] if given in names else [name for name in names if bare(name) == bare(given)]
    if len(matches) != 1:
        raise Refusal(f"no {role} is named {given!r}; the {role}s are {quoted(names)}")
    return matches[0]


def by_input(given: Mapping[str, Any], names: Iterable[str]) -> dict[str, Any]:
    names = list(names)
    if "" in given and len(names) != 1:  # the empty name stands for the only input
        raise Refusal(f"give the input's name too, as in x=...; the inputs are {quoted(names)}")
    return {resolve(key or names[0], names, "input"): value for key, value in given.items()}


def pin_shape(name: str, declared: Shape | None, given: Shape | None, any_batch: bool) -> Shape:
    """An input's shape: the user's, where it agrees with the file's."""
    if given is None:
        if declared is None:
            raise Refusal(
                f"the file does not give the rank of input {name!r}\n"
                f"Give its shape: --shape {name}=D0,D1,... (in Python, shapes=).\n"
                f"If it only switches training off, fix its value: --constant {name}=VALUE."
            )
        return declared
    if declared is not None:
        pairs = list(zip(declared, given, strict=False))[1 if any_batch else 0 :]
        if len(declared) != len(given) or any(own not in (None, size) for own, size in pairs):
            ours, theirs = (str(shape).replace("None", "?") for shape in (declared, given))
            raise Refusal(f"input {name!r} has the shape {ours} in the file, not {theirs}")
    return given
