"""What every stage shares about `shape_ranges`: its profiles, and dimensions that are sums."""

from collections.abc import Mapping, Sequence
from typing import Any

# Each input's smallest, best and largest shape.
Profile = Mapping[str, Sequence[Sequence[int]]]
Profiles = Profile | Sequence[Profile]


def as_list(ranges: Profiles | None) -> list[Profile]:
    """`shape_ranges` is one profile, or a list of them."""
    return [] if not ranges else [ranges] if isinstance(ranges, Mapping) else list(ranges)


def sum_of(name: str, known: Mapping[str, int]) -> int | None:
    """The size of a dimension with a name such as "past + new", if all its terms are known."""
    terms = [term.strip() for term in name.split("+")]
    if len(terms) < 2 or not all(term in known or term.isdecimal() for term in terms):
        return None
    return sum(known[term] if term in known else int(term) for term in terms)


def with_sums(known: Mapping[str, int], dims: Sequence[Any]) -> dict[str, int]:
    """`known`, and those of `dims` that are sums of it."""
    sums = {dim: sum_of(dim, known) for dim in dims if isinstance(dim, str)}
    return {name: size for name, size in sums.items() if size is not None} | dict(known)


def of_input(entry: Mapping[str, Any]) -> list[dict[str, list[int]]]:
    """The range in each profile of a network's input, which has an unknown dimension."""
    return entry.get("profiles") or [entry["profile"]]
