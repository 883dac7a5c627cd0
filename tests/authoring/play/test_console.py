"""The console of `mcpyard play`, through its server and without a browser."""

import json
import tomllib
from contextlib import asynccontextmanager
from pathlib import Path

import httpx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mcpyard import Episode, InputError, TaskSet, load_task
from mcpyard.authoring.checking import check_tasks
from mcpyard.authoring.play.server import MAX_REQUEST_BYTES, serving_console
from mcpyard.authoring.play.start import load_start
from mcpyard.authoring.play.task_file import task_document
from mcpyard.authoring.scaffold import write_scaffold
from mcpyard.runner.sandboxes.choice import SandboxChoice

from foreign_tasks import SOLVE, task_with
from support import PATIENCE, cli


def call(tool, **arguments):
    return {"kind": "call", "tool": tool, "arguments": arguments}


def reply(text="", **answer):
    return {"kind": "reply", "text": text, "answer": answer or None}


def turn(say):
    return {"kind": "turn", "say": say}


ADD_BOLT = call("items_add_item", item="bolt")


class ConsoleClient:
    def __init__(self, http):
        self.http = http

    async def send(self, action, *moves, **more):
        body = {"prompt": "Do it.", "name": "new", "moves": moves, **more}
        return await self.http.post(action, json=body)

    async def ask(self, action, *moves, **more):
        response = await self.send(action, *moves, **more)
        assert response.status_code == 200, response.text
        return response.json()

    async def refusal(self, action, *moves, **more):
        response = await self.send(action, *moves, **more)
        assert response.status_code == 400
        return response.text


@asynccontextmanager
async def console_of(argument, sandbox=None, **options):
    async with serving_console(load_start(argument, **options), SandboxChoice(sandbox), print) as url:
        headers = {"origin": url.rsplit("/", 2)[0]}
        async with httpx.AsyncClient(
            base_url=url, headers=headers, timeout=PATIENCE, trust_env=False
        ) as http:
            yield ConsoleClient(http)


@pytest.fixture
async def items():
    async with console_of("items") as console:
        yield console


@pytest.fixture
def notes():
    write_scaffold(Path("notes"))


async def test_the_state_the_diff_and_the_verdict_follow_the_moves(notes):
    moves = [
        call("find_notes"),
        call("finish_note", note_id=2),
        call("add_note", body="Call the plumber"),
        reply("Done.", number=2),
    ]
    async with console_of("notes") as console:
        whole = await console.ask("view", *moves)
        undone = await console.ask("view", *moves[:2], search="MILK")
        too_late = await console.refusal("view", *moves, moves[0])

    assert (whole["episode"]["status"], whole["isOver"], whole["table"]["count"]) == ("passed", True, 3)
    assert (undone["episode"]["status"], undone["isOver"]) == ("failed", False)
    assert undone["table"]["rows"] == [["2", "Buy milk", "1"]]
    assert len(undone["episode"]["changes"]) == 1
    assert "the episode is over" in too_late


async def test_a_call_that_nests_too_deeply_for_a_task_file_is_refused(items):
    deep = call("items_add_item", item=json.loads("[" * 40 + "]" * 40))
    assert "solution: nested more than 32 deep" in await items.refusal("save", deep, ADD_BOLT)


async def test_the_state_shows_a_blank_at_the_end_of_a_text():
    moves = [call("items_add_item", item="nut"), call("items_add_item", item="nut ")]
    async with console_of("demo") as console:
        view = await console.ask("view", *moves, search="nut")
    assert view["table"]["rows"] == [["2", "nut"], ["3", '"nut "']]


async def test_a_task_for_a_bare_environment_is_saved_beside_it_and_takes_any_id(notes):
    moves = [call("add_note", body="Sweep"), call("finish_note", note_id=9), call("finish_note", note_id=3)]
    loosened = [{"text": "Sweep", "contains": "sweep"}]
    async with console_of("notes/notes.py", seed=Path("notes/seed.json")) as console:
        saved = await console.ask("save", *moves, loosened=loosened)

    assert (saved["file"], saved["report"]["status"]) == ("notes/new.toml", "passed")
    keys = tomllib.loads(Path("notes/new.toml").read_text())
    assert (keys["environment"], keys["seed"]) == ("notes.py", "seed.json")
    assert keys["expect"] == [{"added": "notes", "row": {"body": {"contains": "sweep"}, "done": 1}}]
    assert [step.get("may_fail", False) for step in keys["solution"]] == [False, True, False]


