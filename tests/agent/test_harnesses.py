"""The real Claude Code and Codex, in bubblewrap with no network, on a stand-in service with a made-up key."""

import json
import os
from collections import Counter
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import pytest
from model_stand_in import KEY, refuses, says, stand_in

from mcpyard import load_task
from mcpyard.reports.run_folder import RunFolder

from support import descendants, mcpyard, need_bwrap, peer

pytestmark = pytest.mark.e2e

MODELS = {"claude-code": "claude-sonnet-5", "codex": "gpt-6.2-sol"}
CONTEXT_TOKENS = 30_000
"""The stand-in counts more than one token for an é."""
RULES = 'A rule with "quotes", é and 🙂.\n' * 100 + "The last rule."
ENVIRONMENT = f'''
from mcpyard import Context, Environment

SCHEMA = "CREATE TABLE notes (id INTEGER PRIMARY KEY, body TEXT)"
env = Environment("notes", schema=SCHEMA, instructions={RULES!r})

@env.tool
def add(ctx: Context, body: str) -> str:
    """Add a note."""
    ctx.insert("notes", body=body)
    return "Added."
'''
TURNS = ["- Add a note.\n- Then stop.", "/clear", "--help"]
ADD = ("add", {"body": "a"})

ORDER = {"customer_id": 2, "lines": [{"sku": "BLT-M8", "quantity": 60}, {"sku": "NUT-M6", "quantity": 60}]}
ORDER["lines"].append({"sku": "GLV-LTH", "quantity": 2})
PICKS = [("BLT-M8", "A1", 40), ("BLT-M8", "B1", 20), ("NUT-M6", "A1", 60), ("GLV-LTH", "A2", 2)]


def calls(request, *wanted, text="Working."):
    """An answer that calls MCP tools as the harness has named them."""
    if request.api == "anthropic":
        named = [(f"mcp__mcpyard__{tool}", arguments) for tool, arguments in wanted]
        return says(text, *named, reasoning="Hm.")
    items = []
    for number, (tool, arguments) in enumerate(wanted):
        call = {"type": "function_call", "call_id": f"call_{request.turn}_{number}", "status": "completed"}
        items.append(call | {"namespace": "mcp__mcpyard", "name": tool, "arguments": json.dumps(arguments)})
    return says(text, items=items, reasoning="Hm.")


def result_of(request, index):
    text = request.tool_results[index]
    return json.JSONDecoder().raw_decode(text[text.index("{") :])[0]


def ship_an_order(request):
    if request.turn == 0:
        return calls(request, ("create_order", ORDER))
    order = {"order_id": result_of(request, 0)["id"]}
    if request.turn == 1:
        picks = [order | {"sku": sku, "location": shelf, "quantity": count} for sku, shelf, count in PICKS]
        return calls(request, *[("reserve_stock", pick) for pick in picks])
    if request.turn == 2:
        return calls(request, ("ship_order", order))
    return says("Shipped.")


def count_drills(request):
    if request.turn == 0:
        return calls(request, ("get_product", {"sku": "DRL-18V"}))
    return says(f"Answer: {result_of(request, 0)['available']}")


def inside_sandboxes():
    """The variables and arguments of the processes in our sandboxes, and their scratch files."""
    seen = b""
    for pid in descendants(os.getpid()):
        with suppress(OSError):
            process = Path(f"/proc/{pid}")
            if (process / "ns/net").readlink() != Path("/proc/self/ns/net").readlink():
                seen += (process / "environ").read_bytes() + (process / "cmdline").read_bytes()
                for file in (process / "root/tmp").glob("mcpyard-*/**/*"):
                    with suppress(OSError):
                        seen += file.read_bytes()
    return seen


class Model:
    """Plays each task, which it knows by its prompt."""

    def __init__(self):
        self.seen_inside = b""
        self.first_episode = None
        self.is_down = False

    def __call__(self, request):
        said = "\n".join(request.user_texts)
        if "at the door" in said:
            return ship_an_order(request)
        if "cordless drills" in said:
            self.seen_inside = self.seen_inside or inside_sandboxes()
            return count_drills(request)
        if "outage-task" in said:
            return self.go_down_once(request)
        if request.turn == 0:
            return calls(request, ADD)
        return says(f"Heard {sum(turn in said for turn in TURNS)}.")

    def go_down_once(self, request):
        """Fail from the first episode's second request on, until a new episode begins."""
        episode = json.dumps([request.body.get("metadata"), request.body.get("prompt_cache_key")])
        self.first_episode = self.first_episode or episode
        self.is_down = episode == self.first_episode and (self.is_down or request.turn > 0)
        if self.is_down:
            return refuses(529, "Overloaded")
        return says("Done.") if request.turn else calls(request, ADD)


