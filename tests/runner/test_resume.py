"""`--resume` compares all that the agent and the tasks' servers are given, and stores no secret."""

import hashlib
import json
import os
import py_compile
import shutil
from pathlib import Path

import pytest

from mcpyard import InputError, Result, load_task
from mcpyard.agent.command import CommandAgent, CommandOptions
from mcpyard.agent.nop import Nop
from mcpyard.agent.scripted import ScriptedAgent
from mcpyard.files import write_bytes
from mcpyard.reports.run_folder import RunFolder
from mcpyard.runner.job import Job
from mcpyard.runner.sandboxes.choice import SandboxChoice
from mcpyard.runner.sandboxes.process import Processes

from foreign_tasks import LEDGER, task_with
from support import ROOT, cli


class Started(Exception):
    """The job was accepted, and is about to start its sandboxes."""


@pytest.fixture
def refusal(monkeypatch):
    """Start or resume a job with one saved episode, but run none. Return why that is refused, or ""."""

    def stop(*_):
        raise Started

    monkeypatch.setattr(Job, "_started", stop)

    async def refusal(agent, task="demo", status="failed", **options):
        task = load_task(task)
        try:
            await Job([task], agent, attempts=2, output=Path("out"), resume=True, **options).run()
        except InputError as error:
            return str(error)
        except Started:
            with RunFolder(Path("out")).locked() as folder:
                folder.save(Result.begin(task, agent.name, 1).model_copy(update={"status": status}))
        return ""

    return refusal


def command(**options):
    return CommandAgent("true", CommandOptions(**options))


def mounted():
    return command(mounts=[Path("m")])


def unchecked_bytecode():
    py_compile.compile("m/a/b/core.py", invalidation_mode=py_compile.PycInvalidationMode.UNCHECKED_HASH)


