"""The syntax of --shape and --value-range."""

import math
import os
import re
from argparse import ArgumentTypeError
from collections.abc import Sequence
from dataclasses import dataclass

from ...importers.model import ONLY_INPUT, Dimension
from ...ir.profiles import Profile
from .console import UsageError

# Each is a `Dimension`, or a range: its smallest, best and largest size.
Dims = tuple[Dimension | tuple[int, int, int], ...]

_FORM = "write it as x=1,3,224,224 or x:1x3x224x224, with ? or 1..8 where a size varies"
_TIMES = "\N{MULTIPLICATION SIGN}"


@dataclass(frozen=True)
class ShapeArgument:
    """An input's dimensions in the first profile, and in any later ones."""

    name: str
    dims: Dims
    later: tuple[Dims, ...] = ()

    @property
    def profiles(self) -> tuple[Dims, ...]:
        return (self.dims, *self.later)

    @property
    def shape(self) -> tuple[Dimension, ...]:
        return tuple(
            None if isinstance(dims[0], tuple) or len(set(dims)) > 1 else dims[0]
            for dims in zip(*self.profiles, strict=True)
        )

    @property
    def ranges(self) -> list[tuple[tuple[int, ...], ...]]:
        """The smallest, best and largest shape in each profile; none where no range is given."""
        if self.profiles == (self.shape,):
            return []
        columns = ([d if isinstance(d, tuple) else (d,) * 3 for d in one] for one in self.profiles)
        return [tuple(zip(*one, strict=True)) for one in columns]


def shape_ranges(shapes: Sequence[ShapeArgument]) -> list[Profile] | None:
    """The option of that name. An input with one range has it in every profile."""
    ranges = {shape.name: shape.ranges for shape in shapes if shape.ranges}
    count = max(map(len, ranges.values()), default=0)
    for name, given in ranges.items():
        if len(given) not in (1, count):
            raise UsageError(f"--shape gives {name!r} {len(given)} profiles, and another {count}")
    return [{name: r[i % len(r)] for name, r in ranges.items()} for i in range(count)] or None


def rejoined(argv: Sequence[str]) -> list[str]:
    """The arguments, with the sizes that the shell split off ``--shape x=2 3`` put back."""
    words: list[str] = []
    for word in argv:
        is_size = re.fullmatch(rf"([0-9?,./xX{_TIMES}]|-1)+", word) and not os.path.exists(word)
        if is_size and words[-2:-1] == ["--shape"]:
            words[-1] += f" {word}"
        else:
            words.append(word)
    return words


def parse_shapes(text: str) -> list[ShapeArgument]:
    """One input's shape, or several: a:1x3,b:1x5 as trtexec takes them, or a=1,3,b=1,5."""
    if text.count("=") > 1:
        return [_parse(part) for part in re.split(r",(?=[^,=]+=)", text)]
    if "=" not in text and re.fullmatch(r"([^,]+:[^,:]+)(,[^,]+:[^,:]+)+", text):
        return [_parse(part) for part in text.split(",")]
    return [_parse(text)]


def parse_value_range(text: str) -> list[tuple[str, tuple[float, float]]]:
    """NAME=LOW..HIGH, or the range alone for a model with one input."""
    name, values = _named(text)
    try:
        low, high = map(float, re.split(r"\.\.|,", values.strip("[]()")))
        if -math.inf < low <= high < math.inf:
            return [(name, (low, high))]
    except ValueError:
        pass
    raise ArgumentTypeError(f"{text!r} is not a range of values such as x=0..255 or x=-1..1")


def _named(text: str) -> tuple[str, str]:
    """The input's name out of its quotes, and what follows it."""
    name, _, rest = (part.strip() for part in text.rpartition("=" if "=" in text else ":"))
    if len(name) > 1 and name[0] + name[-1] in ("''", '""'):
        name = name[1:-1]
    return name or ONLY_INPUT, rest


def _parse(text: str) -> ShapeArgument:
    name, sizes = _named(text)
    is_name_alone = (
        name == ONLY_INPUT and sizes.isidentifier() and not re.search(r"\w[xX]\d", sizes)
    )
    if not sizes or is_name_alone:
        raise ArgumentTypeError(f"{text!r} is not an input's name and its shape; {_FORM}")
    profiles = tuple(_dimensions(part.strip(), text) for part in sizes.split("/"))
    if len({len(dims) for dims in profiles}) > 1:
        raise ArgumentTypeError(f"{text!r}: each profile needs the same number of dimensions")
    dims = [dim for dims in profiles for dim in dims]
    is_ranged = len(profiles) > 1 or any(isinstance(dim, tuple) for dim in dims)
    if is_ranged and not all(isinstance(dim, tuple | int) for dim in dims):
        raise ArgumentTypeError(
            f"{text!r}: if one dimension has a range, each that varies needs one"
        )
    return ShapeArgument(name, profiles[0], profiles[1:])


def _dimensions(sizes: str, text: str) -> Dims:
    if sizes[:1] + sizes[-1:] in ("[]", "()"):
        sizes = sizes[1:-1].strip()
    sizes = re.sub(r"\s*\.\.\s*", "..", sizes)
    # An x that separates sizes has a number beside it, unlike the one in max_length.
    between = rf"\s*{_TIMES}\s*|\s+(?:[xX]\s+)?|(?<=[\d?])[xX]|[xX](?=[\d?-])"
    parts = re.split("," if "," in sizes else between, sizes.removesuffix(",")) if sizes else []
    return tuple(_dimension(part.strip(), text) for part in parts)


def _dimension(part: str, text: str) -> Dimension | tuple[int, int, int]:
    if part in ("?", "-1", "None", "*"):
        return None
    if all(term.strip().isidentifier() for term in part.split("+")):
        return part
    if not re.fullmatch(r"[0-9]{1,10}((\.\.|-|:)[0-9]{1,10}){0,2}", part):
        raise ArgumentTypeError(f"{part!r} in {text!r} is not a size; {_FORM}")
    sizes = [int(size) for size in re.findall("[0-9]+", part)]
    if not all(size < 2**31 for size in sizes):
        raise ArgumentTypeError(f"{part!r} in {text!r}: sizes are from 0 to {2**31 - 1}")
    if sizes != sorted(sizes):
        raise ArgumentTypeError(f"{part!r} in {text!r}: a range is MIN..MAX or MIN..BEST..MAX")
    return sizes[0] if sizes[0] == sizes[-1] else (sizes[0], sizes[1], sizes[-1])
