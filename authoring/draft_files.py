"""Add a draft to its task's file, and leave every byte that was there as it was."""

import copy
import json
import os
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mcpyard.authoring.draft_parts import DraftPart
from mcpyard.authoring.drafting import as_toml, as_toml_value, draft_entries
from mcpyard.documents import Document
from mcpyard.errors import InputError, Mistake, Problem, Where, YardError
from mcpyard.files import write_bytes
from mcpyard.grader.expecting import Entry
from mcpyard.grader.matching import read_changes
from mcpyard.task import Task

_LINE_END = re.compile(r"\r\n|\r|\n")
_EXPECT_LIST = re.compile(r"""expect["']?\s*[=:]\s*\[""")
_TURN_HEADER = re.compile(r"^[ \t]*\[\[\s*turn\s*\]\]", re.MULTILINE)
_SAY_MEMBER = re.compile(r'"say"\s*:')
_BY_HAND = "Run `--draft` without `--write`, and copy what you need."


def write_draft(task: Task, parts: list[DraftPart]) -> list[tuple[Where, list[Entry]]]:
    """Add expectations for the solution's changes that no rule takes yet, and return those by their turn.

    Raise `InputError`, with the file untouched, unless the solution then meets every expectation.
    """
    if task.expect_solution:
        return []
    drafts = []
    for part in parts:
        if entries := _missing_entries(task, part):
            drafts.append((part.where, entries))
    if not drafts:
        return []

    document = _document_of(task)
    path = (task.origin.working_folder / document.path).resolve()  # A link must stay a link.
    text = _current_text(path, document)
    for where, entries in drafts:
        text, document = _with_entries(text, document, entries, where)
    drafted = Task.of(document)
    for part in parts:
        _refuse_unmet_expectations(drafted, part, blamed=task)

    try:
        write_bytes(path, text.encode(), durable=True, keep_mode=True)
    except YardError as error:
        raise InputError(Problem(str(error), _BY_HAND, task.location)) from None
    return drafts


def _missing_entries(task: Task, part: DraftPart) -> list[Entry]:
    """Return the draft of the changes that no rule takes. It refers to the task's own rows by their names."""
    _refuse_unmet_expectations(task, part, blamed=task)
    state = part.state
    rules = part.rules_in(task)
    takers = read_changes(rules, state.changes).takers
    missing = [index for index, rule in enumerate(takers) if rule is None]

    names = {}
    for index in missing:
        for _, target in state.trace.references(index):
            rule = takers[target]
            if rule is not None:
                names[target] = _name_of_rule(task, part, rule)

    reserved = {expectation.name for expectation in rules.expect if expectation.name}
    return draft_entries(state, missing, known_names=names, reserved_names=reserved)


def _name_of_rule(task: Task, part: DraftPart, rule: int) -> str:
    """Return the name by which a `ref` can refer to a rule's row, or raise `InputError`."""
    what = "the draft needs a `ref` to the row that this takes."
    expectations = part.rules_in(task).expect
    if rule >= len(expectations):
        where = (*part.where, "allow", rule - len(expectations))
        raise task.error([Mistake(where, what, "Move it to [[expect]].")])

    expectation = expectations[rule]
    if not expectation.name or expectation.count.max != 1:
        where = (*part.where, "expect", rule)
        raise task.error([Mistake(where, what, "Give it a `name`, and expect one row with it.")])
    return expectation.name


def _refuse_unmet_expectations(task: Task, part: DraftPart, blamed: Task) -> None:
    rules = part.rules_in(task)
    taken = Counter(read_changes(rules, part.state.changes).takers)
    for rule, expectation in enumerate(rules.expect):
        if expectation.score is None and taken[rule] < expectation.count.min:
            what = "the solution doesn't meet this, so nothing was written."
            where = (*part.where, "expect")
            if task is blamed:
                where = (*where, rule)
            raise blamed.error([Mistake(where, what, "Correct or remove it.")])


