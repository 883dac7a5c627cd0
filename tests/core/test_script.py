import pytest

from mcpyard.calls import Reply
from mcpyard.errors import ScriptError
from mcpyard.script import Script, play_sync


def result(value):
    return Reply("", value)


def refusal(text):
    return Reply(text, outcome="tool_error")


def played(script, answer):
    asked = []

    def call(tool, arguments):
        asked.append((tool, arguments))
        return answer(tool, arguments)

    return asked, play_sync(Script.model_validate(script), " the prompt\n", call)


def test_arguments_use_the_prompt_and_earlier_results_and_text_stays_text():
    calls = [
        {"tool": "a", "arguments": {"x": {"$from": "prompt"}, "y": "${prompt} {{prompt}}"}, "save": "first"},
        {"tool": "b", "arguments": {"n": [{"$from": "first.ids.-1"}]}},
    ]
    script = {"calls": calls, "reply": {"$join": ["Last: ", {"$from": "first.ids.1"}]}}
    asked, reply = played(script, lambda *_: result({"ids": [4, 7]}))
    assert asked == [("a", {"x": "the prompt", "y": "${prompt} {{prompt}}"}), ("b", {"n": [7]})]
    assert reply == "Last: 7"


def test_pages_are_joined():
    pages = {
        None: {"items": [1], "next_cursor": "x"},
        "x": {"items": [], "next_cursor": ""},
        "": {"items": [2]},
    }
    _, reply = played(
        {"calls": [{"tool": "list"}]}, lambda _, arguments: result(pages[arguments.get("cursor")])
    )
    assert reply == '{"items": [1, 2]}'


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        (result({"next_cursor": "same"}), "no last page"),
        (refusal("out of stock"), r"call 1 \(a\) failed: out of stock"),
        (result({"other": 1}), "there is no 'id'"),
    ],
)
def test_a_wrong_answer_ends_the_script_clearly(answer, words):
    with pytest.raises(ScriptError, match=words):
        played({"calls": [{"tool": "a", "save": "a"}], "reply": {"$from": "a.id"}}, lambda *_: answer)


def test_a_step_may_be_allowed_to_fail():
    script = {"calls": [{"tool": "a", "may_fail": True}]}
    assert played(script, lambda *_: refusal("no"))[1] == "no"
