import gc
import sys
from contextlib import closing
from pathlib import Path
from types import ModuleType

import pytest

from mcpyard import Episode, InputError
from mcpyard.env_server.environment import load_environment
from mcpyard.user_code import UserPackage


@pytest.fixture(autouse=True)
def _neighbours(_in_an_empty_folder):
    Path("parts/plain").mkdir(parents=True)
    Path("helper.py").write_text("VALUE = 7")
    Path("parts/__init__.py").write_text("from .inner import VALUE")
    Path("parts/inner.py").write_text("from helper import VALUE")
    Path("parts/plain/deep.py").write_text("from ..inner import VALUE")


def run(code):
    Path("main.py").write_text(code)
    with closing(UserPackage(Path("main.py"))) as package:
        return package.run()


def user_modules():
    return {name for name in sys.modules if name.startswith("mcpyard_code_")}


@pytest.mark.parametrize(
    "code",
    [
        "import helper; VALUE = helper.VALUE",
        "import parts.inner; VALUE = parts.inner.VALUE",
        "import parts.inner as inner; VALUE = inner.VALUE",
        "from parts import *",
        "from parts.plain.deep import VALUE",
        "import importlib.util; VALUE = importlib.import_module('parts.inner').VALUE",
        "from importlib import import_module, resources; VALUE = import_module('.inner', 'parts').VALUE",
        "from importlib import import_module; VALUE = import_module('helper').VALUE",
        "import os.path; VALUE = len(os.path.join('abc', 'def'))",
        "import dataclasses\n@dataclasses.dataclass\nclass Box:\n    value: 'int' = 7\nVALUE = Box().value",
    ],
)
def test_each_way_to_import_works_and_leaves_nothing_behind(code):
    path, modules = list(sys.path), user_modules()
    assert run(code).VALUE == 7
    assert sys.path == path
    assert user_modules() <= modules
    assert not {"helper", "parts"} & sys.modules.keys()


def test_a_neighbour_is_not_confused_with_a_module_of_the_program_around_it(monkeypatch):
    ours = ModuleType("helper")
    monkeypatch.setitem(sys.modules, "helper", ours)
    assert run("from helper import VALUE").VALUE == 7
    assert sys.modules["helper"] is ours


def test_a_neighbour_hides_no_standard_module_that_is_in_use():
    Path("json.py").write_text("raise SystemExit")
    assert run("import json").json.dumps(1) == "1"


def test_an_error_calls_a_neighbour_by_its_plain_name():
    Path("e.py").write_text("from helper import missing")
    with pytest.raises(InputError, match=r"e\.py:1: .* cannot import name 'missing' from 'helper'"):
        load_environment("e.py")


def test_a_tool_that_is_added_to_a_bundled_environment_stays_out_of_the_original():
    Path("e.py").write_text(
        'from mcpyard.env_server.bundled.items import env\n@env.tool\ndef extra(ctx) -> int:\n    "More."'
    )
    for _ in range(2):
        assert {"extra", "list_items"} <= load_environment("e.py").catalog.tools.keys()
    assert Episode("demo").call("extra").text == "Unknown tool: extra"


def test_an_environment_s_modules_are_unloaded_with_it():
    Path("e.py").write_text("import helper, mcpyard\nenv = mcpyard.Environment('e', schema='')")
    before = user_modules()
    environment = load_environment("e.py")
    assert user_modules() - before
    del environment
    gc.collect()
    assert not user_modules() - before
