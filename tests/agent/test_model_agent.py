"""`--agent model:NAME`. For each API, one job meets every kind of answer, each in a task of its own."""

import json
import subprocess
import sys
import threading
from collections import Counter, defaultdict
from types import SimpleNamespace

import pytest
from model_stand_in import KEY, breaks_off, in_order, refuses, says, stand_in

from mcpyard.reports.run_folder import RunFolder

from support import PATIENCE, free_port, json_lines, mcpyard, peer, run_one

pytestmark = pytest.mark.e2e

ADD_BOLT = ("items_add_item", {"item": "bolt"})
ADD = says("Adding.", ADD_BOLT)
DONE = says("Done.")
CONTEXT_TOKENS = 3200

# A list has the answer to the first request, to the second, and so on. Where an answer is a list itself, its
# entries are given in turn each time that this request is sent, and the last one from then on.
SCRIPTS = {
    "plain": [ADD, DONE],
    "reasons": [
        says("", ADD_BOLT, reasoning="I add it."),
        says(None, ("list_items", {}), reasoning=""),
        DONE,
    ],
    "malformed": [
        says(None, ("items_add_item", "[1]"), ("no such tool", {})),
        ADD,
        says("Done \ud800."),
    ],
    "gives_up": [says("I did it.")],
    "endless": [says(None, ("list_items", ""))] * 9,
    "rate_limited": [[refuses(429, "Slow down", retry_after=1), refuses(429, "Slow down"), ADD], DONE],
    "recovers": [[ADD, refuses(503, "Down"), ADD], [*[refuses(503, "Down")] * 5, DONE]],
    "down": [refuses(503, "Down")],
    "bad_key": [refuses(401, f"Wrong key {KEY}")],
    "key_revoked": [[ADD, refuses(401, "Revoked")], refuses(401, "Revoked")],
    "not_a_completion": [(200, {"choices": []})],
    "unparsed": [ADD, refuses(500, "Failed to parse input at pos 7")],
    "too_long": [says("Long. " * 2200, ADD_BOLT)],
    "spendthrift": [says("Long. " * 1500, ADD_BOLT), says(None, ("list_items", {}))],
    "too_large": [ADD, refuses(413, "Request entity too large")],
    "filtered": [ADD, says("Done.", stop="filter")],
    "busy_context": [ADD, [refuses(429, "Rate limit for this context length"), DONE]],
    "our_tools": [refuses(400, "Failed to parse tools: bad schema")],
    "broken_off": [[breaks_off("error"), ADD], DONE],
    "cut_off": [ADD, DONE],
    "aborted": [[breaks_off("cut"), ADD], DONE],
    "wordy": [says("Well,", stop="length")],
    "busy_router": [ADD, [refuses(503, "No server has this context window free"), DONE]],
    "over_quota": [ADD, (413, {"error": {"message": "Request too large", "code": "rate_limit_exceeded"}})],
}
EXTRAS = {"cut_off": '[[faults]]\nkind = "lost_reply"\ntool = "items_add_item"'}


def write_task(folder, name, more=""):
    expect = '[[expect]]\nadded = "items"\nrow = { name = "bolt" }'
    (folder / f"{name}.toml").write_text(f'prompt = "{name}"\nenvironment = "items"\n{expect}\n{more}')