async def test_a_question_has_a_hole_until_it_requires_evidence(items):
    Path("start.toml").write_text('prompt = "p"\nenvironment = "items"\nseed.items = ["nut", "pin"]\n')
    moves = [call("list_items", limit=1), reply("It is first.") | {"answer": {"text": "nut"}}]
    evidence = [{"fact": "The first item", "result": {"contains": "nut"}}]
    async with console_of("start.toml") as console:
        weak = await console.ask("check", *moves)
        sound = await console.ask("check", *moves, evidence=evidence)

    assert "reply:no-calls" in [hole["name"] for hole in weak["report"]["holes"]]
    assert sound["report"]["status"] == "passed"
    keys = tomllib.loads(sound["text"])
    assert keys["answer"] == {"text": "nut"}
    assert keys["solution"] == [{"tool": "list_items", "arguments": {"limit": 1}, "all_pages": False}]
    assert not Path("new.toml").exists()


async def test_each_turn_that_is_typed_gets_its_own_expectations(items):
    moves = [reply("Shall I?"), turn("Yes, a bolt."), ADD_BOLT]
    assert "not over" in await items.refusal("save", *moves)
    assert (await items.ask("save", *moves, reply("Added.")))["report"]["status"] == "passed"

    hasty = Episode("new.toml")
    hasty.call("items_add_item", item="bolt")
    assert hasty.respond("Shall I?") == "Yes, a bolt."
    assert not hasty.grade("Added.").passed


async def test_a_bundled_conversation_keeps_its_user_and_seed_and_is_saved_in_the_working_folder():
    moves = [
        reply("Who are you?"),
        call("verify_customer", customer_id=1, pin="482913"),
        reply("Shall I refund 45.00?"),
        call("refund_invoice", invoice_id=503, amount_cents=4500),
        reply("Refunded."),
    ]
    async with console_of("refund-with-consent") as console:
        view = await console.ask("view", moves[0])
        await console.ask("save", *moves)

    assert view["episode"]["steps"][-1]["text"].endswith("my PIN is 482913.")
    task = load_task("new.toml")
    assert [step.tool for step in task.solution] == ["message_user", "verify_customer"]
    assert (task.expect, len(task.turn[0].expect)) == ([], 1)
    episode = Episode(task)
    assert episode.grade(episode.play()).passed
    assert episode.seed_hash == Episode("refund-with-consent").seed_hash


async def test_nothing_is_overwritten_or_written_outside_the_folder(items):
    Path("mine.toml").write_text("mine")
    Path("link.toml").symlink_to("elsewhere.toml")
    for name in ("mine", "link"):
        assert "already exists" in await items.refusal("save", ADD_BOLT, name=name)
    for name in ("../up", "", ".hidden", "a/b", "suite", "pyproject"):
        assert "name" in await items.refusal("save", ADD_BOLT, name=name)
    assert "no prompt" in await items.refusal("save", ADD_BOLT, prompt=" ")

    assert Path("mine.toml").read_text() == "mine"
    assert sorted(path.name for path in Path().iterdir()) == ["link.toml", "mine.toml"]


async def test_only_the_consoles_own_page_is_served(items):
    body = {"prompt": "p", "name": "new", "moves": [ADD_BOLT]}
    for origin in ("https://site.example", "http://127.0.0.1:1", "null", ""):
        assert (await items.http.post("save", json=body, headers={"origin": origin})).status_code == 403
    assert (await items.http.post("save", json=body, headers={"host": "site.example"})).status_code == 421
    assert (await items.http.post(items.http.base_url.join("/save"), json=body)).status_code == 404
    assert (await items.http.get("save")).status_code == 405
    assert not Path("new.toml").exists()


