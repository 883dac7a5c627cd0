"""`--agent-cmd` with `--relay`, for each wire format, streamed or not."""

import json
import shlex
import threading
from collections import Counter
from importlib.util import find_spec
from types import SimpleNamespace

import pytest
from model_stand_in import KEY, breaks_off, in_order, refuses, says, stand_in

from mcpyard.reports.run_folder import RunFolder

from doc_examples import BLOCK
from support import PATIENCE, ROOT, agent_command, cli, mcpyard, need, need_bwrap, run_one

PROVIDERS = {"chat": "openai", "responses": "openai", "anthropic": "anthropic"}
CONTEXT_TOKENS = 1000
ADD = says("Adding.", ("mcp__items_add_item", {"item": "bolt"}), reasoning="I must add it.")
DONE = says("Done.")

# It asks its model three times with a growing prompt, adds the bolt after the first, and never retries.
PLAIN_AGENT = """
import sys
api, how, case = PROMPT.split()
if api == "anthropic":
    base = os.environ["ANTHROPIC_BASE_URL"] + "/v1"
else:
    base = os.environ["OPENAI_BASE_URL"]
path = {"chat": "/chat/completions", "responses": "/responses", "anthropic": "/messages"}[api]
assert [post(base + other, {})[0] for other in ("/files", path + "/../files", path + "/batches")] == [404] * 3
assert post(base + path, [])[0] == 400

history = [{"role": "user", "content": PROMPT}]
for turn in range(3):
    key = "input" if api == "responses" else "messages"
    request = {"model": "m", "max_tokens": 9, "stream": how == "streamed", key: history}
    status, body = post(base + path, request)
    if status != 200:
        sys.exit(f"{status} {body}")
    if turn == 0:
        call("items_add_item", item="bolt")
    more = "More. " * (1000 if case == "too_long" else 1)
    history += [{"role": "assistant", "content": "Hm."}, {"role": "user", "content": more}]

seen = "".join(f"{name}={value} " for name, value in os.environ.items())
seen += open(os.environ["MCP_CONFIG"]).read()
print(seen.encode().hex())
"""


def write_task(folder, prompt, more=""):
    expect = '[[expect]]\nadded = "items"\nrow = { name = "bolt" }'
    text = f'prompt = "{prompt}"\nenvironment = "items"\n{expect}\n{more}'
    (folder / f"{prompt.replace(' ', '-')}.toml").write_text(text)


def run(folder, provider, command, service, *options):
    arguments = ["--relay", provider, "--agent-cmd", command, "--output", folder / "out", *options]
    done = mcpyard("run", folder, "--sandbox", "bwrap", "--jobs", 4, *arguments, env=service.env)
    assert done.returncode in (0, 1, 3), done.stderr
    return {result.prompt: result for result in RunFolder.open(folder / "out").results()}


def total_tokens(results):
    total = Counter()
    for result in results.values():
        total.update(result.tokens)
        total.update(result.repeated_tokens)
    return dict(total)


@pytest.fixture(scope="module", params=list(PROVIDERS))
def job(request, tmp_path_factory):
    need_bwrap()
    api = request.param
    folder = tmp_path_factory.mktemp("relay")
    times_sent = Counter()

    def script(seen):
        prompt = seen.user_texts[0]
        times_sent[prompt, seen.turn] += 1
        tries = times_sent[prompt, seen.turn]
        is_down = times_sent[prompt, 1] in range(1, 6) and times_sent[prompt, 0] < 3
        match prompt.split()[-1], seen.turn:
            case "hiccup", 1 if tries < 4:
                return [refuses(429, "Slow down", retry_after=3), breaks_off("error"), breaks_off("cut")][
                    tries - 1
                ]
            case "outage", _ if is_down:
                return refuses(529, "Overloaded")
        return says("Hm.", reasoning="Let me think.")

    write_task(folder, f"{api} streamed hiccup", "[limits]\nseconds = 3")
    for case in ("streamed outage", "whole outage", "streamed too_long", "whole too_long"):
        write_task(folder, f"{api} {case}")
    with stand_in(script, CONTEXT_TOKENS) as service:
        results = run(folder, PROVIDERS[api], agent_command(PLAIN_AGENT), service)
    return SimpleNamespace(api=api, results=results, service=service, folder=folder)


@pytest.mark.e2e
@pytest.mark.parametrize("how", ["streamed", "whole"])
def test_an_outage_in_mid_episode_is_an_error_and_is_retried(job, how):
    result = job.results[f"{job.api} {how} outage"]
    assert (result.status, result.ending) == ("passed", "replied"), result.reasons
    [error] = result.retried
    assert "keeps failing" in error and "529" in error


@pytest.mark.e2e
def test_the_agent_neither_sees_a_short_outage_nor_pays_for_the_wait(job):
    result = job.results[f"{job.api} streamed hiccup"]
    assert (result.status, result.ending, result.retried) == ("passed", "replied", [])
    assert result.seconds > 3 and [message.text for message in result.messages] == ["Hm."] * 3


@pytest.mark.e2e
@pytest.mark.parametrize("how", ["streamed", "whole"])
def test_a_conversation_that_is_too_long_is_graded(job, how):
    result = job.results[f"{job.api} {how} too_long"]
    assert (result.status, result.ending, result.retried) == ("passed", "crashed", [])
    assert "prompt is too long" in result.service_refusal and "400" in result.ending_detail


