import re
import runpy
from pathlib import Path

import pytest

import tvm_tensorrt
from tests.support import SCALED_TANH
from tvm_tensorrt.compiler.options import Options
from tvm_tensorrt.tools.cli import COMMANDS

pytestmark = pytest.mark.once

ROOT = Path(__file__).parents[2]
REFERENCE = ROOT / "docs" / "reference"
PAGES = sorted([*ROOT.glob("*.md"), *(ROOT / "docs").rglob("*.md")])


def test_the_operator_table_is_current():
    page = runpy.run_path(str(ROOT / "docs" / "generate_operators.py"))["page"]()
    assert (REFERENCE / "operators.md").read_text() == page, "run `make docs`"


def test_every_option_public_name_and_command_is_documented():
    text = (REFERENCE / "python.md").read_text() + (REFERENCE / "commands.md").read_text()
    names = [*Options.__dataclass_fields__, *tvm_tensorrt.__all__, *COMMANDS]
    assert [name for name in names if f"`{name}" not in text] == []


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_lead_somewhere_and_the_readme_lists_every_page():
    for page in PAGES:
        for link, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)", page.read_text()):
            target = page.parent / link if link else page
            assert target.exists(), f"{page.name} links to {link}"
            assert not anchor or anchor in anchors(target), f"{page.name} links to {link}#{anchor}"
    readme = (ROOT / "README.md").read_text()
    pages = [str(page.relative_to(ROOT)) for page in (ROOT / "docs").rglob("*.md")]
    assert [page for page in pages if page not in readme] == []


def test_the_pages_that_the_sources_name_exist():
    folders = ("benchmarks", "cmake", "conformance", "examples", "python", "src", "tests")
    suffixes = (".py", ".cc", ".h", ".cmake", ".txt")
    sources = [x for name in folders for x in (ROOT / name).rglob("*") if x.suffix in suffixes]
    named = [(x, page) for x in sources for page in re.findall(r"docs/[\w/-]+\.md", x.read_text())]
    assert named and [(str(x), page) for x, page in named if not (ROOT / page).exists()] == []


def test_the_rows_of_a_table_are_whole():
    for page in PAGES:
        for table in re.findall(r"(?:^\|.*\n)+", page.read_text(), re.MULTILINE):
            cells = {len(re.findall(r"(?<!\\)\|", row)) for row in table.splitlines()}
            assert len(cells) == 1, f"{page.name}: {table}"


def test_the_manual_shows_the_plugin_that_is_tested():
    assert SCALED_TANH.strip() in (REFERENCE / "extending.md").read_text().replace("\n\n\n", "\n\n")