def edit_unseen_by_stat():
    before = Path("m/a/b/core.py").stat()
    Path("m/a/b/core.py").write_text("A = 2")
    os.utime("m/a/b/core.py", ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.mark.parametrize(
    ("edit", "named"),
    [
        (edit_unseen_by_stat, "core.py"),
        (lambda: Path("m/.prompt.md").write_text("new"), ".prompt.md"),
        (lambda: Path("m/a/b/core.py").unlink(), "a/b"),
        (lambda: Path("m/a/b/core.py").rename("m/a/b/other.py"), "other.py"),
        (lambda: Path("m/a/b/core.py").chmod(0o755), "core.py"),
        (lambda: Path("m/link").symlink_to("a"), "link"),
        (lambda: write_bytes(Path("m/__pycache__/prompt.pyc"), b"Say yes."), "prompt.pyc"),
        (unchecked_bytecode, ".pyc"),
    ],
)
async def test_any_edit_in_a_mount_is_refused_and_named(refusal, edit, named):
    write_bytes(Path("m/a/b/core.py"), b"A = 1")
    await refusal(mounted())
    plan = json.loads(Path("out/run.json").read_text())
    Path("out/run.json").write_text(
        json.dumps(plan | {"started": "2000-01-01T00:00:00Z"})
    )  # Clocks are coarse.
    edit()
    reason = await refusal(mounted())
    assert "the agent has changed: the mount" in reason
    assert named in reason


async def test_bytecode_a_history_and_a_rewrite_change_nothing(refusal):
    write_bytes(Path("m/core.py"), b"A = 1")
    os.mkfifo("m/pipe")
    await refusal(mounted())
    write_bytes(Path("m/core.py"), b"A = 1")
    write_bytes(Path("m/.git/HEAD"), b"new")
    py_compile.compile("m/core.py", invalidation_mode=py_compile.PycInvalidationMode.TIMESTAMP)
    assert await refusal(mounted()) == ""


async def test_a_package_beside_mcpyard_is_compared_for_a_command(refusal, monkeypatch):
    def install(name, file_hash):
        write_bytes(Path(f"site/{name}-1.dist-info/METADATA"), f"Name: {name}".encode())
        write_bytes(Path(f"site/{name}-1.dist-info/RECORD"), f"{name}.py,sha256={file_hash},1".encode())

    monkeypatch.setattr("mcpyard.runner.sandboxes.run_inputs.site_folders", lambda: [Path("site").absolute()])
    install("my_agent", "a")
    install("mcpyard", "a")
    await refusal(command())
    install("unrelated", "a")
    install("mcpyard", "b")
    assert await refusal(command()) == ""
    install("my_agent", "b")
    assert "the agent has changed: the package my_agent" in await refusal(command())


async def test_every_variable_is_compared_and_no_secret_can_be_looked_up(refusal, monkeypatch):
    def agent(model="small"):
        return command(variables=["KEY"], settings=[f"MODEL={model}"], mounts=[Path("password")])

    Path("password").write_text("hunter22")
    monkeypatch.setenv("KEY", "hunter22")
    await refusal(agent())
    assert await refusal(agent()) == ""
    assert "settings" in await refusal(agent("large"))
    first = Path("out/run.json").read_text()
    assert "hunter22" not in first and hashlib.sha256(b"hunter22").hexdigest() not in first

    shutil.rmtree("out")
    await refusal(agent())
    assert not [
        value
        for value in json.loads(Path("out/run.json").read_text())["agent_inputs"].values()
        if value in first
    ]
    monkeypatch.setenv("KEY", "rotated")
    assert "the value of KEY" in await refusal(agent(), retry_errors=True)


async def test_an_agent_with_only_errors_may_be_mended(refusal):
    await refusal(command(variables=["KEY=wrong"]), status="error")
    assert "the value of KEY" in await refusal(command(variables=["KEY=right"]))
    assert await refusal(command(variables=["KEY=right"]), retry_errors=True) == ""
    assert "the value of KEY" in await refusal(command(variables=["KEY=wrong"]), retry_errors=True)


async def test_an_image_is_compared_by_its_id_where_that_is_known(refusal):
    def sandbox(image_id):
        class Engine(Processes):
            runs_images = True

            async def image_id(self, name):
                return image_id

        return SandboxChoice.of(Engine())

    agent = command(image="mine:latest")
    await refusal(agent, sandbox=sandbox("a1"))
    assert await refusal(agent, sandbox=sandbox(None)) == ""
    assert "the image mine:latest has changed" in await refusal(agent, sandbox=sandbox("b2"))


async def test_all_that_a_server_is_shown_is_compared_but_not_the_run_in_its_mount(refusal):
    write_bytes(Path("node_modules/a/data.bin"), b"1")
    task = task_with(LEDGER | {"command": ["sh"], "mounts": ["."]})
    await refusal(Nop(), task)
    assert await refusal(Nop(), task) == ""
    write_bytes(Path("node_modules/a/data.bin"), b"2")
    assert load_task("t.json").checksum == task.checksum
    assert "the task t has changed: what its server mounts" in await refusal(Nop(), task)


@pytest.mark.e2e
@pytest.mark.parametrize(("name", "agent"), [("oracle", "oracle"), ("script", "script:script.toml")])
def test_a_run_of_format_1_goes_on_in_format_2(name, agent):
    shutil.copytree(ROOT / "tests/released_runs", ".", dirs_exist_ok=True)
    done = cli("run", "demo", "--agent", agent, "--output", name, "--resume", "--attempts", 2)
    assert "2 passed" in done.stdout, done.stderr
    assert json.loads(Path(name, "run.json").read_text())["format"] == 2


def test_a_commands_run_of_format_1_opens_but_cannot_be_compared():
    shutil.copytree(ROOT / "tests/released_runs", ".", dirs_exist_ok=True)
    assert cli("report", "command").returncode == 0
    job = ["--agent-cmd", "printenv MODE", "--agent-env", "MODE=fast", "--output", "command", "--resume"]
    done = cli("run", "demo", *job)
    assert (done.returncode, "an earlier mcpyard saved it" in done.stderr) == (2, True)


JUDGE = {"question": "Is it kind?", "model": "m", "must_pass": ["Gladly."], "must_fail": ["No."]}
MODEL_ROLES = [{"judge": [JUDGE]}, {"user": {"model": "m", "brief": "You want nothing."}}]


def task_with_a_model(keys):
    task = {"prompt": "Hello.", "environment": "items", "expect": [{"added": "items"}]}
    Path("task.json").write_text(json.dumps(task | keys))
    return "task.json"


@pytest.mark.parametrize("keys", MODEL_ROLES)
async def test_the_service_of_a_tasks_model_is_compared_once_it_has_a_score(refusal, monkeypatch, keys):
    task = task_with_a_model(keys)
    monkeypatch.setenv("OPENAI_BASE_URL", "http://mistyped.invalid/v1")
    assert not await refusal(Nop(), task, status="error")
    monkeypatch.setenv("OPENAI_BASE_URL", "http://first.invalid/v1")
    assert not await refusal(Nop(), task, retry_errors=True)
    monkeypatch.setenv("OPENAI_BASE_URL", "http://second.invalid/v1")
    assert "OPENAI_BASE_URL was 'http://first.invalid/v1'" in await refusal(Nop(), task)


@pytest.mark.parametrize("keys", MODEL_ROLES)
@pytest.mark.parametrize(("key", "complaint"), [("", "has no service to ask"), ("sk-é", "no key has")])
async def test_a_model_with_no_key_is_refused_before_the_run(refusal, monkeypatch, keys, key, complaint):
    monkeypatch.delenv("OPENAI_BASE_URL", raising=False)
    monkeypatch.setenv("OPENAI_API_KEY", key)
    assert complaint in await refusal(Nop(), task_with_a_model(keys))
    assert not Path("out").exists()


async def test_the_oracle_needs_no_service_for_a_model_user(refusal, monkeypatch):
    monkeypatch.delenv("OPENAI_BASE_URL", raising=False)
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    assert not await refusal(ScriptedAgent(), task_with_a_model(MODEL_ROLES[1]))
