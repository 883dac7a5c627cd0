"""The config, plug-ins, image contents, local limits and the record of a run's sandboxes."""

import json
import os
import re
from importlib.metadata import requires
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from mcpyard.errors import InputError
from mcpyard.images.context import Recipe, requirements_beside
from mcpyard.runner import resources as resources_module
from mcpyard.runner.sandboxes import cgroups
from mcpyard.runner.sandboxes.bwrap import Bubblewrap
from mcpyard.runner.sandboxes.choice import checked_config
from mcpyard.runner.sandboxes.config import Config, SandboxLimits
from mcpyard.runner.sandboxes.manager import SandboxManager
from mcpyard.runner.sandboxes.process import Processes

from support import ROOT, mcpyard, need_bwrap


def listed():
    return json.loads(Path("resources.json").read_text())["sandboxes"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('[sandbox]\nagent-default = "docker"', "mcpyard.toml:2: .* Did you mean 'agent_default'"),
        ('[limits.agent]\nmemory_mb = "2g"', "mcpyard.toml:2: limits.agent.memory_mb"),
        ('[images]\nwheels = "nowhere"', "mcpyard.toml:2: .* holds no wheels"),
        ('[sandbox]\ndefault = "bwarp"', "mcpyard.toml:2: .* Did you mean 'bwrap'"),
        ('[images]\nwheels = "~nobody9/x"', "holds no wheels"),
        ("format = 2", "mcpyard.toml:1: format"),
    ],
)
def test_a_mistake_in_the_config_is_named_with_its_line(text, message):
    Path("mcpyard.toml").write_text(text)
    with pytest.raises(InputError, match=message):
        checked_config()


def test_a_config_alone_cannot_take_away_an_agents_isolation():
    Path("mcpyard.toml").write_text('[sandbox]\ndefault = "process"')
    done = mcpyard("run", "demo", "--agent-cmd", "touch ran")
    assert done.returncode == 2 and "--sandbox process" in done.stderr and not Path("ran").exists()


def test_a_plug_in_is_found_by_its_entry_point():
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
    env = {"PYTHONPATH": str(Path.cwd())}
    line = json.loads(
        mcpyard("run", "demo", "--agent", "nop", "--sandbox", "polite", "--json", env=env).stdout
    )
    assert line["status"] == "failed"
    [record] = Path("mcpyard-runs").glob("*/resources.json")
    assert json.loads(record.read_text())["sandboxes"][0]["provider"] == "polite"
    report = mcpyard("doctor", env=env).stdout
    assert "polite   works" in report and report.count("can't be loaded") == 1


def test_the_images_pin_all_that_they_install_to_the_tested_versions():
    pins = [line for line in (ROOT / "images/requirements.txt").read_text().splitlines() if "==" in line]
    tested = {canonicalize_name(line) for line in (ROOT / "constraints.txt").read_text().splitlines()}
    assert set(map(canonicalize_name, pins)) <= tested
    names = {pin.partition("==")[0] for pin in pins}
    needs = [Requirement(line) for name in names for line in requires(name) or ()]
    assert {canonicalize_name(each.name) for each in needs if not each.marker} <= names


def test_a_tag_follows_the_content_and_no_image_holds_a_task():
    recipes = [
        Recipe("agent"),
        Recipe("environment"),
        Recipe("environment", ("a",)),
        Recipe("agent", base="b"),
    ]
    assert len({recipe.tag() for recipe in recipes * 2}) == 4
    assert not [name for recipe in recipes for name in recipe.files() if name.endswith((".toml", ".pyc"))]


def test_an_environments_requirements_leave_out_mcpyard_and_refuse_local_files():
    text = "\ufeff# why\r\nMcpYard[model]>=0.1\r\n\r\nmcpyard-extra==1  # note\r\n"
    Path("requirements.txt").write_text(text)
    assert requirements_beside(Path("shop.py")) == ("mcpyard-extra==1",)
    Path("requirements.txt").write_text("a\n-r more.txt")
    with pytest.raises(InputError, match=r"requirements\.txt:2: names a local file"):
        requirements_beside(Path("shop.py"))


def test_version_2_control_groups_get_the_limits_that_their_parent_offers(monkeypatch):
    """On a folder laid out like the kernel's."""
    Path("app/terminal").mkdir(parents=True)
    for name in ("cgroup.controllers", "cgroup.subtree_control"):
        Path("app", name).write_text("memory pids\n")
    Path("membership").write_text("0::/app/terminal\n")
    monkeypatch.setattr(cgroups, "ROOT", Path())
    monkeypatch.setattr(cgroups, "MEMBERSHIP", Path("membership"))
    assert set(cgroups.confine(7, "box", SandboxLimits(memory_mb=64, processes=9))) == {
        "memory_mb",
        "processes",
    }
    written = {file.name: file.read_text() for file in Path("app/box").iterdir()}
    assert written == {"memory.max": str(2**26), "memory.swap.max": "0", "pids.max": "9", "cgroup.procs": "7"}


async def test_without_control_groups_each_process_is_limited_and_the_record_says_so(monkeypatch):
    need_bwrap()
    monkeypatch.setattr(cgroups, "MEMBERSHIP", Path("absent"))
    resources = SandboxManager(None, ())
    sandbox = await resources.start(Bubblewrap(Config(limits={"agent": {"memory_mb": 128}})), "agent")
    tries = [await sandbox.spawn([sandbox.box.python, "-c", f"bytearray({size} << 20)"]) for size in (1, 256)]
    assert [await sandbox.wait(each) for each in tries] == [0, 1]
    await resources.close(keep=False)
    held = {"memory_mb": None, "memory_mb_each": 128, "processes": 512 if os.getuid() else None, "cpus": None}
    assert sandbox.facts["limits"] == held


async def test_dead_orphans_do_not_use_up_the_limit_on_processes():
    need_bwrap()
    resources = SandboxManager(None, ())
    sandbox = await resources.start(Bubblewrap(), "agent")
    script = (
        "orphan=$(sleep 0.1 >/dev/null & echo $!); while [ -e /proc/$orphan ]; do sleep 0.1; done; exit 7"
    )
    assert await sandbox.wait(await sandbox.spawn(["sh", "-c", script])) == 7
    await resources.close(keep=False)


async def test_the_record_comes_first_stays_small_and_loses_nothing_on_resuming(monkeypatch):
    monkeypatch.setattr(resources_module, "MAX_KEPT", 1)
    monkeypatch.setattr(resources_module, "MAX_LISTED_REMOVED", 1)
    made = []

    class Watched(Processes):
        async def start(self, spec):
            assert (listed()[-1]["id"], listed()[-1]["state"]) == (spec.id, "creating")
            made.append(spec.id)
            return await super().start(spec)

    for failed in (True, False):
        resources = SandboxManager(Path(), ())
        for _ in range(3):
            await resources.release(await resources.start(Watched(), "agent"), keep=True)
        await resources.close(keep=failed)
    assert [(each["id"], each["state"]) for each in listed()] == [(made[2], "stopped"), (made[5], "removed")]
    older = [json.loads(line)["id"] for line in Path("resources-removed.jsonl").read_text().splitlines()]
    assert older == made[:2] + made[3:5]
