"""`--max-seconds`."""

import json
import pickle
from pathlib import Path

import pytest

from mcpyard import InputError, run_job
from mcpyard.agent.command import CommandAgent, CommandOptions
from mcpyard.agent.time_limit import TimeLimitedAgent

from support import cli


@pytest.mark.e2e
def test_it_stops_a_command_and_is_part_of_the_run():
    run = ["run", "demo", "--sandbox", "process", "--agent-cmd", "sleep 600", "--output", "out"]
    cli(*run, "--max-seconds", 1)
    result = json.loads(Path("out/episodes/demo/1/result.json").read_text())
    assert (result["ending"], result["ending_detail"]) == (
        "timed_out",
        "The agent was stopped after 1 seconds.",
    )
    assert "the agent has changed: --max-seconds" in cli(*run, "--resume").stderr


def test_no_secret_travels_with_it(monkeypatch):
    monkeypatch.setenv("TOKEN", "made-up-secret")
    agent = TimeLimitedAgent(CommandAgent("true", CommandOptions(variables=["TOKEN"])), 5)
    assert b"made-up-secret" not in pickle.dumps(agent)
    assert pickle.loads(pickle.dumps(agent)).identity() == agent.identity()


@pytest.mark.e2e
def test_run_job_takes_it_too():
    [result] = run_job(["demo"], CommandAgent("sleep 600"), max_seconds=0.2, sandbox="process").results()
    assert result.ending == "timed_out"


@pytest.mark.parametrize("seconds", [0, -1, float("nan")])
def test_run_job_refuses_a_limit_that_is_no_time(seconds):
    with pytest.raises(InputError, match="above 0"):
        run_job(["demo"], max_seconds=seconds)
