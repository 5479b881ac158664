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


def test_links_lead_somewhere_and_the_readme_lists_every_page():
    for page in PAGES:
        for link in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text()):
            assert (page.parent / link).exists(), f"{page.name} links to {link}"
    assert [page.name for page in PAGES[1:] if page.name not in PAGES[0].read_text()] == []
