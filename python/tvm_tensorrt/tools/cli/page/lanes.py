"""Draws a graph as rows, with each edge in a lane down the margin, as `git log --graph` does.

Unlike a free layout, this stays readable at thousands of operators, and its text can be searched.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

_MIDDLE = 15  # of a row's first line, in pixels


@dataclass(frozen=True)
class Row:
    key: Hashable
    sources: Sequence[Hashable]  # those that are no earlier row are not drawn
    color: str  # a class in the style sheet
    html: str


def draw(rows: Sequence[Row]) -> str:
    last_use = {source: index for index, row in enumerate(rows) for source in row.sources}
    lanes: list[Hashable | None] = []
    placed = []
    for index, row in enumerate(rows):
        entering = [
            lane for lane, key in enumerate(lanes) if key is not None and key in row.sources
        ]
        for lane in entering:
            if last_use[lanes[lane]] == index:
                lanes[lane] = None
        passing = [lane for lane, key in enumerate(lanes) if key is not None]
        if None not in lanes:
            lanes.append(None)
        own = next((lane for lane in entering if lanes[lane] is None), lanes.index(None))
        leaves = last_use.get(row.key, -1) > index
        lanes[own] = row.key if leaves else None
        placed.append((own, entering, passing, leaves))

    step = min(14, 240 / max(len(lanes), 1))
    width = round(step * len(lanes) + 12)

    def x(lane: int) -> str:
        return f"{8 + lane * step:.4g}"

    drawn = []
    for row, (own, entering, passing, leaves) in zip(rows, placed, strict=True):
        tops = [(lane, 0) for lane in passing] + [(own, _MIDDLE)] * leaves
        marks = [f'<line x1="{x(n)}" x2="{x(n)}" y1="{top}" y2="100%"/>' for n, top in tops]
        marks += [f'<path d="M{x(n)} 0Q{x(n)} {_MIDDLE} {x(own)} {_MIDDLE}"/>' for n in entering]
        marks.append(f'<circle cx="{x(own)}" cy="{_MIDDLE}" r="4.5"/>')
        drawn.append(
            f'<div class="row {row.color}" style="padding-left:{width}px">'
            f'<svg width="{width}" aria-hidden="true">{"".join(marks)}</svg>{row.html}</div>'
        )
    return "\n".join(drawn)
