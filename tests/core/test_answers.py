"""Declaring a typed answer, and the message that tells the agent how to give it."""

import pickle
from datetime import date, datetime
from pathlib import Path

import pytest

from mcpyard import Episode, InputError, Result, Task, load_task

from support import agent_command, run_one


def task(answer, **keys):
    return Task(prompt="Why?", environment="items", answer=answer, **keys)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ({"number": 1}, {"number": 2.5, "within": 1}),
        ({"choice": "b", "among": ["b", "A"]}, {"choice": "A", "among": ["A", "b"]}),
        ({"set": []}, {"set": [1, 2]}),
        ({"fields": {"day": {"date": "2026-01-01"}}}, {"fields": {"day": {"date": date(2030, 2, 3)}}}),
    ],
)
def test_what_the_agent_meets_does_not_depend_on_the_right_value(one, other):
    first = task(one)
    second = task(other)
    assert (first.full_prompt, first.setup_checksum) == (second.full_prompt, second.setup_checksum)
    assert first.checksum != second.checksum
    assert first.setup_checksum != task(None).setup_checksum
    assert pickle.loads(pickle.dumps(second)) == second.model_copy() == second


def test_the_instruction_follows_the_prompt():
    chosen = task({"choice": "b", "among": ["b", "A"]})
    message = 'Why?\n\nEnd your reply with a line "Answer: VALUE", where VALUE is exactly one of "A", "b".'
    assert Episode(chosen).prompt == Result.begin(chosen, "agent", 1).prompt == message
    assert task(None).full_prompt == "Why?"


def test_a_solution_gives_the_declared_answer_unless_it_has_a_reply():
    assert Episode(task({"number": 1e21}, solution=[])).play() == "Answer: 1000000000000000000000"
    assert Episode(task({"number": 1}, solution=[], solution_reply="One")).play() == "One"


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        ({}, "give exactly one of"),
        ({"number": 1, "text": "a"}, "give exactly one of"),
        ({"nubmer": 1}, "Did you mean 'number'"),
        ({"number": "13"}, "not a number"),
        ({"number": True}, "not a number"),
        ({"number": float("nan")}, "not a number"),
        ({"text": "a", "within": 1}, "`within` doesn't go with `text`"),
        ({"text": "a\nb"}, "one line"),
        ({"text": "**"}, "only spaces or marks"),
        ({"text": "Answer: a"}, "no reply could give"),
        ({"date": "8 January"}, "not a date"),
        ({"date": datetime(2026, 1, 1, 9)}, "answer.date"),
        ({"choice": "a"}, "needs `among`"),
        ({"choice": "hled", "among": ["held", "late"]}, "Did you mean 'held'"),
        ({"choice": "a", "among": ["a", "A."]}, "twice"),
        ({"choice": "a", "among": ["a", "b" * 30_000]}, "longer than 30,000 characters"),
        ({"set": ["a, b"]}, "no comma"),
        ({"set": ["None"]}, "isn't 'none'"),
        ({"set": [1.5]}, "not a string"),
        ({"fields": {"a": {"fields": {"b": {"number": 1}}}}}, "Flatten"),
    ],
)
def test_an_answer_that_no_agent_could_give_is_refused(answer, message):
    with pytest.raises(InputError, match=message):
        task(answer)


def test_a_mistake_in_a_file_has_its_line():
    Path("t.toml").write_text('prompt = "p"\nenvironment = "items"\n\n[answer]\nnumber = 1\nwithin = -1\n')
    with pytest.raises(InputError, match=r"t\.toml:6: answer\.within"):
        load_task("t.toml")


@pytest.mark.e2e
def test_a_command_is_told_how_to_answer():
    echo = agent_command("import os; print(os.environ['TASK_PROMPT'])")
    line = run_one("drills-available", "--agent-cmd", echo)
    assert (line["reply"].strip(), line["answer"]) == (load_task("drills-available").full_prompt, "missing")