async def test_a_wrong_request_is_refused_in_words(items):
    assert "`choice` needs `among`" in await items.refusal("view", reply(choice="yes"))
    assert "500" in await items.refusal("view", *[ADD_BOLT] * 501)
    assert (await items.http.post("view", content=b"[" * 5000)).status_code == 400
    assert (await items.http.post("view", content=b" " * (MAX_REQUEST_BYTES + 1))).status_code == 413


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=6,
)


@settings(max_examples=60)
@given(st.text(), VALUES)
def test_a_tasks_file_holds_exactly_its_keys(text, value):
    step = {"tool": "t", "arguments": {text: value}}
    keys = {"prompt": text, "solution": [step], "turn": [{"solution": [step], "say": text}], "wait": True}
    assert task_document(Path(), "new", keys).data == keys


async def test_arguments_that_look_like_references_stay_literal(items):
    checked = await items.ask("check", call("items_add_item", item={"$from": "prompt"}), ADD_BOLT)
    keys = tomllib.loads(checked["text"])
    assert keys["solution"][0]["arguments"] == {"item": {"$literal": {"$from": "prompt"}}}
    assert keys["expect"] == [{"added": "items", "row": {"name": "bolt"}}]


def test_a_wrong_argument_is_refused_before_anything_listens(notes):
    assert "no such task file" in cli("play", "nothing.toml").stderr
    assert "nothing.py" in cli("play", "nothing.py").stderr
    assert cli("play", "notes/note_families.py").returncode == 2
    with pytest.raises(InputError, match="has its own seed"):
        load_start("notes", seed=Path("notes/seed.json"))


@pytest.mark.e2e
async def test_someone_elses_server_is_played_in_its_sandbox():
    task_with(tools=["sql"])  # Or `check` would try the tool that hangs.
    tool, arguments = SOLVE
    async with console_of("t.json", sandbox="process") as console:
        view = await console.ask("view", call(tool, **arguments), table="notes", search="NEW")
        saved = await console.ask("save", call(tool, **arguments))

    assert (view["episode"]["status"], view["table"]["rows"]) == ("passed", [["1", "new"]])
    assert saved["report"]["status"] == "passed"
    assert load_task(saved["file"]).expect[0].to == {"body": "new"}


@pytest.mark.e2e
async def test_a_solution_that_the_tasks_delays_would_stop_under_run_is_refused():
    keys = {"prompt": "p", "environment": "items", "expect": [{"added": "items"}], "limits": {"seconds": 0.1}}
    solution = [{"tool": ADD_BOLT["tool"], "arguments": ADD_BOLT["arguments"]}]
    faults = [{"kind": "delay", "seconds": 1.5}]
    Path("slow.json").write_text(json.dumps(keys | {"faults": faults, "solution": solution}))
    async with console_of("slow.json", sandbox="process") as console:
        assert "stopped after 0.1 seconds" in await console.refusal("save", ADD_BOLT)

    reports = await check_tasks(["slow.json"], SandboxChoice("process"), print, lambda report: None)
    assert reports[0].line()["status"] == "failed"


async def test_no_model_is_asked_as_the_user_or_as_a_judge():
    user = {"model": "absent", "brief": "Ask for a bolt.", "rule": [{"name": "asks", "say": "A bolt."}]}
    judge = {"model": "absent", "question": "Is it polite?", "must_pass": ["Hello."], "must_fail": ["No."]}
    keys = {"prompt": "Hello.", "environment": "items", "expect": [{"added": "items"}]}
    Path("chat.json").write_text(json.dumps(keys | {"user": user, "judge": [judge]}))

    moves = [reply("What do you need?"), ADD_BOLT, reply("Added.")]
    async with console_of("chat.json") as console:
        assert (await console.ask("view", *moves))["episode"]["status"] == "passed"
        assert tomllib.loads((await console.ask("check", *moves))["text"])["user"] == user


def test_a_new_task_goes_beside_a_family_and_keeps_generated_rows(notes):
    instance = TaskSet("notes/note_families.py").names[0]
    start = load_start(f"notes/note_families.py:{instance}")
    assert start.folder.resolve() == Path("notes").resolve()
    assert start.setup_keys()["environment"] == "notes.py"
    assert load_start("warehouse", generate=5).setup_keys()["generate"] == {"size": 5}
