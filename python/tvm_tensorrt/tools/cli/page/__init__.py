"""The partition as one HTML page, with no script and nothing to fetch.

Every text that comes from a model passes through `escape`, and none is used in an id or a class.
"""

import graphlib
import heapq
import itertools
from collections import Counter, defaultdict
from collections.abc import Sequence
from html import escape
from importlib import resources
from typing import Any

from ....importers.model import TensorSpec, shape_text
from ....ir.program import short_name
from ....messages import count_of
from ..console import summary
from .lanes import Row, draw

_COLORS = 5
_OPEN_UP_TO = 60  # operators in all, above which regions start folded


def render(
    title: str, report: Any, inputs: Sequence[TensorSpec], outputs: Sequence[TensorSpec]
) -> str:
    page = _Page(report, inputs)
    style = resources.files(__name__).joinpath("style.css").read_text()
    tensors = "".join(
        f"<dt>{label}</dt><dd>{'<br>'.join(escape(str(spec)) for spec in specs)}</dd>"
        for label, specs in (("Inputs", inputs), ("Outputs", outputs))
    )
    return f"""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{escape(title)}: TensorRT partition</title>
<style>
{style}</style>
</head>
<body>
<h1>{escape(title)}</h1>
<p class="lead">{summary(report)}.</p>
{page.strip()}
<dl>{tensors}</dl>
{page.reasons()}
{_precisions(report.products)}
{_work(report)}
<h2>Data flow</h2>
<p class="hint">From top to bottom. Each region is one engine; click it to open or fold it.</p>
{page.flow()}
</body>
</html>
"""


def _text(kind: str, text: Any) -> str:
    return f'<span class="{kind}">{escape(str(text))}</span>'


def _precisions(products: Sequence[Any]) -> str:
    rows = "".join(
        "<tr>" + "".join(f"<td>{escape(x)}</td>" for x in (p.name, p.runs_in, p.fallback)) + "</tr>"
        for p in products
    )
    return rows and (
        f"<h2>Precision</h2><details{' open' * any(p.fallback for p in products)}><summary>"
        f"Convolutions and products: {len(products)}</summary><table><tr><th>Name</th>"
        f"<th>Runs in</th><th>Why not quantized</th></tr>{rows}</table></details>"
    )


def _work(report: Any) -> str:
    lines = [f"{name}: {'. '.join(work.lines())}" for name, work in report.work.items()]
    text = "".join(f"<p>{escape(line)}.</p>" for line in [*lines, report.advice] if line)
    return text and f"<h2>Work</h2>{text}"


