"""What every stage shares about `shape_ranges`: its profiles."""

from collections.abc import Mapping, Sequence
from typing import Any

# Each input's smallest, best and largest shape.
Profile = Mapping[str, Sequence[Sequence[int]]]
Profiles = Profile | Sequence[Profile]


def as_list(ranges: Profiles | None) -> list[Profile]:
    """`shape_ranges` is one profile, or a list of them."""
    return [] if not ranges else [ranges] if isinstance(ranges, Mapping) else list(ranges)


def of_input(entry: Mapping[str, Any]) -> list[dict[str, list[int]]]:
    """The range in each profile of a network's input, which has an unknown dimension."""
    return entry.get("profiles") or [entry["profile"]]
