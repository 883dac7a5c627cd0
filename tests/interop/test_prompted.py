"""`mcpyard serve --scenario`, for a client that takes a prompt."""

import json
import re
import signal
import subprocess

import pytest

from mcpyard.interop.revisions import MODERN as NEW

from interop_clients import small
from support import MCPYARD, PATIENCE, cli, json_lines, started


@pytest.mark.e2e
@pytest.mark.parametrize(
    ("name", "defect", "verdict"),
    [("oauth-refused", "none", "passed"), ("unicode", "lies", "failed"), ("session-id", "none", "skipped")],
)
def test_a_client_that_takes_a_prompt_is_assessed_by_the_receipts_that_it_sends_back(name, defect, verdict):
    def follow(*steps):
        env = {"MCPYARD_PLAN": json.dumps([{"op": "list"}, *steps]), "MCPYARD_OAUTH": "1"}
        return subprocess.check_output([*small(NEW, defect), url], env=env, text=True, timeout=PATIENCE)

    with started(MCPYARD, "serve", "--scenario", name, "--sandbox", "process", "--json") as process:
        first = json.loads(process.stdout.readline())
        url = first["config"]["mcpServers"]["mcpyard"]["url"]
        calls = re.findall(r"Call the tool (\w+) with (\{.*\})\.", first["prompt"])
        seen = follow(*({"op": "call", "tool": tool, "arguments": json.loads(text)} for tool, text in calls))
        follow({"op": "call", "tool": "report", "arguments": {"receipts": seen}})
        process.send_signal(signal.SIGINT)
        [line] = json_lines(process.communicate(timeout=PATIENCE)[0])
    assert (line["verdict"], process.returncode) == (verdict, verdict == "failed"), line["reasons"]


@pytest.mark.parametrize(
    ("name", "says"), [("page", "Did you mean 'pages'?"), ("stdio", "needs a client that follows a plan")]
)
def test_a_scenario_that_cannot_be_served_is_refused(name, says):
    done = cli("serve", "--scenario", name)
    assert done.returncode == 2 and says in done.stderr
