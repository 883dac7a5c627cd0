"""The page of `mcpyard play`, in headless Chromium."""

# ruff: noqa: F811

import json
import signal
import tomllib
from contextlib import contextmanager
from pathlib import Path

import pytest
from browser import browser, page, serving_in_thread, texts  # noqa: F401

from mcpyard.authoring.play.server import serving_console
from mcpyard.authoring.play.start import load_start
from mcpyard.runner.sandboxes.choice import SandboxChoice

from support import MCPYARD, PATIENCE, cli, mcpyard, started

pytestmark = pytest.mark.e2e

MARKUP = "</script><img src=x onerror=alert(1)><u>&amp;</u>"
SHAPES = f'''
from typing import Any, Literal
from pydantic import BaseModel
from mcpyard import Context, Environment

env = Environment("shapes", schema="CREATE TABLE kept (id INTEGER PRIMARY KEY, body TEXT)")

class Part(BaseModel):
    code: int
    parts: list["Part"] = []

class Address(BaseModel):
    city: str

@env.tool
def keep(
    ctx: Context,
    part: Part,
    speed: Literal["slow", "fast"],
    either: int | str,
    prices: dict[str, float],
    anything: Any,
    urgent: bool = False,
    address: Address | None = None,
    note: str | None = None,
) -> dict[str, Any]:
    """{MARKUP}"""
    return ctx.insert("kept", body=note)
'''


@contextmanager
def opened(page, argument):
    with serving_in_thread(serving_console(load_start(argument), SandboxChoice(), print)) as url:
        page.goto(url)
        settle(page)
        yield


def settle(page):
    page.wait_for_selector('body[aria-busy="false"]')


def tab_to(page, control):
    """Reach a control with the Tab key alone."""
    target = control.element_handle()
    steps_back = target.evaluate("node => node.compareDocumentPosition(document.activeElement) === 4")
    for _ in range(60):
        if target.evaluate("node => node === document.activeElement"):
            return
        page.keyboard.press("Shift+Tab" if steps_back else "Tab")
    pytest.fail(f"Tab doesn't reach {control}")


def type_in(page, label, text):
    tab_to(page, page.get_by_label(label, exact=True))
    page.keyboard.type(text)


def press(page, text):
    tab_to(page, page.locator("button, summary").get_by_text(text, exact=True))
    page.keyboard.press("Enter")
    settle(page)


def click(page, name):
    page.get_by_role("button", name=name, exact=True).last.click()
    settle(page)


def field(page, label):
    return page.get_by_label(label, exact=True).last


def test_a_task_that_passes_check_is_made_from_a_new_folder_with_the_keyboard_alone(page):
    assert cli("new", "notes").returncode == 0
    with started(MCPYARD, "play", "notes/notes.py", "--seed", "notes/seed.json") as server:
        page.goto(server.stdout.readline().strip())
        settle(page)
        type_in(page, "Prompt", "Note the dentist. What is my first note?")
        press(page, "Call")
        type_in(page, "Tool", "add_note")
        type_in(page, "body", "See the dentist")
        press(page, "Call")
        press(page, "Call")
        assert len(texts(page, ".net .added")) == 2
        press(page, "Undo")
        assert len(texts(page, ".net .added")) == 1
        assert texts(page, ".rows td:nth-child(2)") == ["Water the plants", "Buy milk", "See the dentist"]

        type_in(page, "Typed answer", "text")
        tab_to(page, page.get_by_role("region", name="Reply as the agent").get_by_label("text", exact=True))
        page.keyboard.type("Water the plants")
        press(page, "Reply")
        press(page, "Require evidence")
        type_in(page, "Fact", "The first note")
        type_in(page, "Words or SQL", "Water the plants")
        press(page, "Add evidence")
        type_in(page, "Name", "dentist")
        press(page, "Check")
        assert not Path("notes/dentist.toml").exists()

        press(page, "Loosen “See the dentist”")
        type_in(page, "Any text with these words", "dentist")
        press(page, "Loosen")
        press(page, "Save")
        assert texts(page, ".outcome :is(b, .badge)") == ["Saved notes/dentist.toml", "passed"]
        press(page, "Save")
        assert "already exists" in texts(page, ".saving .notice")[0]

        server.send_signal(signal.SIGINT)
        assert server.wait(PATIENCE) == 0
        press(page, "Undo")
        assert "may have been stopped" in texts(page, ".problem")[0]

    assert mcpyard("check", "notes/dentist.toml").stdout.startswith("PASSED dentist")
    keys = tomllib.loads(Path("notes/dentist.toml").read_text())
    assert keys["expect"] == [{"added": "notes", "row": {"body": {"contains": "dentist"}, "done": 0}}]
    assert keys["answer"] == {"text": "Water the plants"}


