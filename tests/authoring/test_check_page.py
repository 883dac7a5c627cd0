"""`check --html`, without a browser. tests/reports/test_viewer.py opens the page."""

import base64
import gzip
import json
import re
from pathlib import Path

from support import cli, json_lines

TWO_ITEMS = """
prompt = "Add a bolt and a nut."
environment = "items"
expect = [{ added = "items", row = { name = "bolt" } }, { added = "items" }]
solution = [
  { tool = "items_add_item", arguments = { item = "bolt" } },
  { tool = "items_add_item", arguments = { item = "nut" } },
]
"""


def test_a_holes_run_has_the_calls_that_it_shares_with_the_solution():
    Path("two.toml").write_text(TWO_ITEMS)
    [line] = json_lines(cli("check", "two.toml", "--html", "check.html", "--json").stdout)
    assert line["holes"][0]["name"] == "argument:2.item"
    assert "run" not in line["holes"][0]

    [pack] = re.findall(r'id="pack-0-0"[^>]*>([^<]*)', Path("check.html").read_text())
    run = json.loads(gzip.decompress(base64.b64decode(pack)))[0]["run"]
    assert [step["arguments"] for step in run["steps"]] == ['{"item": "bolt"}', '{"item": "something else"}']


def test_a_task_that_follows_the_option_is_not_overwritten():
    Path("two.toml").write_text(TWO_ITEMS)
    refused = cli("check", "--html", "two.toml", "demo")
    assert (refused.returncode, "doesn't end in .html" in refused.stderr) == (2, True)
    assert Path("two.toml").read_text() == TWO_ITEMS
