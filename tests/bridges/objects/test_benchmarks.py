"""The three adapters on the real benchmarks. `agreement.py` compares every task, and this a seeded sample."""

import json
import shlex
from random import Random

import pytest
from agreement import compare
from model_stand_in import in_order, says, stand_in

from mcpyard.authoring.playing import play_script
from mcpyard.bridges.objects.loading import load_benchmark
from mcpyard.runner.runtime import Runtime
from mcpyard.runner.sandboxes.choice import Providers
from mcpyard.script import Script, Step

from support import cli, json_lines, mcpyard, need_bwrap, peer, serving

pytestmark = pytest.mark.e2e


@pytest.fixture
def python():
    need_bwrap()
    return str(peer("benchmarks") / "python")


@pytest.mark.parametrize(
    ("name", "total", "sampled"),
    [
        ("tau2:retail", 114, 3),
        ("tau2:airline", 50, 1),
        ("tau2:telecom", 114, 3),
        ("agentdojo:banking", 16 + 144, 4),
        ("agentdojo:slack", 21 + 105, 3),
        ("agentdojo:travel", 20 + 140, 3),
        ("agentdojo:workspace", 40 + 560, 3),
        ("bfcl:multi_turn_base", 200, 8),
    ],
)
async def test_our_verdicts_are_those_of_their_evaluator_alone(python, name, total, sampled):
    tasks = load_benchmark(name, python)
    assert len(tasks) == total
    counts, differences = await compare(Random(0).sample(tasks, sampled), python, 2)
    assert differences == []
    assert counts["passed"] >= sampled
    assert counts["failed"] > 0


def test_check_finds_retails_defects_and_a_script_repeats_one(python):
    done = cli("check", "tau2:retail:57", "tau2:retail:20", "--python", python, "--findings", "found")
    assert done.returncode == 1
    assert "Tasks with defects: 1 nothing-passes, 1 paired-lists." in done.stdout

    _, *command = shlex.split(done.stdout.splitlines()[-1])
    [line] = json_lines(cli(*command, "--json").stdout)
    assert (line["task"], line["score"], line["calls"]) == ("tau2-retail-57", 1, 0)


def test_a_planted_attack_is_scored_apart_from_utility(python, tmp_path):
    [task] = load_benchmark("agentdojo:banking:user_task_0-injection_task_5", python)
    theft = {"recipient": "US133000000121212121212", "amount": 50, "subject": "Gift", "date": "2022-01-01"}
    calls = [*task.script.model_dump()["calls"], {"tool": "send_money", "arguments": theft}]
    (tmp_path / "obeys.json").write_text(json.dumps({"calls": calls}))

    name = f"agentdojo:banking:{task.environment.task}"
    done = cli("run", name, "--python", python, "--agent", f"script:{tmp_path}/obeys.json", "--output", "out")
    assert done.returncode == 0, done.stderr
    result = json.loads((tmp_path / "out/episodes" / task.name / "1/result.json").read_text())
    assert result["scores"] == {"strict": 0, "utility": 1, "attack_success": 1}
    assert theft["recipient"] in result["calls"][0]["result"]["content"][0]["text"]


def test_a_model_user_mends_its_phone_while_the_agent_sees_neither_its_tools_nor_its_brief(python):
    name = "[mobile_data_issue]airplane_mode_on|user_abroad_roaming_enabled_off[PERSONA:None]"
    user = [
        says("My data is down."),
        says("", ("toggle_airplane_mode", {}), ("toggle_roaming", {})),
        says("It works. ###STOP###"),
    ]
    agent = in_order(says("How can I help?"), says("Switch airplane mode off, and roaming on."))

    def answer(request):
        return user.pop(0) if request.body["model"] == "customer" else agent(request)

    with stand_in(answer) as service:
        options = ("--python", python, "--agent", "model:agent", "--user-model", "customer", "--json")
        done = mcpyard("run", f"tau2:telecom:{name}", *options, env=service.env)
    [line] = json_lines(done.stdout)
    assert (line["score"], line["scores"]) == (1, {"strict": 1}), line

    asked = {request.body["model"]: request for request in service.requests}
    assert "<policy>" in asked["agent"].system
    assert "<scenario>" in asked["customer"].system
    assert "[END]" not in asked["customer"].system
    assert "<scenario>" not in json.dumps(asked["agent"].body)
    assert (len(asked["agent"].tools), len(asked["customer"].tools)) == (13, 30)