def _document_of(task: Task) -> Document:
    """Return the file that holds this task and no other, or raise `InputError`."""
    document = task.origin.document
    if document is None or task.origin.changed_keys or document.path.suffix.lower() not in (".toml", ".json"):
        raise InputError(Problem("has no task file of its own to write into.", _BY_HAND, task.location))
    return document


def _current_text(path: Path, document: Document) -> str:
    """Return a task file's text with its own line ends and BOM, if it may be replaced."""
    try:
        text = path.read_bytes().decode(errors="replace")
    except OSError as error:
        raise InputError(
            Problem(f"can't be read: {error.strerror}.", "Check it.", str(document.path))
        ) from None

    if not os.access(path, os.W_OK):
        raise InputError(Problem("is read-only.", _BY_HAND, str(document.path)))
    if _as_read(text) != document.text:
        raise InputError(Problem("has changed since it was loaded.", "Draft it again.", str(document.path)))
    return text


def _with_entries(text: str, document: Document, entries: list[Entry], where: Where) -> tuple[str, Document]:
    """Return the text with the entries inserted in the task or a turn, and its document.

    The parser decides where they can go: an insertion must add the entries and change nothing else.
    """
    wanted = list(_wanted_meanings(document.data, entries, where))
    first_line_end = _LINE_END.search(text)
    line_end = first_line_end[0] if first_line_end else "\n"

    is_json = document.path.suffix.lower() == ".json"
    insertions = _json_insertions if is_json else _toml_insertions
    for offset, addition in insertions(text, entries, where):
        new_text = text[:offset] + addition.replace("\n", line_end) + text[offset:]
        try:
            new_document = Document.of_text(document.path, _as_read(new_text))
        except InputError:
            continue
        if _meaning(new_document.data) in wanted:
            return new_text, new_document
    raise InputError(Problem("has no place where the draft can go.", _BY_HAND, str(document.path)))


def _wanted_meanings(data: Any, entries: list[Entry], where: Where) -> Iterator[str]:
    """Yield what the file must mean afterwards. The entries may come after the old ones, or before them."""
    data = copy.deepcopy(data)
    table = data
    for key in where:
        table = table[key]

    old = table.get("expect", [])
    for joined in (old + entries, entries + old):
        table["expect"] = joined
        yield _meaning(data)


def _toml_insertions(text: str, entries: list[Entry], where: Where) -> Iterator[tuple[int, str]]:
    """Yield offsets with what to insert there: tables at the end, or items in an inline `expect` list."""
    gap = "\n" if text.endswith(("\n", "\r")) else "\n\n"
    yield len(text), gap + as_toml(entries, where)
    if where:  # A turn's tables must come before the next turn.
        for match in _TURN_HEADER.finditer(text):
            yield match.start(), as_toml(entries, where) + "\n"

    items = "".join(f"\n    {as_toml_value(entry)}," for entry in entries)
    for match in _EXPECT_LIST.finditer(text):
        yield match.end(), items + _break_after(text, match.end())


def _json_insertions(text: str, entries: list[Entry], where: Where) -> Iterator[tuple[int, str]]:
    """Yield offsets with what to insert there: a last member, or items in the `expect` list."""
    items = ",".join(f"\n    {json.dumps(entry, ensure_ascii=False)}" for entry in entries)
    last_member_end = len(text[: text.rindex("}")].rstrip())
    yield last_member_end, f',\n  "expect": [{items}\n  ]'
    if where:
        for match in _SAY_MEMBER.finditer(text):
            yield match.start(), f'"expect": [{items}\n  ], '

    for match in _EXPECT_LIST.finditer(text):
        yield match.end(), items + _break_after(text, match.end())
        yield match.end(), items + "," + _break_after(text, match.end())


def _break_after(text: str, offset: int) -> str:
    """Return the line break that inserted items need, unless the text has one at the offset."""
    return "" if _LINE_END.match(text, offset) else "\n    "


def _as_read(text: str) -> str:
    """Return a file's text as `read_text` gives it."""
    return _LINE_END.sub("\n", text.removeprefix("\ufeff"))


def _meaning(data: object) -> str:
    return json.dumps(data, sort_keys=True, default=str)
