"""`mcpyard interop`: its output, its files and its refusals."""

import json
import re
import shlex
import signal
from pathlib import Path
from xml.etree import ElementTree

import pytest

from mcpyard.interop.revisions import MODERN as NEW

from interop_clients import small
from support import MCPYARD, PATIENCE, cli, eventually, json_lines, processes, started


def interop(*options, command=None):
    patient = ["--sandbox", "process", "--timeout", PATIENCE]
    return cli("interop", *patient, *options, "--", *(command or small()))


@pytest.mark.e2e
def test_a_failure_shows_the_exchange_and_a_command_that_repeats_it():
    done = interop("--only", "fault-lost-reply,plain", command=small(NEW, "retries-anything"))
    assert done.returncode == 1 and "1 passed, 1 failed (1 robustness), 0 skipped" in done.stdout
    assert "< (connection closed)" in done.stdout and "mcp-name: write" in done.stdout
    again = shlex.split(re.search("Run it alone: mcpyard (.*)", done.stdout)[1])
    assert "0 passed, 1 failed" in cli(*again).stdout


@pytest.mark.e2e
def test_json_junit_the_run_folder_and_a_baseline_agree():
    only, rounding = ["--only", "plain,big-integers,stdio"], small(NEW, "rounds")
    files = ["--junit", "a.xml", "--save-baseline", "known.toml", "--output", "out"]
    done = interop(*only, *files, "--json", command=rounding)
    lines = json_lines(done.stdout)
    assert [(line["scenario"], line["level"], line["verdict"]) for line in lines] == [
        ("plain", "must", "passed"),
        ("stdio", "must", "skipped"),
        ("big-integers", "robustness", "failed"),
    ]
    assert json.loads(Path("out/interop.json").read_text())["clients"][0]["scenarios"] == lines
    totals = ElementTree.parse("a.xml").getroot().attrib
    assert (done.returncode, totals["tests"], totals["failures"], totals["skipped"]) == (1, "3", "1", "1")

    assert interop(*only, "--baseline", "known.toml", command=rounding).returncode == 0
    mended = interop(*only, "--baseline", "known.toml")
    assert mended.returncode == 1 and "out of the baseline: big-integers" in mended.stdout


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        (["--only", "page", "--", "true"], "Did you mean 'pages'?"),
        (
            ["--baseline", "known.toml", "--", "true"],
            "known.toml:1: failures[1]: there is no scenario 'plane'",
        ),
        pytest.param(
            ["--sandbox", "process", "--", "./no-such-client"], "can't start", marks=pytest.mark.e2e
        ),
        ([], "after `--`"),
        (["--revision", "2025-11-24", "--", "true"], "Did you mean '2025-11-25'?"),
        (["--proxy", "--driver", "mcp2", "--", "true"], "A proxy needs no driver"),
    ],
)
def test_a_wrong_call_is_refused(arguments, says):
    Path("known.toml").write_text('failures = ["plane"]')
    done = cli("interop", *arguments)
    assert done.returncode == 2 and says in done.stderr
    assert not list(Path().glob("mcpyard-runs/*"))


@pytest.mark.e2e
def test_an_interrupt_leaves_no_client_behind():
    command = ["sh", "-c", "echo $$ > new; mv new pid; exec sleep 600"]
    with started(MCPYARD, "interop", "--sandbox", "process", "--timeout", 600, "--", *command) as process:
        eventually(Path("pid").exists)
        process.send_signal(signal.SIGINT)
        assert process.wait(PATIENCE) == 130
    assert int(Path("pid").read_text()) not in processes()
