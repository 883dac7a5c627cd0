"""What is particular to Vercel, with the real SDK and a stand-in for the service."""

import asyncio
import json
import math
import os
import time
from itertools import pairwise
from pathlib import Path
from unittest import mock

import pytest
from model_stand_in import says, stand_in

from mcpyard.clock import AgentClock
from mcpyard.env_server.sandboxed_state import SandboxedState
from mcpyard.errors import YardError
from mcpyard.gateway.recorder import Recorder
from mcpyard.grants import Grants
from mcpyard.images.context import Recipe
from mcpyard.reports.run_folder import RunFolder
from mcpyard.runner.runtime import Runtime
from mcpyard.runner.sandboxes.choice import Providers, load_provider
from mcpyard.runner.sandboxes.config import Config
from mcpyard.runner.sandboxes.manager import SandboxManager
from mcpyard.runner.sandboxes.sandbox import TunnelSandbox

from foreign_tasks import LEDGER, SOLVE, task_with
from places import on
from support import MCPYARD, agent_command, cli, eventually, json_lines, mcpyard, started
from vercel_stand_in import TOKEN

pytest_plugins = ["places"]
pytestmark = [pytest.mark.e2e, on("vercel")]

BARE = Grants(image="bare")  # The stand-in has one base under every name, and this needs no builder.


@pytest.fixture
def vercel(here):
    here.faults.clear()
    here.bodies.clear()
    yield here
    here.be_usual()


@pytest.fixture
def pauses(vercel, monkeypatch):
    """Put the runner on the stand-in's clock and shorten its waits. Return the pauses that it asks for."""
    asked = []

    async def sleep(seconds):
        asked.append(seconds)
        await asyncio.sleep(seconds / 600)

    package = "mcpyard.runner.sandboxes.vercel"
    monkeypatch.setattr(f"{package}.patience._sleep", sleep)
    monkeypatch.setattr(f"{package}.service.PAUSES", (0, 0.5))
    monkeypatch.setattr(f"{package}.lease.CHECK_SECONDS", 0.01)
    monkeypatch.setattr(f"{package}.lease.time", vercel)
    monkeypatch.setattr(f"{package}.login.time", vercel)
    return asked


@pytest.fixture
def manager(pauses):
    provider = load_provider("vercel", Config())
    return SandboxManager(Providers(provider, provider), Path())


def with_cli(script):
    """The environment of a user who has no token, and a CLI that does this."""
    Path("vercel").write_text(f"#!/bin/sh\n{script}")
    Path("vercel").chmod(0o755)
    return {"PATH": f"{Path.cwd()}:/usr/bin:/bin", "VERCEL_OIDC_TOKEN": ""}


def test_the_demo_passes_on_the_clis_login_and_the_token_goes_nowhere(vercel):
    env = with_cli(f'[ "$*" = "project token evals --scope acme" ] && echo {TOKEN}')
    arguments = ["--sandbox", "vercel", "--scope", "acme", "--project", "evals"]
    done = mcpyard("demo", *arguments, "--output", "out", env=env, timeout=500)
    assert done.stdout.endswith("PASSED: score 1\n"), done.stdout + done.stderr
    listed = json.loads(Path("out/resources.json").read_text())["sandboxes"]
    assert {each["role"] for each in listed} == {"builder", "environment", "scripted-agent"}
    assert vercel.machines == {}
    files = [*Path("out").rglob("*.*"), *(vercel.folder / "cache").glob("*/*/*")]
    written = [*map(Path.read_bytes, files), *vercel.bodies, (done.stdout + done.stderr).encode()]
    assert not [each for each in written if TOKEN.encode() in each]
    creations = [json.loads(body) for body in vercel.bodies if b'"projectId"' in body]
    assert len(creations) == 4 and not [each for each in creations if each.get("ports") or each["persistent"]]
    assert "Building" not in mcpyard("images", "build", *arguments, env=env).stdout


