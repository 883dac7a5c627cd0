"""Providers that other people write, as docs/providers.md describes them."""

import json
import os
import re
import shutil
import sys
from pathlib import Path

import pytest

from mcpyard import YardError
from mcpyard.runner.runtime import Runtime
from mcpyard.runner.sandboxes.choice import Providers
from mcpyard.runner.sandboxes.contract import ProviderContract
from mcpyard.runner.sandboxes.process import ProcessBox
from mcpyard.runner.sandboxes.provider import Provider, guest_command

from foreign_tasks import LEDGER, SOLVE, task_with
from support import ROOT, cli, peer

pytestmark = pytest.mark.e2e


class Local(Provider):
    """Runs the guest on a given Python, and takes any image's name for this machine."""

    name = "local"
    isolates = False
    runs_images = True

    def __init__(self, python=sys.executable, facts=None):
        super().__init__()
        self.python = str(python)
        self.facts = facts

    async def start(self, spec):
        return await ProcessBox.start(
            guest_command(self.python), {"PATH": os.environ["PATH"]}, facts=self.facts
        )


def test_a_plug_in_is_found_by_its_entry_point(monkeypatch):
    blocks = re.findall(
        r'title="(.+)"\n((?s:.*?))^```', (ROOT / "docs/providers.md").read_text(), re.MULTILINE
    )
    for name, body in blocks:
        Path(name).write_text(body)
    Path("polite-1.dist-info").mkdir()
    Path("polite-1.dist-info/METADATA").write_text("Name: polite\nVersion: 1")
    Path("polite-1.dist-info/entry_points.txt").write_text(
        "[mcpyard.sandboxes]\npolite = polite:Polite\nbroken = absent:Absent\nbwrap = absent:Absent"
    )
    monkeypatch.syspath_prepend(Path.cwd())
    line = json.loads(cli("run", "demo", "--agent", "nop", "--sandbox", "polite", "--json").stdout)
    assert line["status"] == "failed"
    [record] = Path("mcpyard-runs").glob("*/resources.json")
    assert json.loads(record.read_text())["sandboxes"][0]["provider"] == "polite"
    report = cli("doctor").stdout
    assert "polite   works" in report and report.count("can't be loaded") == 1


async def solved_on(provider, **server):
    """Solve the ledger's task with a server that names an image, and return the status."""
    task = task_with(LEDGER | {"image": "ledger:1"} | server)
    async with Runtime(Providers(provider, provider)) as runtime, runtime.episode(task) as episode:
        await episode.call(*SOLVE)
        return (await episode.finish()).status


async def test_a_task_with_a_command_needs_no_facts_about_its_image():
    assert await solved_on(Local()) == "passed"


async def test_a_task_without_a_command_is_told_that_the_provider_gives_none():
    with pytest.raises(YardError, match=r"The local sandbox doesn't say which command .* `command`"):
        await solved_on(Local(), command=[])


async def test_a_server_starts_with_the_command_and_folder_that_the_provider_gives():
    Path("app").mkdir()
    shutil.copy(ROOT / "tests/helpers/servers/ledger.py", "app/server.py")
    script = f'server=$PWD/server.py && cd "$STATE" && exec {sys.executable} -S "$server"'
    facts = {"command": ["sh", "-c", script], "workdir": str(Path("app").absolute())}
    assert await solved_on(Local(facts=facts), command=[], env={"STATE": "{state}"}) == "passed"


class TestTheGuestOnPython38(ProviderContract):
    @pytest.fixture
    def provider(self):
        return Local(peer("python3.8") / "python")