def write_task(folder, name, **keys):
    expect = [{"added": "notes", "row": {"body": "a"}}]
    task = {"prompt": f"{name}-task", "environment": "notes.py", "expect": expect} | keys
    (folder / f"{name}.json").write_text(json.dumps(task))
    return f"{name}.json"


def run(harness, folder, service, *arguments):
    programs = peer("harnesses").with_name("node_modules") / ".bin"
    env = service.env | {"PATH": f"{programs}{os.pathsep}{os.environ['PATH']}"}
    options = ["--agent", harness, "--model", MODELS[harness], "--sandbox", "bwrap", "--output", "out"]
    done = mcpyard("run", *arguments, *options, env=env, cwd=folder, timeout=500)
    assert (folder / "out").exists(), done.stderr
    return done, RunFolder.open(folder / "out")


@pytest.fixture(scope="module", params=list(MODELS))
def job(request, tmp_path_factory):
    need_bwrap()
    folder = tmp_path_factory.mktemp("harness")
    (folder / "notes.py").write_text(ENVIRONMENT)
    tasks = [
        "order-to-door",
        "drills-available",
        write_task(folder, "outage"),
        write_task(folder, "too-long", turn=[{"say": "é" * CONTEXT_TOKENS}]),
        write_task(folder, "turns", prompt=TURNS[0], turn=[{"say": text} for text in TURNS[1:]]),
    ]
    model = Model()
    with stand_in(model, CONTEXT_TOKENS) as service:
        done, run_folder = run(request.param, folder, service, *tasks, "--jobs", 3)
    results = {result.task: result for result in run_folder.results()}
    return SimpleNamespace(
        harness=request.param, done=done, folder=run_folder, results=results, service=service, model=model
    )


def test_it_passes_a_task_of_several_calls_and_a_question(job):
    order, question = job.results["order-to-door"], job.results["drills-available"]
    assert (order.status, len(order.calls), order.reply) == ("passed", 6, "Shipped."), order.reasons
    assert (question.status, question.reply) == ("passed", "Answer: 13"), question.reasons
    assert [request.call for request in order.messages[1].requests] == [2, 3, 4, 5]


def test_it_remembers_earlier_turns_whatever_they_start_with(job):
    result = job.results["turns"]
    assert (result.status, result.reply) == ("passed", "Heard 3."), result.reasons
    assert [message.text for message in result.messages] == ["Working.", "Heard 1.", "Heard 2.", "Heard 3."]


def test_the_model_gets_the_episodes_tools_and_the_whole_instructions(job):
    result = job.results["turns"]
    offered = set()
    for definition in result.tool_definitions:
        for tool in definition.get("tools", [definition]):
            offered.add(tool.get("function", tool)["name"])
    for_resources = {"list_mcp_resources", "list_mcp_resource_templates", "read_mcp_resource"}
    assert offered == {"claude-code": {"mcp__mcpyard__add"}, "codex": {"add", *for_resources}}[job.harness]
    for request in job.service.requests:
        assert RULES in request.system or TURNS[0] not in "".join(request.user_texts)


def test_an_outage_in_mid_episode_is_an_error_and_is_retried(job):
    result = job.results["outage"]
    [error] = job.folder.earlier("outage", 1)
    assert (error.status, error.score, len(error.calls)) == ("error", None, 1) and "529" in error.reasons[0]
    assert (result.status, len(result.retried)) == ("passed", 1)


def test_a_conversation_that_is_too_long_is_graded(job):
    result = job.results["too-long"]
    assert (result.status, result.score, result.ending, result.retried) == ("failed", 0, "crashed", [])
    assert result.reply == "Heard 0."  # Its complaint is no reply.
    assert "prompt is too long" in result.service_refusal


def test_the_key_is_in_no_sandbox_and_no_file(job):
    inside = job.model.seen_inside
    assert b"_API_KEY=mcpyard-relay-placeholder" in inside
    assert load_task("drills-available").full_prompt.encode() in inside  # So its files were read too.
    saved = b"".join(file.read_bytes() for file in job.folder.path.rglob("*") if file.is_file())
    assert KEY.encode() not in inside + saved + (job.done.stdout + job.done.stderr).encode()


def test_the_tokens_equal_the_services_count(job):
    counted = Counter()
    for result in [*job.results.values(), *job.folder.earlier("outage", 1)]:
        counted.update(result.tokens)
        counted.update(result.repeated_tokens)
    assert dict(counted) == job.service.tokens


def test_its_version_and_model_are_recorded(job):
    version = {"claude-code": "2.1.358 (Claude Code)", "codex": "codex-cli 0.177.4"}[job.harness]
    agent = json.loads((job.folder.place("turns", 1) / "trajectory.json").read_text())["agent"]
    assert (agent["version"], agent["model_name"]) == (version, MODELS[job.harness])
    assert job.results["turns"].harness_version == version
