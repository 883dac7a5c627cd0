"""Systems that the tests don't run on, by way of mocks, and a user who isn't root."""

import json
import os
import resource
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

from mcpyard.grants import Grants
from mcpyard.images.context import Recipe
from mcpyard.runner.sandboxes import apparmor
from mcpyard.runner.sandboxes.containers import Docker
from mcpyard.runner.sandboxes.provider import Spec

from support import MCPYARD, PATIENCE, ROOT, cli, need, need_bwrap

DOCKER = {"NCPU": 2, "MemoryLimit": True, "PidsLimit": True, "CpuCfsQuota": True}
PODMAN = {"host": {"cpus": 2, "cgroupControllers": ["memory", "pids"], "security": {"rootless": True}}}
PODMANS_OPTIONS = {"--read-only-tmpfs=false", "--detach-keys="}


@pytest.fixture
def install(monkeypatch):
    """Return a function that writes a shell script. Those are then the only programs on the PATH."""
    Path("bin").mkdir()
    usual_path = os.environ["PATH"]
    monkeypatch.setenv("PATH", str(Path("bin").absolute()))

    def write(name, script):
        Path("bin", name).write_text(f"#!/bin/sh\nPATH='{usual_path}'\n{script}")
        Path("bin", name).chmod(0o755)

    return write


def engine_script(info):
    return f"""
case $1 in
info) echo '{json.dumps(info)}';;
build) cat > context.tar; echo "$@" > build;;
create | start) printf '%s\\n' "$@" >> words;;
esac"""


async def words_for_a_sandbox_with_a_mount():
    project = Path("project").absolute()
    (project / "tasks").mkdir(parents=True)
    box = await Docker().start(Spec("x", "agent", Grants((project,)), (project / "tasks",)))
    await box.stop()
    return Path("words").read_text().splitlines()


@pytest.mark.parametrize("info", [DOCKER, PODMAN], ids=["docker", "podman"])
async def test_docker_gets_the_options_of_the_engine_that_answers(install, info):
    install("docker", engine_script(info))
    words = await words_for_a_sandbox_with_a_mount()
    [cover] = [word for word in words if word.startswith("--mount=type=tmpfs")]
    assert ("notmpcopyup" in cover) == (info is PODMAN)
    assert PODMANS_OPTIONS.intersection(words) == (PODMANS_OPTIONS if info is PODMAN else set())
    assert "--security-opt=label=disable" not in words


@pytest.mark.parametrize(
    "info",
    [
        DOCKER | {"SecurityOptions": ["name=selinux"]},
        {"host": PODMAN["host"] | {"security": {"selinuxEnabled": True}}},
    ],
)
async def test_under_selinux_a_container_may_read_its_mounts(install, info):
    install("docker", engine_script(info))
    assert "--security-opt=label=disable" in await words_for_a_sandbox_with_a_mount()


async def test_docker_builds_without_seeing_any_of_our_folders(install):
    install("docker", engine_script(DOCKER))
    recipe = Recipe("agent", base="base")
    await Docker().build_image(recipe, "tag")
    assert "/" not in Path("build").read_text()
    with tarfile.open("context.tar") as context:
        assert {entry.name: context.extractfile(entry).read() for entry in context if entry.isfile()} == (
            recipe.files()
        )


def test_doctor_names_the_limits_that_an_engine_would_not_hold(install):
    install("docker", engine_script(DOCKER))
    install("podman", engine_script(PODMAN))
    report = cli("doctor").stdout
    assert "don't hold in podman here: cpus." in report
    assert "don't hold in docker" not in report


@pytest.mark.parametrize(
    ("switch", "user", "is_named"), [("1", 1000, True), ("0", 1000, False), ("1", 0, False)]
)
def test_doctor_names_apparmor_where_it_is_the_cause(install, monkeypatch, switch, user, is_named):
    install("bwrap", "echo 'bwrap: setting up uid map: Permission denied' >&2; exit 1")
    Path("switch").write_text(f"{switch}\n")
    monkeypatch.setattr(apparmor, "SWITCH", Path("switch"))
    monkeypatch.setattr(os, "geteuid", lambda: user)
    report = cli("doctor").stdout
    assert "uid map: Permission denied" in report
    assert ("AppArmor" in report) == is_named


def test_the_advice_for_apparmor_is_commands_that_write_and_load_a_profile(install):
    install("sudo", 'echo "$@"; [ "$1" != tee ] || cat')
    commands = apparmor.advice("/opt/my tools/bwrap").partition("\n")[2]
    assert subprocess.check_output(["/bin/sh", "-c", commands], text=True).splitlines() == [
        "tee /etc/apparmor.d/bwrap",
        "abi <abi/4.0>,",
        'profile bwrap "/opt/my tools/bwrap" flags=(unconfined) {',
        "userns,",
        "}",
        "apparmor_parser -r /etc/apparmor.d/bwrap",
    ]


def test_a_command_raises_a_low_limit_on_open_files(install):
    before = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, before[1]))
    try:
        cli("doctor")
        assert resource.getrlimit(resource.RLIMIT_NOFILE)[0] == 1024
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, before)


def as_nobody(*argv):
    """Run a command as `nobody`, in a private view of the machine in which that user can reach our Python."""
    needed = [ROOT, Path(sys.prefix), Path(sys.base_prefix)]
    closed = {folder for path in needed for folder in path.parents if not folder.stat().st_mode & 0o001}
    view = ["bwrap", "--dev-bind", "/", "/", "--perms", "1777", "--tmpfs", "/tmp", "--chdir", "/tmp"]
    for folder in sorted(closed):
        view += ["--tmpfs", folder]
    for path in needed:
        view += ["--dir", path, "--ro-bind", path, path]

    user = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
    env = {"PATH": "/usr/bin:/bin", "HOME": "/tmp"}
    return subprocess.run(
        [*view, *user, *argv], env=env, capture_output=True, text=True, timeout=PATIENCE, check=False
    )


@pytest.mark.e2e
def test_a_user_who_is_not_root_runs_the_demo_and_is_told_which_limits_do_not_hold():
    need_bwrap()
    need(os.geteuid() == 0, "needs root, to become another user")
    demo = as_nobody(MCPYARD, "demo", "--sandbox", "bwrap")
    assert demo.stdout.endswith("PASSED: score 1\n"), demo.stdout + demo.stderr

    run = as_nobody(MCPYARD, "run", "demo", "--agent-cmd", "id -u", "--sandbox", "bwrap", "--json")
    assert json.loads(run.stdout)["reply"] == "1000"
    assert run.stderr.count("These limits don't hold in bwrap here: memory_mb, cpus.") == 1