@pytest.fixture(scope="module", params=["chat", "responses", "anthropic"])
def job(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    times_sent = Counter()

    def script(seen):
        name = seen.user_texts[0]
        answers = SCRIPTS[name][seen.turn]
        if not isinstance(answers, list):
            return answers
        times_sent[name, seen.turn] += 1
        return answers[min(times_sent[name, seen.turn], len(answers)) - 1]

    for name in SCRIPTS:
        write_task(folder, name, EXTRAS.get(name, ""))
    options = ["--model-api", request.param, "--max-turns", 3, "--max-tokens", 4500, "--jobs", 6]
    options += ["--model-option", "temperature=0", "--system-prompt", "Be brief.", "--output", folder / "out"]
    with stand_in(script, CONTEXT_TOKENS) as service:
        done = mcpyard("run", folder, "--agent", "model:tiny", *options, env=service.env, cwd=folder)

    requests = defaultdict(list)
    for seen in service.requests:
        assert seen.api == request.param
        requests[seen.user_texts[0]].append(seen)
    results = {result.task: result for result in RunFolder.open(folder / "out").results()}
    return SimpleNamespace(
        api=request.param, done=done, results=results, requests=requests, folder=folder / "out"
    )


@pytest.mark.parametrize(
    ("name", "status", "ending", "requests", "retries"),
    [
        ("plain", "passed", "replied", 2, 0),
        ("reasons", "passed", "replied", 3, 0),
        ("spendthrift", "passed", "out_of_tokens", 2, 0),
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


def test_messages_and_tools_are_recorded(job):
    result = job.results["plain"]
    first, second = job.requests["plain"]
    assert (first.body["model"], first.body["temperature"]) == ("tiny", 0)
    assert first.system == result.instructions and first.system.startswith("Be brief.")
    assert "items_add_item" in first.tools
    assert [tool["function"]["name"] for tool in result.tool_definitions] == first.tools
    assert [json.loads(text) for text in second.tool_results] == [{"count": 1}]
    assert [message.text for message in result.messages] == ["Adding.", "Done."]
    assert result.reply == "Done."
    assert job.results["reasons"].messages[0].reasoning == "I add it."
    assert job.results["rate_limited"].seconds >= 1
    assert "prompt is too long" in job.results["too_long"].service_refusal
    assert job.results["filtered"].reply == ""
    assert "limit on tokens" in job.results["wordy"].reasons[-1]
    assert not any(result.prompt_cut for result in job.results.values())


def test_a_model_is_told_what_went_wrong_in_a_history_that_stays_valid(job):
    second = job.requests["malformed"][1]
    assert "[1]" not in json.dumps(second.body).replace("deep: [1]", "")
    assert [text.partition(":")[0] for text in second.tool_results] == ["Error", "Error"]
    requests = job.results["malformed"].messages[0].requests
    assert [(each.arguments, each.call) for each in requests] == [("[1]", None), ("{}", 1)]
    assert "may or may not" in job.requests["cut_off"][1].tool_results[0]


def test_the_key_is_in_no_record_even_when_the_service_repeats_it(job):
    assert "Wrong key" in job.done.stdout and KEY not in job.done.stdout + job.done.stderr
    assert [
        file for file in job.folder.rglob("*") if file.is_file() and KEY.encode() in file.read_bytes()
    ] == []


@pytest.mark.parametrize("job", ["chat"], indirect=True)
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
    over = threading.Event()

    def script(request):
        if request.tools:
            over.wait(PATIENCE)
        return probe

    write_task(tmp_path, "t", "[limits]\nseconds = 2")
    with stand_in(script) as service:
        line = run_one("t.toml", "--agent", "model:m", "--retries", 0, env=service.env)
        over.set()
    assert line["status"] == status


def test_a_service_that_cuts_the_prompt_is_named_as_a_cause(tmp_path):
    write_task(tmp_path, "t")
    script = in_order(says(None, ("items_add_item", '{"item": ')), says("I am lost."))
    with stand_in(script, context_tokens=100, cuts_prompts=True) as service:
        line = run_one("t.toml", "--agent", "model:m", env=service.env)
    assert "not valid JSON" in service.requests[1].tool_results[0]
    assert line["prompt_cut"] and "cut the prompt" in line["reasons"][-1]
    assert line["tokens"] == service.tokens


CAMERA = """
from mcp.server.mcpserver import MCPServer
from mcp_types import ImageContent

server = MCPServer("camera")

@server.tool(structured_output=False)
def look(corner: tuple[int, int] = (0, 0)):
    return ImageContent(type="image", data="iVBORw0KGgo=", mime_type="image/png")

server.run()
"""


def test_an_image_reaches_a_service_that_takes_it_and_is_named_for_another(tmp_path):
    (tmp_path / "camera.py").write_text(CAMERA)
    command = [sys.executable, "{here}/camera.py"]
    environment = {"command": command, "mounts": ["camera.py"], "state": {"files": "."}}
    task = {"environment": environment, "reply": [{"contains": "a dot"}]}
    for name in ("sighted", "blind"):
        (tmp_path / f"{name}.json").write_text(json.dumps(task | {"prompt": name}))

    def script(request):
        if not request.turn:
            return says(None, ("look", {}))
        if "iVBORw0KGgo=" not in json.dumps(request.body):
            return says(request.tool_results[0])
        if request.user_texts[0] == "blind":
            return refuses(400, "This model takes no images.")
        return says("I see a dot.")

    with stand_in(script) as service:
        done = mcpyard("run", "blind.json", "sighted.json", "--agent", "model:m", "--json", env=service.env)
    replies = {line["task"]: line["reply"] for line in json_lines(done.stdout)}
    assert replies["sighted"] == "I see a dot.", done.stdout + done.stderr
    assert "service doesn't take" in replies["blind"]


def test_a_service_that_is_not_there_is_an_error():
    env = {"OPENAI_BASE_URL": f"http://127.0.0.1:{free_port()}/v1", "OPENAI_API_KEY": KEY}
    line = run_one("demo", "--agent", "model:m", "--retries", 0, env=env)
    assert (line["status"], line["score"], line["exit"]) == ("error", None, 3)
    refused = mcpyard(
        "run", "demo", "--agent", "model:m", env={"OPENAI_BASE_URL": "http://me:hunter2@127.0.0.1:9"}
    )
    assert refused.returncode == 2 and "hunter2" not in refused.stderr
