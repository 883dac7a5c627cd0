"""`--agent model:NAME`. One job meets every kind of answer, each in a task of its own."""

import json
import subprocess
import threading
from collections import defaultdict
from importlib.util import find_spec
from types import SimpleNamespace

import pytest

from mcpyard.reports.run_folder import RunFolder

from model_endpoint import http_server, says
from support import PATIENCE, free_port, mcpyard, need, peer, run_one

pytestmark = pytest.mark.e2e

KEY = "sk-test-0123456789abcdef"
ADD, DONE = says("Adding.", ("items_add_item", {"item": "bolt"})), says("Done.")


def refuses(status, message, wait=0):
    return status, {"error": {"message": message}}, ("retry-after", wait)


def stops(reason):
    return 200, {"choices": [{"message": {"content": "Done."}, "finish_reason": reason}]}


# A list has the answer to the first request, to the second, and so on. Where an answer is a list itself, its
# entries are given in turn each time that this request is sent, and the last one from then on.
SCRIPTS = {
    "plain": [ADD, DONE],
    "malformed": [
        says(None, ("items_add_item", '{"item": '), ("items_add_item", "[1]"), ("no such tool", {})),
        ADD,
        says("Done \ud800."),
    ],
    "gives_up": [says("I did it.")],
    "endless": [says(None, ("list_items", ""))] * 9,
    "rate_limited": [[refuses(429, "Slow down", 1), refuses(429, "Slow down"), ADD], DONE],
    "recovers": [[ADD, refuses(503, "Down"), ADD], [*[refuses(503, "Down")] * 5, DONE]],
    "down": [refuses(503, "Down")],
    "bad_key": [refuses(401, f"Wrong key {KEY}")],
    "key_revoked": [[ADD, refuses(401, "Revoked")], refuses(401, "Revoked")],
    "not_a_completion": [(200, {"choices": []})],
    "unparsed": [ADD, refuses(500, "Failed to parse input at pos 7")],
    "too_long": [ADD, refuses(400, "Words that no list of ours has")],
    "too_large": [ADD, refuses(413, "Request entity too large")],
    "filtered": [ADD, stops("content_filter")],
    "busy_context": [ADD, [refuses(429, "Rate limit for this context length"), DONE]],
    "our_tools": [refuses(400, "Failed to parse tools: bad schema")],
    "broken_off": [[stops("error"), ADD], DONE],
    "cut_off": [ADD, DONE],
    "aborted": [[stops("network_error"), ADD], DONE],
    "wordy": [stops("length")],
    "busy_router": [ADD, [refuses(503, "No server has this context window free"), DONE]],
    "over_quota": [ADD, (413, {"error": {"message": "Request too large", "code": "rate_limit_exceeded"}})],
}
EXTRAS = {"cut_off": '[[faults]]\nkind = "lost_reply"\ntool = "items_add_item"'}


def write_task(folder, name, more=""):
    expect = '[[expect]]\nadded = "items"\nrow = { name = "bolt" }'
    (folder / f"{name}.toml").write_text(f'prompt = "{name}"\nenvironment = "items"\n{expect}\n{more}')


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    need(find_spec("openai"), "needs the model extra")
    folder, requests = tmp_path_factory.mktemp("model"), defaultdict(list)

    def answer(path, headers, body):
        assert (path, headers["authorization"]) == ("/v1/chat/completions", f"Bearer {KEY}")
        requests[name := body["messages"][1]["content"]].append(body)
        turn = [message["role"] for message in body["messages"]].count("assistant")
        answers = SCRIPTS[name][turn]
        if not isinstance(answers, list):
            return answers
        times_sent = [len(each["messages"]) for each in requests[name]].count(len(body["messages"]))
        return answers[min(times_sent, len(answers)) - 1]

    for name in SCRIPTS:
        write_task(folder, name, EXTRAS.get(name, ""))
    with http_server(answer) as url:
        options = [
            "--max-turns",
            3,
            "--model-option",
            "temperature=0",
            "--jobs",
            6,
            "--output",
            folder / "out",
        ]
        env = {"OPENAI_BASE_URL": f"{url}/v1", "OPENAI_API_KEY": KEY}
        done = mcpyard("run", folder, "--agent", "model:tiny", *options, env=env, cwd=folder)
    results = {result.task: result for result in RunFolder.open(folder / "out").results()}
    return SimpleNamespace(done=done, results=results, requests=requests, folder=folder / "out")


