"""What follows from the schemas of layers and options."""

import json
import runpy

import pytest

from tests.runtime.exports import split_sections
from tests.runtime.graphs import adder
from tests.runtime.native import ROOT
from tvm_tensorrt import runtime
from tvm_tensorrt.ir.option_schema import OPTIONS, Scope

pytestmark = pytest.mark.once

OTHER_VALUES = {"gpus": ["sm_89"], "use_implicit_batch": False, "export": "plan"}


def test_the_tables_in_the_docs_are_current():
    tables = runpy.run_path(str(ROOT / "docs" / "generate_tables.py"))
    for page in tables["PAGES"]:
        assert tables["current"](page.read_text()) == page.read_text(), "run `make docs`"


@pytest.mark.parametrize("name", [name for name in OPTIONS if OPTIONS[name].scope >= Scope.RUNTIME])
def test_an_option_travels_as_far_as_its_scope(name, spy):
    option = OPTIONS[name]
    key, value = option.key or name, option.type.parse(OTHER_VALUES.get(name, 1))
    module = runtime.create_module(adder([3], **{key: value}))
    assert module["build"]()
    manifest = json.loads(split_sections(runtime.save_module(module))[0])
    assert json.loads(module["get_signature"]())["options"][key] == value
    assert manifest["plan"].get(key) == (value if option.scope >= Scope.PLAN else None)
    given = spy.networks[0]["options"].get(key)
    assert given == (value if option.scope == Scope.DRIVER else None)