def test_each_way_to_have_no_good_token_is_explained_without_showing_one(vercel):
    def clean(env, *arguments):
        with mock.patch.dict(os.environ, env):
            return cli("clean", "--sandbox", "vercel", *arguments)

    def refusal(env, *arguments):
        done = clean(env, *arguments)
        assert done.returncode == 3 and "Traceback" not in done.stderr and TOKEN not in done.stderr
        return done.stderr

    assert "no Vercel token" in refusal({"VERCEL_OIDC_TOKEN": ""})
    assert "53.3" in refusal(with_cli(f"echo {TOKEN} >&2"), "--project", "evals")
    assert "no Vercel token" in refusal({"PATH": "/nonexistent"}, "--project", "not-the-tokens")
    ids = {"VERCEL_OIDC_TOKEN": "", "VERCEL_TEAM_ID": "team_1", "VERCEL_PROJECT_ID": "prj_1"}
    assert "Bearer [token] is not authorized" in refusal(ids | {"VERCEL_TOKEN": "wrong-token"})
    assert clean(ids | {"VERCEL_TOKEN": TOKEN}).returncode == 0
    expired = {"VERCEL_OIDC_TOKEN": vercel.new_token(-vercel.skipped - 1)}
    assert "VERCEL_OIDC_TOKEN has expired" in refusal(expired)
    assert clean(ids | expired | {"VERCEL_TOKEN": TOKEN}).returncode == 0


async def test_passing_faults_are_tried_again_and_do_nothing_twice(vercel, manager):
    vercel.faults += [("/sandboxes", 429, False), ("/sandboxes", 500, True), ("/logs", 503, False)]
    vercel.faults += [("/cmd", 500, True)]
    sandbox = await manager.start("agent", BARE)
    assert len(vercel.machines[sandbox.spec.id].commands) == 1
    echo = (await sandbox.spawn(["cat"])).channel
    vercel.faults += [("/stdin", 502, True), ("/stdin", 500, True), ("/stop", 500, False)]
    for line in (b"one\n", b"two\n"):
        echo.write(line)
        assert await echo.reader.readline() == line
    manager.keep_for_diagnosis()
    await manager.close()
    assert (vercel.faults, vercel.machines[sandbox.spec.id].status) == ([], "stopped")
    await sandbox.box.remove()


@pytest.mark.parametrize(
    "faults",
    [[("/sandboxes", 500, True)] * 3, [("/cmd", 500, True), ("/cmd", 403, False)]],
    ids=["create", "run"],
)
async def test_a_start_that_fails_half_way_leaves_nothing(vercel, manager, faults):
    vercel.faults += faults
    with pytest.raises(YardError, match="a planned fault"):
        await manager.start("agent", BARE)
    assert vercel.machines == {} and [each["state"] for each in manager.entries.values()] == ["failed"]


async def until(probe):
    await asyncio.to_thread(eventually, probe)


async def echoes(channel, line=b"still here\n"):
    channel.write(line)
    return await channel.reader.readline() == line


