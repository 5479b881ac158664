from html.parser import HTMLParser
from pathlib import Path

import pytest

from tests.support import write_onnx
from tvm_tensorrt.compiler.report import LeftInTvm, Node, RegionReport, Report
from tvm_tensorrt.importers import TensorSpec
from tvm_tensorrt.tools.cli import page

MARKUP = "<script>alert(1)</script>\"'><img src=x onerror=alert(2)>&amp;"


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.attributes, self.texts = [], [], []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes += attributes

    def handle_data(self, data):
        self.texts.append(data)

    def values(self, name):
        return [value for key, value in self.attributes if key == name]

    def assert_inert_and_whole(self):
        assert not {"script", "img", "link", "iframe"} & set(self.tags)
        assert not [key for key, _ in self.attributes if key.startswith("on") or key == "src"]
        assert set(self.values("href")) <= {f"#{target}" for target in self.values("id")}
        assert not [text for text in self.texts if "url(" in text or "@import" in text]


def test_names_from_a_model_stay_text(cli):
    graph = "g (float[2] x) => (float[2] y) { a = Exp(x)  b = Relu(a)  y = Add(b, x) }"
    names = {"x": MARKUP, "b": f"b{MARKUP}", "y": "\x1b[2Jy"}
    write_onnx("<b>m&m.onnx", graph, names)
    result = cli("explain", "<b>m&m.onnx", "--keep-in-tvm", "relu", "--html").ok()
    parsed = Page(Path("<b>m&m.html").read_text())
    parsed.assert_inert_and_whole()
    assert MARKUP in parsed.texts and "<b>m&m.onnx" in parsed.texts
    assert parsed.tags.count("details") == 2
    assert any("keep_in_tvm" in text for text in parsed.texts)
    assert "\x1b" not in result.out + cli("compile", "<b>m&m.onnx", "-o", "m.so").ok().out


@pytest.mark.once
def test_every_field_of_a_report_is_escaped():
    nodes = [
        Node(f"a{MARKUP}", MARKUP, [MARKUP], MARKUP, MARKUP),
        Node(f"b{MARKUP}", MARKUP, [f"a{MARKUP}"], MARKUP, None),
    ]
    report = Report(
        [RegionReport(MARKUP, [MARKUP], [MARKUP], [MARKUP])],
        [LeftInTvm(MARKUP, f"b{MARKUP}", MARKUP, MARKUP)],
        nodes,
    )
    specs = [TensorSpec(MARKUP, (MARKUP,), "float32")]
    Page(page.render(MARKUP, report, specs, specs)).assert_inert_and_whole()


@pytest.mark.once
def test_a_large_model_starts_folded_and_shows_every_operator():
    regions = [None if index % 100 == 99 else f"r{index // 100}" for index in range(1000)]
    nodes = [
        Node(f"n{index}", "add", [f"n{index - 1}", f"n{index - 3}"], "float32[1]", region)
        for index, region in enumerate(regions)
    ]
    report = Report([RegionReport(f"r{k}", ["add"] * 99, [], []) for k in range(10)], [], nodes)
    parsed = Page(page.render("large", report, [], []))
    parsed.assert_inert_and_whole()
    assert {node.name for node in nodes} <= set(parsed.texts)
    assert parsed.tags.count("details") == 10 and not parsed.values("open")
    assert parsed.tags.count("circle") == 1010