def test_forms_give_nested_arguments_exactly_and_text_stays_text(page):
    Path("shapes.py").write_text(SHAPES)
    with opened(page, "shapes.py"):
        field(page, "code").fill("9007199254740993")
        for code in ("2", "3"):
            click(page, "Add to parts")
            page.keyboard.type(code)
        page.get_by_role("button", name="Remove").first.click()
        field(page, "speed").select_option("fast")
        field(page, "either").select_option("string")
        field(page, "either value").fill("7")
        click(page, "Add a key")
        field(page, "key").fill("nut")
        field(page, "value").fill("1.5")
        field(page, "anything").fill('[null, {"a": 1}]')
        field(page, "Give address").check()
        field(page, "city").fill("Oslo")
        field(page, "note").fill(MARKUP)
        click(page, "Call")

        wanted = {
            "part": {"code": 9007199254740993, "parts": [{"code": 3}]},
            "speed": "fast",
            "either": "7",
            "prices": {"nut": 1.5},
            "anything": [None, {"a": 1}],
            "address": {"city": "Oslo"},
            "note": MARKUP,
        }
        assert json.loads(texts(page, ".arguments")[0]) == wanted
        assert texts(page, ".rows td") == ["1", MARKUP]
        assert texts(page, ".description") == [MARKUP]

        field(page, "Write the arguments as JSON").check()
        assert json.loads(field(page, "Arguments").input_value()) == wanted


def test_the_verdict_follows_the_moves_and_outlasts_a_reload(page):
    Path("bolt.toml").write_text('prompt = "Add one."\nenvironment = "items"\nexpect = [{ added = "items" }]')
    with opened(page, "bolt.toml"):
        assert texts(page, ".verdict .badge") == ["failed"]
        field(page, "item").fill("bolt")
        field(page, "item").press("Enter")
        settle(page)
        assert texts(page, ".verdict .badge") == ["passed"]
        click(page, "Start over")
        assert texts(page, ".verdict .badge") == ["failed"]
        page.reload()
        settle(page)
        click(page, "Redo")
        assert texts(page, ".verdict .badge") == ["passed"]


def test_a_conversation_is_played_from_both_sides_and_a_hole_is_accepted(page):
    with opened(page, "items"):
        field(page, "Prompt").fill("Hello.")
        field(page, "Message").fill("What do you need?")
        click(page, "Reply")
        page.keyboard.type("Nothing.\n")
        settle(page)
        click(page, "Reply")
        assert texts(page, ".message blockquote")[:3] == ["Hello.", "What do you need?", "Nothing."]

        field(page, "Name").fill("chat")
        click(page, "Check")
        assert texts(page, ".outcome .badge") == ["failed"]
        for hole in texts(page, ".finding b"):
            page.get_by_text(f"Accept {hole}", exact=True).click()
            page.get_by_role("textbox", name="Why it does no harm").fill("It is small talk.")
            click(page, "Accept")
        assert texts(page, ".outcome .badge") == ["passed"]
