"""The adapters under the real TRL, Inspect and verifiers."""

import json
import re
from pathlib import Path

import pytest

from support import MCPYARD, ROOT, json_lines, peer, started
from trainer_cases import PLAYS, REWARDS, run_in_peer, saved_results, stand_in_model, write_tasks

pytestmark = pytest.mark.e2e

SECRET = "0123456789abcdef"


def example(title):
    """Return a file that the manual shows."""
    page = (ROOT / "docs/training.md").read_text()
    return re.search(f'title="{title}"\n(.*?)^```', page, re.DOTALL | re.MULTILINE)[1]


def check_saved_run(rewards):
    saved = saved_results()
    assert {name: result.score for name, result in saved.items()} == rewards
    assert [call.outcome for call in saved["unknown-uses-the-budget"].calls] == ["protocol_error", "refused"]
    assert saved["cut-off"].ending == "stopped"
    assert len(saved["unknown-within-budget"].calls) == 2


def check_requests(requests):
    asked = requests["talk"]["messages"][-3]
    assert (asked["role"], asked["content"]) == ("user", "A nut too.")
    assert "You run a warehouse" in requests["nested"]["messages"][0]["content"]
    assert "used up" in requests["unknown-uses-the-budget"]["messages"][-1]["content"]
    [tool] = requests["nested"]["tools"]
    return tool["function"]["parameters"]


def test_inspect_gets_the_right_scores():
    tasks = write_tasks()
    Path("evaluation.py").write_text(example("evaluation.py"))
    with stand_in_model() as (url, requests):
        arguments = ["evaluation.py", "-T", f"tasks={tasks}", "--model", "openai-api/local/stand-in"]
        arguments += ["--log-format", "json", "--display", "none", "--max-retries", "0"]
        arguments += ["--message-limit", "11"]
        run_in_peer("inspect", "inspect", "eval", *arguments, LOCAL_BASE_URL=url, LOCAL_API_KEY="made-up")

    [file] = Path("logs").glob("*.json")
    log = json.loads(file.read_text())
    scores = {}
    for sample in log["samples"]:
        value = (sample.get("scores") or {}).get("mcpyard", {}).get("value")
        scores[sample["id"]] = value if value in (0, 1) else None
    assert scores == REWARDS
    assert log["results"]["scores"][0]["metrics"]["mean"]["value"] == pytest.approx(5 / 7)
    assert check_requests(requests)["properties"]["lines"]["items"]["required"] == ["sku", "quantity"]
    check_saved_run(REWARDS)
    assert "ZeroDivisionError" in saved_results()["broken"].reasons[0]
    assert saved_results()["right"].tokens == {"input": 21, "output": 4}


def test_verifiers_gets_the_right_rewards():
    cache = peer("verifiers").parent / "cache"  # Its harness is a script that uv installs.
    serve = ["serve", write_tasks(), "--openenv", "--output", "run", "--json"]
    with (
        started(MCPYARD, *serve, env={"MCPYARD_SECRET": SECRET}) as server,
        stand_in_model() as (url, requests),
    ):
        server_url = json.loads(server.stdout.readline())["url"]
        arguments = ["mcpyard-verifiers", "--env.taskset.url", server_url, "--no-push", "--no-rich"]
        arguments += ["--model", "stand-in", "--client.base-url", url, "--client.api-key-var", "KEY"]
        arguments += ["--env.agent.max-turns", "5"]
        variables = {"KEY": "made-up", "MCPYARD_SECRET": SECRET, "UV_CACHE_DIR": str(cache)}
        run_in_peer("verifiers", "vf-eval", *arguments, **variables)

    [file] = Path("outputs").rglob("traces.jsonl")
    assert SECRET not in file.read_text()
    rewards = {}
    for episode in json_lines(file.read_text()):
        name = episode["task"]["data"]["name"]
        rewards[name] = None
        for trace in episode["traces"]:
            reward = trace["rewards"].get("mcpyard")
            assert episode["ok"] == (reward is not None)
            rewards[name] = reward and reward["score"]
    assert rewards == REWARDS
    assert check_requests(requests)["$defs"]["Line"]["required"] == ["sku", "quantity"]
    # The server saves only the episodes that began, and that were brought to an end.
    check_saved_run({name: reward for name, reward in REWARDS.items() if reward is not None})


def test_trl_takes_a_grpo_step_with_the_right_rewards_and_then_an_sft_step():
    plays = {name: play for name, play in PLAYS.items() if name not in ("outage", "cut-off")}
    plays["talk"] = [*plays["talk"]]
    plays["talk"][1] = ("message_user", {"message": "Anything else?"})
    program = ROOT / "tests/helpers/agents/trl_steps.py"
    run_in_peer("trl", "python", program, write_tasks(plays), json.dumps(plays))
    seen = json.loads(Path("seen.json").read_text())

    # Each task has a second sample that does nothing. It scores 0, unless the check is broken.
    assert seen["grpo"]["rewards/score/mean"] == pytest.approx(4 / 12)
    for name, advantages in seen["advantages"].items():
        expected = [-0.707, 0.707] if REWARDS[name] else [0, 0]
        assert sorted(advantages) == pytest.approx(expected, abs=0.001), name
    assert seen["advantages"].keys() == plays.keys()
    assert seen["weights_moved"]
    assert '"required": ["sku", "quantity"]' in seen["prompts"]["nested"]
    assert "A nut too." in seen["prompts"]["talk"]
    assert "its turns have different tools" in seen["refusals"]
    assert "a model would answer differently" in seen["refusals"]

    assert seen["sft"]["loss"] > 0
    assert len(seen["sft_texts"]) == 12
    text = "".join(seen["sft_texts"])
    assert '{"name": "items_add_item", "arguments": {"item": "bolt"}}' in text
    assert '"arguments": {"customer_id": 1, "lines": [{"sku": "BLT-M6", "quantity": 2}]}}' in text
    assert '"required": ["sku", "quantity"]' in text
