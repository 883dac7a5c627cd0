"""The same demands on every kind of sandbox. One module, so that each engine starts seldom."""

import json
import os
import shutil
import signal
import zipfile
from pathlib import Path
from subprocess import PIPE

import pytest

from mcpyard.runner.sandboxes.choice import load_provider
from mcpyard.runner.sandboxes.config import load_config
from mcpyard.runner.sandboxes.contract import ProviderContract

import engines
from places import on
from support import (
    MCPYARD,
    PATIENCE,
    agent_command,
    cli,
    eventually,
    json_lines,
    mcpyard,
    need,
    need_bwrap,
    run_one,
    started,
)

pytest_plugins = ["places"]
pytestmark = pytest.mark.e2e

ADD = "call('items_add_item', item='a')\n"
TASK = 'prompt = "p"\nenvironment = "items"\n[[expect]]\nadded = "items"\nrow = { name = "a" }\n'
LIMITS = "[limits.agent]\nmemory_mb = 128\nprocesses = 24\ncpus = 0.5\n"
IMPORT_ALL = """
import importlib, os, pkgutil, mcpyard
for module in pkgutil.walk_packages(mcpyard.__path__, 'mcpyard.'):
    importlib.import_module(module.name)
print(os.getuid())
"""
GREEDY = """
import time

if PROMPT == 'memory':
    call('items_add_item', item='a')
    eaten = [b'x' * 2**20 for _ in range(1024)]
if PROMPT == 'output':
    call('items_add_item', item='a')
    while True:
        os.write(2, b'x' * 2**16)
if PROMPT == 'forks':
    try:
        for _ in range(100):  # It goes on without end only once a limit is seen to hold.
            if not os.fork():
                time.sleep(2)
                os._exit(0)
    except BlockingIOError:
        while True:
            try:
                os.fork()
            except BlockingIOError:
                pass
"""


def read(path):
    return json.loads(Path(path).read_text())


def built_by_buildkit(engine, image):
    return "buildkit.dockerfile.v0" in engine("history", "--format={{.Comment}}", image)


class TestContract(ProviderContract):
    @pytest.fixture
    def provider(self, here):
        return load_provider(here.name, load_config())


@on("docker")
def test_images_are_built_once_and_the_demo_passes_on_them(here):
    built = cli("images", "build")
    tags = [line.split()[0] for line in built.stdout.splitlines() if line.endswith("is current in docker.")]
    assert [tag.partition(":")[0] for tag in tags] == ["mcpyard-environment", "mcpyard-agent"], built.stderr
    assert "Building" not in cli("images", "build").stdout
    for tag in tags:
        assert built_by_buildkit(here, tag)
        assert here("run", "--rm", "--network=none", tag, "python3", "-c", IMPORT_ALL) == "1000"

    Path("bin").mkdir()  # With no bubblewrap to be found, `auto` takes the engine.
    Path("bin/docker").symlink_to(shutil.which("docker"))
    done = mcpyard("demo", "--output", "out", env={"PATH": str(Path("bin").absolute())})
    assert done.stdout.endswith("PASSED: score 1\n"), done.stdout + done.stderr
    assert {(each["image"], each["state"]) for each in read("out/resources.json")["sandboxes"]} == {
        (tag, "removed") for tag in tags
    }


