import re
import runpy
from pathlib import Path

import pytest

import tvm_tensorrt
from tvm_tensorrt.compiler.options import Options

pytestmark = pytest.mark.once

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_the_operator_table_is_current():
    page = runpy.run_path(str(ROOT / "docs" / "generate_operators.py"))["page"]()
    assert (ROOT / "docs" / "operators.md").read_text() == page, "run `make docs`"


def test_every_option_and_public_name_is_documented():
    usage = (ROOT / "docs" / "usage.md").read_text()
    names = [*Options.__dataclass_fields__, *tvm_tensorrt.__all__]
    assert [name for name in names if f"`{name}" not in usage] == []


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_lead_somewhere_and_the_readme_lists_every_page():
    for page in PAGES:
        for link, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)", page.read_text()):
            target = page.parent / link if link else page
            assert target.exists(), f"{page.name} links to {link}"
            assert not anchor or anchor in anchors(target), f"{page.name} links to {link}#{anchor}"
    assert [page.name for page in PAGES[1:] if page.name not in PAGES[0].read_text()] == []
