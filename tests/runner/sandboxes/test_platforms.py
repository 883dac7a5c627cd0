"""Systems that the tests don't run on, by way of mocks."""

import json
import os
import resource
import subprocess
import tarfile
from pathlib import Path

import pytest

from mcpyard.errors import PermanentError
from mcpyard.grants import Grants
from mcpyard.images.context import Recipe
from mcpyard.runner.sandboxes import apparmor
from mcpyard.runner.sandboxes.containers import Docker
from mcpyard.runner.sandboxes.provider import Spec

from support import cli

DOCKER = {"NCPU": 2, "MemoryLimit": True, "PidsLimit": True, "CpuCfsQuota": True}
PODMAN = {
    "host": {
        "cpus": 2,
        "cgroupManager": "systemd",
        "cgroupControllers": ["memory", "pids"],
        "security": {"rootless": True},
    }
}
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


async def test_the_build_context_names_no_user_that_a_rootless_engine_lacks(install, monkeypatch):
    install("docker", engine_script(DOCKER))
    usual_entry = tarfile.TarFile.gettarinfo

    def entry_of_a_network_user(*arguments):
        entry = usual_entry(*arguments)
        entry.uid = entry.gid = 1_407_182_137
        return entry

    monkeypatch.setattr(tarfile.TarFile, "gettarinfo", entry_of_a_network_user)
    await Docker().build_image(Recipe("agent", base="base"), "tag")
    with tarfile.open("context.tar") as context:
        assert {(entry.uid, entry.gid) for entry in context} == {(0, 0)}


async def test_a_failed_build_keeps_pips_explanation_from_above_buildkits_own_lines(install):
    explanation = [f"line {number} about a conflict" for number in range(12)]
    source_excerpt = ["------", "Containerfile:10", "-" * 20, "9 |", "10 | >>>", "11 | >>>", "12 |", "-" * 20]
    Path("output").write_text(
        "\n".join([*["Processing"] * 99, *explanation, *source_excerpt, "ERROR: failed"])
    )
    install("docker", engine_script(DOCKER) + '\n[ "$1" != build ] || { cat output; exit 1; }')
    with pytest.raises(PermanentError, match="\n".join(explanation)):
        await Docker().build_image(Recipe("agent", base="base"), "tag")


@pytest.mark.parametrize(("is_rootless", "missing"), [(True, "memory_mb, processes, cpus"), (False, "cpus")])
def test_rootless_podman_holds_no_limit_without_systemd_whatever_it_lists(install, is_rootless, missing):
    host = PODMAN["host"] | {"cgroupManager": "cgroupfs", "security": {"rootless": is_rootless}}
    install("podman", engine_script({"host": host}))
    assert f"don't hold in podman here: {missing}." in cli("doctor").stdout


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
        assert resource.getrlimit(resource.RLIMIT_NOFILE)[0] == min(2**16, before[1])
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, before)