@pytest.mark.parametrize(
    ("name", "status", "ending", "requests", "retries"),
    [
        ("plain", "passed", "replied", 2, 0),
        ("malformed", "passed", "replied", 3, 0),
        ("gives_up", "failed", "replied", 1, 0),
        ("endless", "failed", "out_of_turns", 3, 0),
        ("rate_limited", "passed", "replied", 4, 0),
        ("recovers", "passed", "replied", 9, 1),
        ("down", "error", None, 15, 2),
        ("bad_key", "error", None, 2, 0),
        ("key_revoked", "error", None, 4, 0),
        ("not_a_completion", "error", None, 15, 2),
        ("unparsed", "passed", "crashed", 10, 0),
        ("too_long", "passed", "crashed", 7, 0),
        ("too_large", "passed", "crashed", 7, 0),
        ("filtered", "passed", "crashed", 10, 0),
        ("busy_context", "passed", "replied", 3, 0),
        ("our_tools", "error", None, 2, 0),
        ("broken_off", "passed", "replied", 3, 0),
        ("cut_off", "passed", "replied", 2, 0),
        ("aborted", "passed", "replied", 3, 0),
        ("wordy", "failed", "replied", 1, 0),
        ("busy_router", "passed", "replied", 3, 0),
        ("over_quota", "error", None, 2, 0),
    ],
)
def test_the_services_faults_are_errors_and_the_models_are_graded(
    job, name, status, ending, requests, retries
):
    result = job.results[name]
    assert (result.status, result.ending) == (status, ending), result.reasons
    assert (len(job.requests[name]), len(result.retried)) == (requests, retries)


def test_messages_and_tokens_are_recorded(job):
    result, [first, second] = job.results["plain"], job.requests["plain"]
    assert (first["model"], first["temperature"]) == ("tiny", 0)
    assert "items_add_item" in [tool["function"]["name"] for tool in first["tools"]]
    assert json.loads(second["messages"][-1]["content"]) == {"count": 1}
    assert [message.text for message in result.messages] == ["Adding.", "Done."]
    assert (result.reply, result.tokens) == ("Done.", {"input": 200, "output": 14})
    assert job.results["rate_limited"].seconds >= 1
    assert "no list of ours" in job.results["too_long"].service_refusal
    assert job.results["filtered"].reply == ""
    assert "limit on tokens" in job.results["wordy"].reasons[-1]


def test_a_model_is_told_what_went_wrong_in_a_history_that_stays_valid(job):
    _, _, said, *told = job.requests["malformed"][1]["messages"]
    assert [call["function"]["arguments"] for call in said["tool_calls"]] == ["{}"] * 3
    assert all(message["content"].startswith("Error") for message in told) and len(told) == 3
    requests = job.results["malformed"].messages[0].requests
    assert [(each.arguments, each.call) for each in requests] == [
        ('{"item": ', None),
        ("[1]", None),
        ("{}", 1),
    ]
    assert "may or may not" in job.requests["cut_off"][1]["messages"][-1]["content"]


def test_the_key_is_in_no_record_even_when_the_service_repeats_it(job):
    assert "Wrong key" in job.done.stdout and KEY not in job.done.stdout + job.done.stderr
    assert [
        file for file in job.folder.rglob("*") if file.is_file() and KEY.encode() in file.read_bytes()
    ] == []


def test_harbor_accepts_every_trajectory(job, tmp_path):
    mcpyard("run", "tidy", "--output", "oracle")
    mcpyard("run", "tidy", "--agent", "nop", "--output", "nop")
    files = [*job.folder.rglob("trajectory.json"), *tmp_path.rglob("trajectory.json")]
    (wrong := tmp_path / "wrong.json").write_text(
        files[0].read_text().replace('"step_id": 1', '"step_id": 2')
    )
    code = (
        "import sys; from harbor.utils.trajectory_validator import TrajectoryValidator as V\n"
        "for file in sys.argv[1:]: v = V(); v.validate(file) or print(file, v.get_errors())"
    )
    quiet = {"HARBOR_TELEMETRY": "0", "LITELLM_LOCAL_MODEL_COST_MAP": "True", "HOME": str(tmp_path)}
    refused = subprocess.check_output(
        [peer("harbor") / "python", "-c", code, *files, wrong], env=quiet, text=True
    )
    assert len(files) == len(SCRIPTS) + 2
    assert [line.split()[0] for line in refused.splitlines()] == [str(wrong)]


@pytest.mark.parametrize(("probe", "status"), [(DONE, "failed"), (refuses(503, "Down"), "error")])
def test_time_that_runs_out_is_the_models_only_if_the_service_is_up(probe, status, tmp_path):
    need(find_spec("openai"), "needs the model extra")
    over = threading.Event()

    def answer(path, headers, body):
        if "tools" in body:
            over.wait(PATIENCE)
        return probe

    write_task(tmp_path, "t", "[limits]\nseconds = 2")
    with http_server(answer) as url:
        line = run_one("t.toml", "--agent", "model:m", "--retries", 0, env={"OPENAI_BASE_URL": url})
        over.set()
    assert line["status"] == status


def test_a_service_that_is_not_there_is_an_error():
    need(find_spec("openai"), "needs the model extra")
    env = {"OPENAI_BASE_URL": f"http://127.0.0.1:{free_port()}/v1"}
    line = run_one("demo", "--agent", "model:m", "--retries", 0, env=env)
    assert (line["status"], line["score"], line["exit"]) == ("error", None, 3)
    refused = mcpyard(
        "run", "demo", "--agent", "model:m", env={"OPENAI_BASE_URL": "http://me:hunter2@127.0.0.1:9"}
    )
    assert refused.returncode == 2 and "hunter2" not in refused.stderr