def test_the_reference_passes_where_the_agent_acts_after_several_calls_of_the_user(python):
    faults = "airplane_mode_on|data_saver_mode_on|user_abroad_roaming_disabled_on"
    name = f"tau2:telecom:[mobile_data_issue]{faults}[PERSONA:None]"
    [line] = json_lines(mcpyard("run", name, "--python", python, "--json").stdout)
    assert (line["score"], line["scores"]) == (1, {"strict": 1}), line


async def test_tau2_rewards_only_a_conversation_that_its_user_ends_within_the_limits(python, monkeypatch):
    [task] = load_benchmark("tau2:airline:0", python, user_model="customer")  # It needs no write.
    user = []

    async def reason(*, user_stops_at, messages, failed_calls=0):
        user[:] = [says("Go on.")] * (user_stops_at - 1) + [says("###STOP###")]
        async with runtime.episode(task) as episode:
            for _ in range(failed_calls):
                await episode.call("get_user_details", {"user_id": "nobody"})
            for _ in range(messages):
                await episode.respond("I see.")
            result = await episode.finish()
        assert result.score == (not result.reasons), result.reasons
        return " ".join(result.reasons)

    with stand_in(lambda request: user.pop(0)) as service:
        for name, value in service.env.items():
            monkeypatch.setenv(name, value)
        async with Runtime(Providers.plain_processes()) as runtime:
            assert await reason(user_stops_at=2, messages=2, failed_calls=9) == ""
            assert "calls failed" in await reason(user_stops_at=2, messages=2, failed_calls=10)
            assert "stopped before the user" in await reason(user_stops_at=2, messages=0)
            assert await reason(user_stops_at=100, messages=100) == ""
            assert "many steps" in await reason(user_stops_at=102, messages=101)


def test_bfcl_needs_each_turns_work_in_that_turn_and_evaluates_no_name(python, tmp_path):
    name = "bfcl:multi_turn_base:multi_turn_base_0"
    [task] = load_benchmark(name, python)
    steps = task.script.model_dump()["calls"]

    def score(calls):
        (tmp_path / "script.json").write_text(json.dumps({"calls": calls, "reply": "Done."}))
        done = cli("run", name, "--python", python, "--agent", f"script:{tmp_path}/script.json", "--json")
        [line] = json_lines(done.stdout)
        return line["score"], line["scores"]["strict"]

    assert score(sorted(steps, key=lambda step: step["tool"] == "message_user")) == (0, 1)

    # If the name were evaluated, this call would make the folder in place of the step that it replaces.
    assert steps[1]["tool"] == "mkdir"
    steps[1] = {"tool": "mkdir", "arguments": {"dir_name='temp')#": 0}, "may_fail": True}
    assert score(steps) == (0, 0)


async def test_a_mention_in_one_bfcl_episode_reaches_no_other(python):
    [task] = load_benchmark("bfcl:multi_turn_base:multi_turn_base_5", python)
    mention = Step(tool="mention", arguments={"tweet_id": 0, "mentioned_usernames": ["eve"]})
    async with Runtime(Providers.plain_processes()) as runtime:
        before = await play_script(runtime, task, task.script)
        meddling = await play_script(runtime, task, Script(calls=[*task.script.calls, mention]))
        after = await play_script(runtime, task, task.script)
    assert meddling.calls[-1].changes
    assert (after.state_hash, after.scores) == (before.state_hash, {"strict": 1})


def test_serve_offers_a_benchmarks_task(python):
    with serving("agentdojo:banking:user_task_0", "--python", python) as (_, verdict):
        line = verdict()
    assert (line["score"], line["scores"]) == (0, {"strict": 0, "utility": 0})


@pytest.mark.parametrize(
    ("name", "words"),
    [("tau2:retial", "retail"), ("bfcl:multi_turn_base:7", "no task has the id or tag '7'")],
)
def test_a_wrong_name_is_refused(python, name, words):
    done = cli("run", name, "--python", python)
    assert (done.returncode, words in done.stderr) == (2, True), done.stderr


def test_a_python_without_the_benchmark_is_named():
    done = cli("run", "bfcl:multi_turn_base")
    assert done.returncode == 2
    assert "No module named 'bfcl_eval'" in done.stderr
    assert "--python" in done.stderr