@on("docker")
@pytest.mark.parametrize("builder", ["buildkit", "classic"])
def test_a_run_builds_an_image_with_an_environments_own_requirements(here, monkeypatch, builder):
    cli("images", "build", "--sandbox", "docker")
    monkeypatch.setenv("DOCKER_BUILDKIT", str(int(builder == "buildkit")))
    monkeypatch.setenv("BUILDKIT_PROGRESS", "tty")  # It is in some people's profiles, and fails in a pipe.
    shutil.copytree(engines.WHEELS, "wheels")
    with zipfile.ZipFile("wheels/stock-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("stock.py", "NAME = 'from-a-wheel'")
        wheel.writestr("stock-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: stock\nVersion: 1")
        wheel.writestr("stock-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true")
        wheel.writestr("stock-1.dist-info/RECORD", "")
    Path("config.toml").write_text(f'[images]\nbase = "{engines.BASE}"\nwheels = "wheels"')
    monkeypatch.setenv("MCPYARD_CONFIG", "config.toml")
    Path("shop.py").write_text("import stock\nfrom mcpyard.env_server.bundled.items import env")
    Path("t.toml").write_text(
        TASK.replace('environment = "items"', 'environment = "shop.py"')
        + '[[solution]]\ntool = "items_add_item"\narguments = { item = "a" }'
    )
    # The last line installs nothing, but gives each builder's image a tag of its own.
    Path("requirements.txt").write_text(f"mcpyard\nstock==1\n{builder}; os_name == 'none'")
    assert run_one("t.toml", "--sandbox", "docker", "--output", "out", timeout=500)["status"] == "passed"
    image = read("out/episodes/t/1/result.json")["sandboxes"]["environment"]["image"]
    assert built_by_buildkit(here, image) == (builder == "buildkit")

    Path("requirements.txt").write_text("stock==2")
    done = mcpyard("run", "t.toml", "--sandbox", "docker", "--attempts", 2, "--json", timeout=500)
    first, second = [line["reasons"][0] for line in json_lines(done.stdout)]
    assert "No matching distribution found for stock==2" in first and first == second
    assert "\x1b" not in first
    assert done.stderr.count("COPY requirements.txt") == 1
    assert (done.returncode, done.stderr.count("Building mcpyard-environment")) == (3, 1)


@on("docker")
def test_the_agent_can_have_its_own_image_and_another_sandbox(here, configure):
    need_bwrap()
    configure('[sandbox]\ndefault = "bwrap"\nagent_default = "docker"')
    Path("t.toml").write_text(TASK)
    status = "print(*(line for line in open('/proc/self/status') if line.startswith(('CapBnd', 'NoNew'))))"
    arguments = ["t.toml", "--agent-cmd", agent_command(ADD + status), "--agent-image"]
    line = run_one(*arguments, engines.BASE, "--output", "out")
    assert (line["status"], line["reply"].split()) == ("passed", ["CapBnd:", "0" * 16, "NoNewPrivs:", "1"])
    used = read("out/episodes/t/1/result.json")["sandboxes"]
    assert (used["environment"]["provider"], used["agent"]["image"]) == ("bwrap", engines.BASE)
    assert len(read("out/run.json")["images"][engines.BASE]) == 64
    assert "has no image absent:1" in run_one(*arguments, "absent:1")["reasons"][0]
    assert cli("run", *arguments, engines.BASE, "--sandbox", "bwrap").returncode == 2


@on("docker", "podman", "bwrap")
def test_a_greedy_agent_is_stopped_and_graded_and_the_run_goes_on(here, configure):
    need(os.geteuid() == 0 and os.access("/sys/fs/cgroup", os.W_OK), "needs control groups")
    configure(LIMITS)
    for name in ("memory", "forks", "output"):
        seconds = "[limits]\nseconds = 8" * (name == "forks")
        Path(f"{name}.toml").write_text(TASK.replace('"p"', f'"{name}"') + seconds)
    tasks = ["forks.toml", "memory.toml", "output.toml"]
    arguments = ["--agent-cmd", agent_command(GREEDY), "--sandbox", here.name, "--output", "out", "--json"]
    done = mcpyard("run", *tasks, *arguments, timeout=500)
    assert [(line["task"], line["ending"], line["score"]) for line in json_lines(done.stdout)] == [
        ("forks", "timed_out", 0),
        ("memory", "crashed", 1),
        ("output", "flooded", 1),
    ]
    result = read("out/episodes/memory/1/result.json")
    assert result["sandboxes"]["agent"]["limits"] == {"memory_mb": 128, "processes": 24, "cpus": 0.5}
    assert "128 MiB" in result["ending_detail"]
    if here.name != "bwrap":
        assert here.containers() == []


def stuck_run(place, folder):
    command = agent_command(f"{ADD}import time; time.sleep(999)")
    argv = [MCPYARD, "run", "demo", "--agent-cmd", command, "--sandbox", place.name, "--output", folder]
    return started(*argv, "--json", stderr=PIPE)


def sandboxes_of(folder):
    eventually(Path(folder, "episodes/demo/1/calls.jsonl").exists)
    return {each["id"] for each in read(f"{folder}/resources.json")["sandboxes"]}


@on("docker", "podman")
def test_containers_end_with_a_killed_runner_and_clean_removes_those_and_no_others(here):
    cli("images", "build", "--sandbox", here.name)
    here("create", "--name=mcpyard-not-ours", engines.BASE, "true")
    here("create", "--name=mcpyard-far", "--label=mcpyard.owner=far-1", engines.BASE, "true")
    with stuck_run(here, "live"), stuck_run(here, "killed") as runner:
        live, doomed = sandboxes_of("live"), sandboxes_of("killed")
        assert set(here.containers()) == live | doomed and len(doomed) == 2
        runner.send_signal(signal.SIGKILL)
        eventually(lambda: set(here.containers()) == live)
        assert cli("clean", "--sandbox", here.name).returncode == 0
        assert set(here.containers("--all")) == live | {"mcpyard-not-ours", "mcpyard-far"}
        assert set(here.containers()) == live
    here("rm", "mcpyard-not-ours", "mcpyard-far")
    cli("clean", "--sandbox", here.name)
    assert here.containers("--all") == []


@on("docker", "podman")
def test_a_mount_that_only_another_group_of_ours_may_read_is_readable(here, monkeypatch):
    Path("shared").write_text("for the team")
    os.chown("shared", 4242, 4243)
    Path("shared").chmod(0o040)
    monkeypatch.setattr(os, "getgroups", lambda: [4243])
    done = cli(
        "run", "demo", "--agent-cmd", "cat shared", "--mount", "shared", "--sandbox", here.name, "--json"
    )
    assert json.loads(done.stdout)["reply"] == "for the team"


@on("podman")
def test_dockers_client_on_podmans_socket_is_refused(here, monkeypatch):
    need(shutil.which("docker"), "needs Docker's client")
    socket = Path(here.env["CONTAINERS_CONF"]).with_name("podman.sock")
    monkeypatch.setenv("DOCKER_HOST", f"unix://{socket}")
    with started("podman", "system", "service", "--time=0", f"unix://{socket}"):
        eventually(socket.exists)
        done = cli("run", "demo", "--sandbox", "docker")
    assert done.returncode == 3
    assert "Use --sandbox podman" in done.stderr


@on("docker")
def test_a_failed_run_keeps_stopped_containers_and_says_how_to_look(here):
    done = mcpyard("run", "demo", "--agent-cmd", "false", "--sandbox", "docker", timeout=500)
    hints = [
        line.partition("docker ")[2].split() for line in done.stdout.splitlines() if "docker inspect" in line
    ]
    assert [json.loads(here(*hint))[0]["State"]["Status"] for hint in hints] == ["exited"] * 2


@on("docker", "podman", "bwrap")
def test_a_sandbox_ended_from_outside_is_an_error_and_no_score(here):
    orders = [None]
    if here.name != "bwrap":
        cli("images", "build", "--sandbox", here.name)
        orders = [("rm", "--force"), ("kill",)]
    calls = Path("out/episodes/demo/1/calls.jsonl")

    def agents():
        return [each for each in read("out/resources.json")["sandboxes"] if each["role"] == "agent"]

    with stuck_run(here, "out") as runner:
        for tries, order in enumerate(orders, 1):
            eventually(calls.exists)
            calls.unlink()
            if order:
                here(*order, agents()[-1]["id"])
            else:
                os.kill(agents()[-1]["pid"], signal.SIGKILL)
            eventually(lambda tries=tries: runner.poll() is not None or len(agents()) > tries)
            assert runner.poll() is None, runner.communicate()  # The job tries again.
        runner.send_signal(signal.SIGINT)
        assert runner.communicate(timeout=PATIENCE)[0] == ""
    assert here.name == "bwrap" or here.containers() == []


@on("docker", "podman", "bwrap")
def test_an_agent_that_ends_its_own_sandbox_is_graded(here):
    # The first program in a container takes no SIGKILL from inside, except by way of the kernel.
    code = "call('list_items')\n"  # A crash before the first call would be taken for a mistake in the set-up.
    code += "import resource\nresource.prlimit(os.getppid(), resource.RLIMIT_CPU, (0, 0))\n"
    code += "while True: call('list_items')"
    Path("t.toml").write_text(TASK + "[limits]\ncalls = 100000")
    line = run_one("t.toml", "--agent-cmd", agent_command(code), "--sandbox", here.name, timeout=500)
    assert (line["status"], line["score"], line["ending"]) == ("failed", 0, "crashed")