class _Page:
    """A block is a region, or one operator left in TVM. It goes by its first operator's index."""

    def __init__(self, report: Any, inputs: Sequence[TensorSpec]) -> None:
        self.nodes = report.nodes
        self.inputs = {spec.name: spec for spec in inputs}
        self.regions = {region.name: region for region in report.regions}
        self.colors = {name: f"c{index % _COLORS}" for index, name in enumerate(self.regions)}
        self.refusals = {left.name: left for left in report.left_in_tvm}
        self.blocks: dict[int, list[Any]] = defaultdict(list)
        self.block_of: dict[str, int] = {}
        starts: dict[str, int] = {}
        for index, node in enumerate(self.nodes):
            block = starts.setdefault(node.region, index) if node.region else index
            self.blocks[block].append(node)
            self.block_of[node.name] = block

    def color(self, node: Any) -> str:
        return self.colors.get(node.region, "tvm")

    def strip(self) -> str:
        """All operators in order, as a bar whose parts link to their blocks."""
        parts = []
        for region, run in itertools.groupby(self.nodes, lambda node: node.region):
            nodes = list(run)
            label = escape(f"{region or 'TVM'}: {count_of(len(nodes), 'operator')}")
            parts.append(
                f'<a class="{self.color(nodes[0])}" style="flex:{len(nodes)}" title="{label}" '
                f'href="#b{self.block_of[nodes[0].name]}"></a>'
            )
        keys = "".join(f'<i class="{color}"></i>' for color in dict.fromkeys(self.colors.values()))
        legend = f'{keys} TensorRT regions <i class="tvm"></i> left in TVM'
        return f'<nav class="strip">{"".join(parts)}</nav><p class="hint legend">{legend}</p>'

    def reasons(self) -> str:
        groups = defaultdict(list)
        for left in self.refusals.values():
            groups[left.operator, left.reason, left.remedy].append(left.name)
        if not groups:
            return ""
        rows = []
        for (operator, reason, remedy), names in sorted(groups.items(), key=lambda g: -len(g[1])):
            link = f'<a href="#b{self.block_of.get(names[0], 0)}">{escape(operator)}</a>'
            cells = (link, len(names), escape(reason), escape(remedy or ""))
            rows.append("<tr>" + "".join(f"<td>{cell}</td>" for cell in cells) + "</tr>")
        return (
            "<h2>Left in TVM</h2><table><tr><th>Operator</th><th>Calls</th><th>Why</th>"
            f"<th>What would bring it in</th></tr>{''.join(rows)}</table>"
        )

    def flow(self) -> str:
        sources = {
            block: dict.fromkeys(
                self.block_of.get(name, name)
                for node in nodes
                for name in node.inputs
                if self.block_of.get(name) != block
            )
            for block, nodes in self.blocks.items()
        }
        rows, waiting = [], dict(self.inputs)
        for block in _in_order({b: [s for s in sources[b] if s in sources] for b in sources}):
            # An input stands just above its first use, which keeps the lanes few.
            for name in [name for name in waiting if name in sources[block]]:
                spec = waiting.pop(name)
                line = _text("op", "input") + _text("name", name)
                line += _text("type", f"{spec.dtype}{shape_text(spec.shape)}")
                rows.append(Row(name, (), "input", f'<div class="line">{line}</div>'))
            first = self.blocks[block][0]
            html = self._region(block) if first.region else self._left(block)
            rows.append(Row(block, list(sources[block]), self.color(first), html))
        return draw(rows)

    @staticmethod
    def _line(node: Any) -> str:
        line = _text("op", node.operator) + _text("name", node.name) + _text("type", node.type)
        return f'<div class="line">{line}</div>'

    def _left(self, block: int) -> str:
        node = self.blocks[block][0]
        left = self.refusals.get(node.name)
        why = f'<div class="why">In TVM: {escape(left.reason)}</div>' if left else ""
        return f'<div class="card" id="b{block}">{self._line(node)}{why}</div>'

    def _region(self, block: int) -> str:
        nodes = self.blocks[block]
        region = self.regions[nodes[0].region]
        kinds = Counter(short_name(node.operator) for node in nodes).most_common()
        contents = ", ".join(f"{number} {kind}" for kind, number in kinds)
        inside = draw([Row(n.name, n.inputs, self.color(n), self._line(n)) for n in nodes])
        types = (
            f"Takes {', '.join(region.inputs) or 'nothing'}; returns {', '.join(region.outputs)}"
        )
        return (
            f'<details class="card" id="b{block}"{" open" * (len(self.nodes) <= _OPEN_UP_TO)}>'
            f"<summary><b>{escape(region.name)}</b> {count_of(len(nodes), 'operator')} "
            f'{_text("name", contents)}</summary><div class="why">{escape(types)}</div>{inside}'
            "</details>"
        )


def _in_order(sources: dict[int, list[Any]]) -> list[int]:
    """Each block after those that it reads, and otherwise in the model's order."""
    sorter = graphlib.TopologicalSorter(sources)
    sorter.prepare()
    ready: list[int] = []
    order = []
    while sorter.is_active():
        for block in sorter.get_ready():
            heapq.heappush(ready, block)
        order.append(heapq.heappop(ready))
        sorter.done(order[-1])
    return order