@pytest.mark.e2e
def test_the_key_is_in_no_sandbox_and_no_file_and_only_the_endpoint_is_forwarded(job):
    seen_inside = bytes.fromhex(job.results[f"{job.api} streamed hiccup"].reply).decode()
    assert "_API_KEY=mcpyard-relay-placeholder" in seen_inside and KEY not in seen_inside
    assert not [
        file for file in job.folder.rglob("*") if file.is_file() and KEY.encode() in file.read_bytes()
    ]
    assert {request.api for request in job.service.requests} == {job.api}


@pytest.mark.e2e
@pytest.mark.parametrize("provider", ["openai", "anthropic"])
def test_the_official_libraries_work_through_it_and_all_is_recorded(provider, tmp_path):
    need_bwrap()
    need(find_spec(provider), f"needs the package {provider}")
    for api in PROVIDERS:
        if PROVIDERS[api] == provider:
            write_task(tmp_path, f"{api} streamed")
            write_task(tmp_path, f"{api} whole")
    agents = ROOT / "tests/helpers/agents"
    code = (agents / "prelude.py").read_text() + (agents / "relayed_agent.py").read_text()
    with stand_in(in_order(ADD, DONE)) as service:
        results = run(tmp_path, provider, shlex.join(["python", "-c", code]), service)

    assert total_tokens(results) == service.tokens
    for result in results.values():
        assert (result.status, result.reply, result.instructions) == ("passed", "Done.", "Be brief."), (
            result.reasons
        )
    for file in tmp_path.rglob("trajectory.json"):
        trajectory = json.loads(file.read_text())
        [tool] = trajectory["agent"]["tool_definitions"]
        assert (trajectory["agent"]["model_name"], tool["function"]["name"]) == ("m", "mcp__items_add_item")
        _, _, adding, done = trajectory["steps"]
        [observed] = adding["observation"]["results"]
        assert observed["extra"]["changes"] and "count" in observed["content"]
        assert (
            adding["reasoning_content"] == "I must add it." and adding["metrics"]["extra"]["reasoning_tokens"]
        )
        assert done["metrics"]["cached_tokens"] == trajectory["final_metrics"]["total_cached_tokens"] > 0


@pytest.mark.e2e
def test_a_refusal_reaches_the_agent_without_the_key_and_its_repeats_are_counted(tmp_path):
    need_bwrap()
    write_task(tmp_path, "chat whole plain")
    command = agent_command(PLAIN_AGENT)
    with stand_in(in_order(DONE, refuses(400, f"Can't serve {KEY}"))) as service:
        results = run(tmp_path, "openai", command, service)
    [result] = results.values()
    assert "serve mcpyard-relay-placeholder" in result.ending_detail
    assert result.repeated_tokens and total_tokens(results) == service.tokens
    [file] = tmp_path.rglob("trajectory.json")
    _, said, called = json.loads(file.read_text())["steps"]
    assert (said["message"], called["tool_calls"][0]["function_name"]) == ("Done.", "items_add_item")


@pytest.mark.e2e
def test_a_cap_on_tokens_stops_the_agent_at_its_next_request(tmp_path):
    need_bwrap()
    write_task(tmp_path, "chat streamed plain")
    with stand_in(lambda request: DONE) as service:
        [result] = run(tmp_path, "openai", agent_command(PLAIN_AGENT), service, "--max-tokens", 1).values()
    assert (result.status, result.ending, len(service.requests)) == ("passed", "out_of_tokens", 1)


@pytest.mark.e2e
def test_a_service_that_hangs_is_an_error(tmp_path):
    over = threading.Event()

    def script(request):
        if request.user_texts == ["Hi"]:
            return refuses(503, "Down")
        if request.turn:
            over.wait(PATIENCE)
        return DONE

    write_task(tmp_path, "chat whole plain", "[limits]\nseconds = 2")
    command = agent_command(PLAIN_AGENT)
    with stand_in(script) as service:
        line = run_one(tmp_path, "--relay", "openai", "--agent-cmd", command, "--retries", 0, env=service.env)
        over.set()
    assert line["status"] == "error" and "stopped answering" in line["reasons"][0]


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ("--relay openai", "--relay is for an agent command"),
        ("--agent-cmd true --max-tokens 5", "--max-tokens needs"),
        ("--agent-cmd true --relay anthropic", "Set ANTHROPIC_API_KEY"),
        ("--agent-cmd true --relay openai --agent-env OPENAI_API_KEY", "--relay sets OPENAI_API_KEY"),
        ("--agent-cmd true --system-prompt Hi", "for a model"),
        ("--agent model:m --model-api responses --model-option input=1", "input is set by mcpyard"),
    ],
)
def test_options_that_do_not_go_together_are_refused(options, complaint, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", "http://127.0.0.1:9/v1")
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.delenv("ANTHROPIC_BASE_URL", raising=False)
    monkeypatch.delenv("ANTHROPIC_API_KEY", raising=False)
    done = cli("run", "demo", *options.split())
    assert done.returncode == 2 and complaint in done.stderr


@pytest.mark.e2e
def test_the_manuals_agent_works(tmp_path):
    need(find_spec("openai"), "needs the package openai")
    blocks = BLOCK.findall((ROOT / "docs/agents.md").read_text())
    [code] = [body for _, title, body in blocks if title == "model_agent.py"]
    (tmp_path / "model_agent.py").write_text(code)
    script = in_order(says(None, ("items_add_item", {"item": "vercel-review-complete"})), DONE)
    with stand_in(script) as service:
        line = run_one("demo", "--relay", "openai", "--agent-cmd", "python model_agent.py", env=service.env)
    assert (line["status"], line["reply"], line["tokens"]) == ("passed", "Done.", service.tokens)