async def pass_minutes(vercel, machine, minutes):
    """Move the clock two minutes at a time, and wait for the whole lease to be there again."""
    for _ in range(minutes // 2):
        before = vercel.time()
        vercel.skip(120)
        await until(lambda before=before: machine.ends > before + 120 + 180)


async def test_a_silent_hour_with_cut_streams_and_an_expiring_token_loses_nothing(
    vercel, pauses, monkeypatch
):
    vercel.longest_session = 24 * 3600
    vercel.stream_seconds = 0.05
    first_token = vercel.new_token(1200)
    for name, value in (with_cli("cat token") | {"VERCEL_OIDC_TOKEN": first_token}).items():
        monkeypatch.setenv(name, value)
    provider = load_provider("vercel", Config(vercel={"project": "evals"}))
    manager = SandboxManager(Providers(provider, provider), Path())
    sandbox = await manager.start("agent", BARE)
    echo = (await sandbox.spawn(["cat"])).channel
    machine = vercel.machines[sandbox.spec.id]

    cuts = vercel.cuts
    for _ in range(6):
        Path("new").write_text(vercel.new_token(1500))
        Path("new").replace("token")
        await pass_minutes(vercel, machine, 10)
    await until(lambda: vercel.cuts >= cuts + 12)

    assert await echoes(echo) and vercel.tokens[first_token] < vercel.time()
    assert machine.ends <= vercel.time() + 300  # A killed runner's sandbox would still end soon.
    await manager.close()


async def test_a_failed_renewal_is_made_up_for_and_is_no_fault(vercel, manager):
    sandbox = await manager.start("agent", BARE)
    echo = (await sandbox.spawn(["cat"])).channel
    machine = vercel.machines[sandbox.spec.id]
    for status in (400, 403, 500, 503):
        refusals = vercel.refusals
        vercel.refused_paths["extend-timeout"] = status
        vercel.skip(100)
        await until(lambda refusals=refusals: vercel.refusals > refusals)
        assert not sandbox.fault
        vercel.refused_paths.clear()
        await pass_minutes(vercel, machine, 2)
    assert await echoes(echo) and not sandbox.fault
    await manager.close()


async def test_the_plans_longest_session_is_named_as_the_cause(vercel, manager):
    vercel.longest_session = 300
    sandbox = await manager.start("agent", BARE)
    echo = (await sandbox.spawn(["cat"])).channel
    vercel.skip(60)
    await until(lambda: sum(b'"duration"' in body for body in vercel.bodies) > 1)
    vercel.skip(240)
    await echo.ended.wait()
    assert "your plan's longest session" in sandbox.fault and sandbox.fault in sandbox.last_words
    await manager.close()


async def test_a_rate_limit_is_waited_out_and_named_if_it_never_ends(vercel, manager, monkeypatch):
    sandbox = await manager.start("agent", BARE)
    echo = (await sandbox.spawn(["cat"])).channel
    waits = []

    async def wait_out(seconds):
        waits.append((seconds, sandbox.is_held_up()))
        vercel.refuses_until = 0

    monkeypatch.setattr("mcpyard.runner.sandboxes.vercel.patience._sleep", wait_out)
    vercel.retry_after = 60
    vercel.refuses_until = math.inf
    assert await echoes(echo) and set(waits) == {(60, True)}

    vercel.refused_paths["stdin"] = 429
    assert not await echoes(echo)
    assert "rate limit of your plan" in sandbox.fault and sandbox.fault in sandbox.last_words
    await manager.close()


async def test_a_reconnection_fetches_only_recent_output(vercel, manager, monkeypatch):
    monkeypatch.setattr("mcpyard.runner.sandboxes.vercel.provider.HANDOVER_BYTES", 20_000)
    vercel.stream_seconds = 0.05
    sandbox = await manager.start("server", BARE)
    echo = (await sandbox.spawn(["cat"])).channel
    vercel.faults += [("/cmd", 500, True), ("/cmd", 502, False)]
    for number in range(20):
        assert await echoes(echo, b"%05d" % number * 2000 + b"\n")

    commands = vercel.machines[sandbox.spec.id].commands.values()
    sizes = [sum(len(record["data"]) for record in command.records) for command in commands]
    assert sum(sizes) > 200_000 and max(sizes) < 40_000 and not vercel.faults
    await manager.close()


async def test_a_slow_build_outlasts_its_lease_and_its_stream(vercel, pauses, monkeypatch):
    install = "until [ -e /tmp/go ]; do sleep 0.05; done"
    monkeypatch.setattr("mcpyard.runner.sandboxes.vercel.provider._INSTALL", install)
    vercel.stream_seconds = 0.05
    vercel.faults += [("/write", 429, False), ("/write", 500, False)]
    cuts = vercel.cuts
    provider = load_provider("vercel", Config())
    building = asyncio.create_task(provider.build_image(Recipe("agent", (), provider.base), "slow"))
    await until(lambda: vercel.cuts >= cuts + 4)
    [machine] = vercel.machines.values()
    await pass_minutes(vercel, machine, 20)
    (machine.root / "tmp/go").touch()
    assert await building in vercel.snapshots and not vercel.faults


def test_the_demo_and_a_job_pass_with_cut_streams_and_a_low_rate_limit(vercel, pauses, monkeypatch):
    monkeypatch.setattr("mcpyard.runner.sandboxes.vercel.provider.HANDOVER_BYTES", 20_000)
    vercel.stream_seconds = 0.3
    vercel.requests_per_minute = 15
    vercel.retry_after = 60
    vercel.minute = 0.1
    done = cli("demo", "--sandbox", "vercel", "--output", "demo")
    assert done.stdout.endswith("PASSED: score 1\n"), done.stdout + done.stderr

    job = ["--attempts", 8, "--jobs", 8, "--retries", 0, "--json", "--output", "job"]
    done = cli("run", "demo", "--sandbox", "vercel", *job)
    assert [line["score"] for line in json_lines(done.stdout)] == [1] * 8, done.stdout + done.stderr
    assert 60 in pauses and vercel.machines == {}


async def test_a_token_serves_until_it_expires_if_no_other_can_be_had(vercel, pauses, monkeypatch):
    monkeypatch.setenv("VERCEL_OIDC_TOKEN", vercel.new_token(500))
    provider = load_provider("vercel", Config())
    await provider.found()
    vercel.skip(500)
    with pytest.raises(YardError, match="VERCEL_OIDC_TOKEN has expired"):
        await provider.found()


async def test_writes_that_come_close_together_share_a_request(vercel, manager, monkeypatch):
    monkeypatch.setattr("mcpyard.runner.sandboxes.vercel.box.GATHER_SECONDS", math.inf)
    sandbox = await manager.start("agent", BARE)
    echo = (await sandbox.spawn(["cat"])).channel
    vercel.bodies.clear()
    for _ in range(50):
        echo.write(b"x")
        await asyncio.sleep(0)
    await echo.reader.readexactly(50)
    assert sum(b'"data"' in body for body in vercel.bodies) == 1
    await manager.close()


def test_an_episode_of_two_calls_takes_seven_requests(vercel, monkeypatch):
    def count_and_save(folder, result):
        counts.append(vercel.writes)
        save(folder, result)

    counts = []
    save = RunFolder.save
    monkeypatch.setattr(RunFolder, "save", count_and_save)
    monkeypatch.setattr("mcpyard.gateway.recorder.METERED_BATCH_SECONDS", 10**6)  # For a slow machine.
    done = cli("run", "demo", "--sandbox", "vercel", "--attempts", 6, "--output", "out")
    assert done.returncode == 0, done.stdout + done.stderr
    assert [after - before for before, after in pairwise(counts)] == [7] * 5

    for attempt in range(1, 7):
        added, listed = json_lines(Path(f"out/episodes/demo/{attempt}/calls.jsonl").read_text())
        assert (len(added["changes"]), added["step"], listed["step"]) == (1, 1, 2)


def test_an_episode_outlasts_cut_streams_and_a_429_while_its_model_thinks(vercel, pauses, monkeypatch):
    def think(request):
        if request.turn > 0:
            return says("Done.")
        cuts = vercel.cuts
        vercel.stream_seconds = 0.05
        eventually(lambda: vercel.cuts >= cuts + 10)  # The SDK gives up at a stream's third silent cut.
        vercel.stream_seconds = 5
        vercel.refuses_until = math.inf
        return says(None, ("items_add_item", {"item": "vercel-review-complete"}))

    async def wait_out(seconds):
        pauses.append(seconds)
        vercel.refuses_until = 0

    monkeypatch.setattr("mcpyard.runner.sandboxes.vercel.patience._sleep", wait_out)
    vercel.stream_seconds = 1
    vercel.retry_after = 30
    with stand_in(think) as model, mock.patch.dict(os.environ, model.env):
        done = cli("run", "demo", "--sandbox", "vercel", "--agent", "model:m", "--retries", 0, "--json")
    assert [line["score"] for line in json_lines(done.stdout)] == [1], done.stdout + done.stderr
    assert 30 in pauses


async def test_a_foreign_server_outlasts_a_long_429_at_every_message(vercel, monkeypatch):
    async def wait_out(seconds):
        vercel.skip(seconds)
        await asyncio.sleep(0.03)  # Each timeout's clock ticks meanwhile.
        vercel.refused_paths.clear()

    def refuse_and_write(box, data):
        vercel.refused_paths["stdin"] = 429
        write(box, data)

    from mcpyard.runner.sandboxes.vercel.box import VercelBox  # It needs the extra.

    write = VercelBox.write
    monkeypatch.setattr(VercelBox, "write", refuse_and_write)
    monkeypatch.setattr("mcpyard.runner.sandboxes.vercel.patience._sleep", wait_out)
    monkeypatch.setattr("mcpyard.runner.sandboxes.vercel.service.LEASE_SECONDS", 10**6)
    monkeypatch.setattr("mcpyard.clock.AgentClock", lambda: AgentClock(vercel.time))
    monkeypatch.setattr("mcpyard.clock.TICK_SECONDS", 0.01)
    monkeypatch.setattr("mcpyard.clock.LONGEST_STEP_SECONDS", math.inf)
    vercel.retry_after = 200

    task = task_with(LEDGER | {"command": ["python3", "{here}/ledger.py"], "image": "bare"})
    provider = load_provider("vercel", Config())
    async with Runtime(Providers(provider, provider)) as runtime, runtime.episode(task) as episode:
        await episode.call(*SOLVE)
        result = await episode.finish()
    assert result.score == 1, result.reasons


@pytest.mark.parametrize(("cpus", "memory_mb", "vcpus"), [(1, 2048, 1), (3, 2048, 4), (2, 8192, 4)])
async def test_a_sandbox_gets_enough_vcpus_for_its_limits(vercel, cpus, memory_mb, vcpus):
    provider = load_provider("vercel", Config(limits={"agent": {"cpus": cpus, "memory_mb": memory_mb}}))
    manager = SandboxManager(Providers(provider, provider), Path())
    sandbox = await manager.start("agent", BARE)
    assert vercel.machines[sandbox.spec.id].asked["resources"]["vcpus"] == vcpus
    await manager.close()


def test_a_lost_environment_is_an_error_that_names_the_rate_limit(vercel, pauses, monkeypatch):
    async def refuse_from_now_on(state):
        vercel.refused_paths["stdin"] = 429
        return await finish(state)

    finish = SandboxedState.finish
    monkeypatch.setattr(SandboxedState, "finish", refuse_from_now_on)
    vercel.retry_after = 300
    done = cli("run", "demo", "--sandbox", "vercel", "--retries", 0, "--json", "--output", "out")
    [line] = json_lines(done.stdout)
    assert line["status"] == "error" and "rate limit of your plan" in line["reasons"][0]
    for name in list(vercel.machines):
        asyncio.run(load_provider("vercel", Config()).discard(name))


def run_with_trouble(vercel, monkeypatch, trouble, code, *options):
    """Run an agent on Vercel, begin the `trouble` at its first call, and return the result."""

    def note_and_begin(folder, *arguments):
        note(folder, *arguments)
        monkeypatch.setattr(RunFolder, "note", note)
        trouble()

    note = RunFolder.note
    monkeypatch.setattr(RunFolder, "note", note_and_begin)
    Path("mcpyard.toml").write_text('[sandbox]\ndefault = "process"\nagent_default = "vercel"')
    done = cli("run", "demo", "--agent-cmd", agent_command(code), "--agent-image", "bare", "--json", *options)
    for name in list(vercel.machines):
        asyncio.run(load_provider("vercel", Config()).discard(name))
    return json.loads(done.stdout)


@pytest.mark.parametrize("status", [503, 410, 404])
def test_a_sandbox_that_the_service_loses_gives_no_score_and_no_second_try(
    vercel, pauses, monkeypatch, status
):
    def trouble():
        vercel.refused_paths["stdin"] = status

    line = run_with_trouble(vercel, monkeypatch, trouble, "while True: call('list_items')")
    assert (line["status"], line["score"], line["retried"]) == ("error", None, [])
    assert f"HTTP {status}" in line["reasons"][0]


def test_an_agent_that_kills_its_guest_is_graded(vercel, monkeypatch):
    code = "call('list_items')\nos.kill(os.getppid(), 9)\nwhile True: call('list_items')"
    line = run_with_trouble(vercel, monkeypatch, lambda: None, code)
    assert (line["status"], line["score"], line["ending"]) == ("failed", 0, "crashed")


async def test_a_request_that_gets_no_answer_stops_the_agents_clock(vercel, manager):
    sandbox = await manager.start("agent", BARE)
    echo = (await sandbox.spawn(["cat"])).channel
    vercel.is_silent = True
    echo.write(b"late\n")
    await until(sandbox.is_held_up)

    vercel.is_silent = False
    assert await echo.reader.readline() == b"late\n"
    await until(lambda: not sandbox.is_held_up())
    await manager.close()


async def test_a_slow_login_stops_the_agents_clock(vercel, manager, monkeypatch):
    from mcpyard.runner.sandboxes.vercel.login import Login  # It needs the extra.

    async def log_in_late(login):
        await has_answered.wait()
        return await log_in(login)

    sandbox = await manager.start("agent", BARE)
    echo = (await sandbox.spawn(["cat"])).channel
    has_answered = asyncio.Event()
    log_in = Login.__call__
    monkeypatch.setattr(Login, "__call__", log_in_late)
    echo.write(b"late\n")
    await until(sandbox.is_held_up)

    has_answered.set()
    assert await echo.reader.readline() == b"late\n"
    await manager.close()


def test_losing_the_service_is_an_error_and_clean_removes_what_a_killed_runner_left(vercel):
    Path("mcpyard.toml").write_text('[sandbox]\ndefault = "process"\nagent_default = "vercel"')
    command = agent_command("import time\nwhile True:\n    call('list_items')\n    time.sleep(1)")
    argv = [MCPYARD, "run", "demo", "--agent-cmd", command, "--agent-image", "bare", "--retries", 0, "--json"]
    with started(*argv, "--output", "lost") as runner:
        eventually(Path("lost/episodes/demo/1/calls.jsonl").exists)
        vercel.faults.append(("/stdin", 403, False))
        line = json.loads(runner.communicate()[0])
    assert (line["status"], line["score"]) == ("error", None) and "sandbox was lost" in line["reasons"][0]
    with started(*argv, "--output", "killed"):
        eventually(Path("killed/episodes/demo/1/calls.jsonl").exists)
        mcpyard("clean")
        assert len(vercel.machines) == len(vercel.containers()) == 1
    mcpyard("clean")
    assert vercel.machines == {}


@pytest.mark.parametrize(("status", "cause"), [(429, "rate limit of your plan"), (503, "HTTP 503")])
async def test_a_lease_that_runs_out_while_its_renewal_waits_names_that_wait(
    vercel, manager, monkeypatch, status, cause
):
    async def wait_past_the_lease(seconds):
        vercel.skip(400)
        await until(lambda: not vercel.containers())
        vercel.refused_paths.clear()

    sandbox = await manager.start("agent", BARE)
    echo = (await sandbox.spawn(["cat"])).channel
    monkeypatch.setattr("mcpyard.runner.sandboxes.vercel.patience._sleep", wait_past_the_lease)
    vercel.refused_paths["extend-timeout"] = status
    vercel.skip(60)
    await echo.ended.wait()
    await manager.close()
    assert "lease could not be renewed" in sandbox.fault and cause in sandbox.fault


def test_an_answer_that_is_not_the_apis_is_no_crash_of_the_agent(vercel, pauses, monkeypatch):
    def trouble():
        vercel.refused_paths["stdin"] = 200  # With a body of plain text, as from a proxy's login page.

    line = run_with_trouble(vercel, monkeypatch, trouble, "while True: call('list_items')")
    assert (line["status"], line["score"]) == ("error", None), line["reasons"]


def test_an_agent_whose_time_ends_just_before_a_rate_limit_is_graded(vercel, monkeypatch):
    async def refuse_and_measure(sandbox):
        measures.append(sandbox)
        if len(measures) == 2:  # The first is at the start, and the second when the time is up.
            vercel.refuses_until = time.monotonic() + 6
        return await cpu_wait(sandbox)

    measures = []
    cpu_wait = TunnelSandbox.cpu_wait
    monkeypatch.setattr(TunnelSandbox, "cpu_wait", refuse_and_measure)
    monkeypatch.setattr("mcpyard.agent.program_sandbox.SANDBOX_ANSWER_SECONDS", 2)
    vercel.retry_after = 6
    line = run_with_trouble(
        vercel, monkeypatch, lambda: None, "import time; time.sleep(600)", "--max-seconds", 1
    )
    assert (line["status"], line["ending"]) == ("failed", "timed_out"), line["reasons"]


IMPATIENT = """
import socket, time
socket.setdefaulttimeout({timeout})
call("list_items")
time.sleep(1)
try:
    call("list_items")
except TimeoutError:
    raise SystemExit({status})
call("items_add_item", item=PROMPT)
call("list_items")
"""


@pytest.mark.parametrize(
    ("on_vercel", "timeout", "exit_status", "status"),
    [
        ("agent", 4, 1, "error"),
        ("agent", 4, 0, "error"),
        ("environment", 4, 1, "error"),
        ("agent", 60, 1, "passed"),
    ],
)
def test_an_agent_whose_own_timeout_fires_in_a_rate_limit_gets_no_score(
    vercel, monkeypatch, on_vercel, timeout, exit_status, status
):
    def refuse_at_the_second_call(recorder, tool, arguments):
        if len(recorder.calls) == 1:
            vercel.refuses_until = time.monotonic() + 6
        return begin(recorder, tool, arguments)

    begin = Recorder.begin
    monkeypatch.setattr(Recorder, "begin", refuse_at_the_second_call)
    vercel.retry_after = 6
    command = agent_command(IMPATIENT.format(timeout=timeout, status=exit_status))
    options = ["--agent-cmd", command, "--json", "--output", "held"]
    if on_vercel == "agent":
        Path("mcpyard.toml").write_text('[sandbox]\ndefault = "process"\nagent_default = "vercel"')
        options += ["--agent-image", "bare"]
    else:
        Path("mcpyard.toml").write_text('[sandbox]\ndefault = "vercel"\nagent_default = "bwrap"')

    line = json.loads(cli("run", "demo", *options).stdout)
    for name in list(vercel.machines):
        asyncio.run(load_provider("vercel", Config()).discard(name))

    assert (line["status"], line["retried"]) == (status, []), line["reasons"]
    if status == "error":
        assert "its own timeouts may be the cause" in line["reasons"][0]
        cli("regrade", "held")
        assert json.loads(Path("held/episodes/demo/1/result.json").read_text())["score"] is None


def test_doctor_says_that_processes_are_not_limited(vercel):
    assert "These limits don't hold in vercel here: processes." in cli("doctor").stdout
