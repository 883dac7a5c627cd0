"""Tasks in each form that users write, and their typed answers."""

import json
from contextlib import suppress
from pathlib import Path

from pydantic import ValidationError

from fuzz_targets import as_lines, check_refusal, target
from mcpyard import Episode, InputError, ScriptError, load_task, load_tasks
from mcpyard.answers import AnswerCheck
from mcpyard.errors import YardError
from mcpyard.grader.answer_check import check_answer
from mcpyard.suite_files import SuiteFile
from mcpyard.suites import load_suite
from mcpyard.task_files import BUNDLED_TASKS

ADD = {"tool": "items_add_item", "arguments": {"item": "a"}}
SAY = {"tool": "message_user", "arguments": {"message": "Which?"}}
PLAIN = {"prompt": "Add a.", "environment": "items", "expect": [{"added": "items", "row": {"name": "a"}}]}
CONVERSATION = PLAIN | {
    "wait": True,
    "clock": "2026-01-01T09:00:00Z",
    "solution": [SAY, ADD, {"tool": "wait", "arguments": {"seconds": 90}}, SAY, SAY],
    "opening": {"tools": ["items_add_item"], "said": [{"contains": "Which"}]},
    "turn": [{"say": "More.", "sql": [{"query": "SELECT 1", "returns": 1}], "solution_reply": "No."}],
    "user": {
        "tools": ["list_items"],
        "fact": [{"name": "f", "asked": ["which"], "say": "a"}],
        "rule": [{"name": "r", "turn": 0, "times": 1, "do": [{"tool": "list_items"}], "say": "Go."}],
    },
    "event": [
        {"name": "e", "at": 60, "do": [ADD], "say": "Look."},
        {"name": "g", "after": {"tool": "items_add_item", "count": 1}, "when": "SELECT 1", "do": [ADD]},
        {"name": "h", "at": "2026-01-02T09:00:00Z", "say": "Late."},
    ],
}
FAMILY = """
import json
from pathlib import Path

from mcpyard import Task, family

arguments, keys = json.loads(Path("arguments.json").read_text())

@family(**arguments)
def made(random):
    return Task(**keys)
"""


def loads_and_plays(file, data):
    """Return whether a task loads. One that does must also play and grade."""
    Path(file).write_bytes(data)
    try:
        loaded = load_task(file)
    except InputError as error:
        check_refusal(error)
        return False
    if loaded.environment == "items" and not loaded.judge:  # A judge would ask a model.
        with suppress(InputError, ScriptError, YardError):
            episode = Episode(loaded)
            assert 0 <= episode.grade(episode.play()).score <= 1
    return True


def names_only_files_here(arguments):
    return not any(":" in argument or "/" in argument or ".." in argument for argument in arguments)


@target(*(path.read_bytes() for path in sorted(BUNDLED_TASKS.glob("items/*.toml"))))
def task(data):
    if b"suite" in data or b"splits" in data:  # A suite can name a repository.
        return False
    return loads_and_plays("fuzzed.toml", data)


@target(CONVERSATION)
def conversation(data):
    if b"suite" in data or b"splits" in data:
        return False
    return loads_and_plays("fuzzed.json", data)


@target(as_lines(PLAIN | {"name": "a", "tags": ["t"]}, b"", PLAIN | {"name": "b", "answer": {"number": 1}}))
def lines(data):
    """Each line must give the task that it gives as a file of its own."""
    Path("fuzzed.jsonl").write_bytes(data)
    try:
        tasks = load_tasks(["fuzzed.jsonl"])
    except InputError as error:
        check_refusal(error)
        return False

    texts = [line for line in Path("fuzzed.jsonl").read_text("utf-8-sig").split("\n") if line.strip()]
    for loaded, text in zip(tasks, texts, strict=True):
        keys = json.loads(text)
        assert keys.pop("name") == loaded.name
        Path("line.json").write_text(json.dumps(keys))
        assert load_task("line.json").model_dump(exclude={"name"}) == loaded.model_dump(exclude={"name"})
    return True


@target(
    b'suite = "s"\nversion = "1.0"\ntasks = ["a.json", "demo"]\n'
    b'\x1e{"suite": "s", "version": "1", "splits": {}}',
    b'suite = "s"\nversion = "1"\n[splits]\ntrain = ["a.json"]\ntest = ["demo"]\n'
    b'\x1e{"suite": "s", "version": "1", "splits": {"test": {"a": "00"}}}',
)
def suite_and_lock(data):
    """A suite, a separator and a lock. Only the lock that the suite writes may fit it."""
    suite_text, _, lock_text = data.partition(b"\x1e")
    Path("a.json").write_text(json.dumps(PLAIN))
    Path("suite.toml").write_bytes(suite_text)
    try:
        file = SuiteFile.read(Path("suite.toml"))
        if not all(map(names_only_files_here, [file.keys.tasks or [], *file.keys.splits.values()])):
            return False
        suite = load_suite(file)
    except InputError as error:
        check_refusal(error)
        return False

    suite.write_lock()
    suite.check_lock()
    written = json.loads(suite.lock_path.read_bytes())
    suite.lock_path.write_bytes(lock_text)
    try:
        suite.check_lock()
    except InputError as error:
        check_refusal(error)
    else:
        assert json.loads(lock_text) == written
    return True


@target([{"count": 2, "level": "easy", "tags": ["t"], "name": "a-b"}, PLAIN | {"limits": {"calls": 5}}])
def family_arguments(data):
    """The arguments of `@family` and of `Task`. An instance's name must name just that instance."""
    Path("arguments.json").write_bytes(data)
    Path("fuzzed.py").write_text(FAMILY)
    try:
        last = load_tasks(["fuzzed.py"])[-1]
    except InputError as error:
        check_refusal(error)
        return False
    assert load_task(f"fuzzed.py:{last.name}").checksum == last.checksum
    return True


@target(
    as_lines({"number": 8276.23, "within": 0.01, "unit": ["dollars"]}, b"So.\n**Answer:** $8,276.23."),
    as_lines({"date": "2026-01-08"}, b"Answer: 8th Jan 2026"),
    as_lines({"choice": "red", "among": ["red", "blue"]}, b"Final answer: \\boxed{Red}"),
    as_lines({"set": ["a", 2], "among": ["a", 2, "c"]}, b"Answer:\n- a\n- 2"),
    as_lines({"text": "G-1"}, b"Answer: `g-1`"),
    as_lines({"fields": {"n": {"number": 1}, "s": {"set": ["a"]}}}, b'Answer: ```\n{"n": 1,\n"s": ["a"]}'),
)
def typed_answer(data):
    """A line with an answer's keys, and then a reply. An answer that loads must take its own right value."""
    keys, _, reply = data.partition(b"\n")
    try:
        answer = AnswerCheck.model_validate_json(keys)
    except ValidationError:
        return False
    assert check_answer(answer, answer.line).passed, answer.line

    check = check_answer(answer, reply.decode(errors="replace"))
    assert check.passed == (not check.reason)
    if check.answer == "wrong":  # Giving the right value as well must not help.
        assert not check_answer(answer, f"{answer.line}\n\n{reply.decode(errors='replace')}").passed
    return check.passed
