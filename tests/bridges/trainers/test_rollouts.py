"""Episodes as trainers play them: text arguments, results, saved runs and transcripts for fine-tuning."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from mcpyard import Episode, InputError, RunRecorder, Task, TaskSet, load_task
from mcpyard.bridges.trainers.offers import check_playable
from mcpyard.bridges.trainers.rollout import Rollout
from mcpyard.model_log import Message, ToolRequest
from mcpyard.reports.run_folder import RunFolder

from support import cli, json_lines
from trainer_cases import BOLT, saved_results, write_tasks


@pytest.fixture
def tasks():
    return TaskSet(write_tasks())


def calling(tool, **arguments):
    return Message(requests=[ToolRequest("id", tool, json.dumps(arguments))])


def sft_lines():
    done = cli("report", "run", "--sft", "sft.jsonl")
    assert done.returncode == 0, done.stderr
    return json_lines(Path("sft.jsonl").read_text()), done.stdout + done.stderr


def roles(line):
    return " ".join(message["role"] for message in line["messages"])


def test_arguments_may_be_json_text_and_a_reply_may_be_none():
    episode = Episode(Task(prompt="Add a bolt.", reply=[{"contains": "bolt"}], **BOLT))
    assert not episode.call("items_add_item", '{"item": "bolt"}').failed
    assert episode.call("list_items", " ").value == {"items": ["bolt"]}
    assert episode.calls[0].arguments == {"item": "bolt"}
    assert (episode.grade(None).passed, episode.grade("A bolt.").passed) == (False, True)


@pytest.mark.parametrize(
    "text", ["{", "[]", "null", "0", '{"limit": NaN}', "\ud800", '"\\ud800"', "[" * 9999]
)
def test_text_that_is_no_json_object_is_a_failed_call_that_can_be_saved(text):
    episode = Episode("demo")
    assert episode.call("list_items", text).text == "The arguments must be a JSON object."
    assert episode.call(None).text == "Unknown tool: None"
    RunRecorder("run").save(episode.task, episode.result("\ud800"))
    assert len(saved_results()["demo"].calls) == 2


def test_saved_episodes_get_their_own_numbers_and_can_be_replayed():
    task = Task(name="bolt", prompt="Add a bolt.", **BOLT)
    recorders = [RunRecorder("run"), RunRecorder("run")]

    def play(number):
        episode = Episode(task)
        episode.call("items_add_item", item="bolt" if number % 2 else "nut")
        recorders[number % 2].save(task, episode.result())

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(play, range(8)))
    results = list(RunFolder.open(Path("run")).results())
    assert [result.attempt for result in results] == list(range(1, 9))
    assert json_lines(cli("report", "run", "--json").stdout)[0]["overall"]["score"] == 0.5
    assert load_task(results[0].task_source) == task

    with pytest.raises(InputError, match="another task that is named bolt"):
        other = task.model_copy(update={"prompt": "Add one."})
        recorders[0].save(other, Episode(other).result())


@pytest.mark.parametrize("file", ["run", "run/run.json", "run/notes.txt"])
def test_a_recorder_refuses_a_folder_that_is_not_its_own(file):
    Path(file).parent.mkdir(exist_ok=True)
    Path(file).touch()
    with pytest.raises(InputError, match="Name a new output folder"):
        RunRecorder("run")


def test_a_model_that_is_cut_off_says_nothing_more_to_the_user():
    task = Task(prompt="Add a bolt.", turn=[{"say": "Thanks."}], **BOLT)
    scores = []
    for replies in (0, 2):
        rollout = Rollout(task, "model", "")
        rollout.call_tools(calling("items_add_item", item="bolt"))
        for _ in range(replies):
            rollout.reply(Message("Done."))
        result = rollout.result()
        scores.append((result.score, result.ending, len(result.transcript)))
    assert scores == [(0, "stopped", 1), (1, "replied", 5)]


@pytest.mark.parametrize("tool", ["unknown", "message_user"])
def test_a_model_that_never_stops_calling_is_stopped(tasks, tool):
    rollout = Rollout(tasks.named("talk").model_copy(update={"limits": {"calls": 1}}), "model", "")
    for _ in range(12):
        rollout.call_tools(calling(tool, message="Hello?"))
    assert rollout.is_over
    assert rollout.result().score == 0


def test_an_outage_and_a_failed_user_stay_errors_when_they_are_graded_again(tasks):
    recorder = RunRecorder("run")
    rollout = Rollout(tasks.named("outage"), "model", "")
    rollout.fail("The model's service is down.")
    recorder.save(rollout.episode.task, rollout.result())

    rule = {
        "name": "tidy",
        "do": [{"tool": "items_remove_item", "arguments": {"item": "missing"}}],
        "say": "Hm.",
    }
    task = Task(
        name="user", prompt="Add a bolt.", user={"tools": ["items_remove_item"], "rule": [rule]}, **BOLT
    )
    recorder.save(task, Episode(task).result("Hello."))

    results = saved_results().values()
    assert [(result.status, result.state_hash) for result in results] == [("error", None)] * 2


def test_a_task_with_faults_is_refused():
    task = Task(prompt="Add a bolt.", faults=[{"kind": "http_status", "status": 429}], **BOLT)
    with pytest.raises(InputError, match="the gateway makes faults"):
        check_playable(task)


@pytest.mark.parametrize("through_tool", [False, True])
def test_a_models_conversation_is_exported_as_the_model_had_it(tasks, through_tool):
    rollout = Rollout(tasks.named("talk"), "model", "Be brief.")
    rollout.offer(rollout.episode.function_tools)
    rollout.call_tools(calling("items_add_item", item="bolt"))
    if through_tool:
        rollout.call_tools(calling("message_user", message="More?"))
    else:
        rollout.reply(Message("More?"))
    rollout.call_tools(calling("items_add_item", item="nut"))
    rollout.reply(Message("Done."))
    RunRecorder("run").save(rollout.episode.task, rollout.result())

    [line], _ = sft_lines()
    answerer = "tool" if through_tool else "user"
    assert roles(line) == f"system user assistant tool assistant {answerer} assistant tool assistant"
    assert "A nut too." in line["messages"][5]["content"]
    assert line["reward"] == 1


def test_a_solution_is_exported_with_the_tasks_tools_and_errors_are_left_out(tasks):
    recorder = RunRecorder("run")
    for task in (load_task("refund-with-consent"), tasks.named("broken")):
        episode = Episode(task)
        recorder.save(task, episode.result(episode.play()))
    episode = Episode(tasks.named("right"))
    recorder.save(episode.task, episode.result("No."))
    file = Path("cases/tasks.jsonl")
    file.write_text(file.read_text().replace('"prompt": "right"', '"prompt": "changed"'))

    [line], printed = sft_lines()
    assert (line["task"], line["reward"]) == ("refund-with-consent", 1)
    assert json.loads(line["tools"]) == Episode("refund-with-consent").function_tools
    assert "assistant user assistant" in roles(line)
    assert line["messages"][-1]["role"] == "assistant"
    assert "1 episode: it is an error" in printed
    assert "1 episode: its task has changed" in printed
