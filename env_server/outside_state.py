"""Find, by experiment, a tool that keeps state outside the database.

One process serves many episodes, so such state makes a score depend on the episodes that ran before.
"""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import apsw

from mcpyard.calls import Reply
from mcpyard.changes import Change
from mcpyard.deadline import TooSlow
from mcpyard.env_server.environment import load_environment
from mcpyard.env_server.module_data import changed_variables, module_data
from mcpyard.env_server.schema import Table, quote
from mcpyard.env_server.state import State
from mcpyard.env_server.trial_copy import FileWatch, trial_copy, without_trial_folder
from mcpyard.errors import InputError, ScriptError, ToolError
from mcpyard.grader.wording import change_line
from mcpyard.script import Script, play_sync

VARIED_ROWS = 1000
"""How many rows of each table differ in the other states."""


@dataclass(frozen=True)
class CallOutcome:
    """A call, with all that came of it."""

    tool: str
    arguments: str
    answer: str
    changes: list[Change]
    bug: str | None = field(compare=False)

    def outcome(self) -> str:
        return "; ".join([f"{self.answer:.200}", *map(change_line, self.changes[:2])])


class TrialEnvironment:
    """A freshly loaded copy of an environment, which shares no module and no folder with any other."""

    def __init__(self, file: Path) -> None:
        self.folder = file.parent
        self.files = FileWatch()
        self._environment = load_environment(file)

    def play(self, start: State, script: Script, prompt: str) -> tuple[list[CallOutcome], State]:
        """Play a script on a fork of a state. Return what each call did, and the final state."""
        state = start.fork(self._environment)
        observations = []

        def call(tool: str, arguments: dict[str, Any]) -> Reply:
            shown = json.dumps(arguments, ensure_ascii=False)
            with self.files.one_call():
                reply = state.call(tool, arguments)
            observations.append(CallOutcome(tool, shown, reply.text, reply.changes, reply.bug))
            return reply

        with suppress(ScriptError):
            play_sync(script, prompt, call)
        return observations, state


@contextmanager
def trial_environment(file: Path) -> Iterator[TrialEnvironment]:
    """Load an environment afresh, as in a new sandbox, or raise `InputError`."""
    with trial_copy(file) as copy:
        yield TrialEnvironment(copy)


def find_outside_state(file: Path, seed: State, script: Script, prompt: str) -> str | None:
    """Return what shows that a script's calls keep state outside the database, or None if nothing does."""
    try:
        return _Experiment(file, seed, script, prompt).run()
    except InputError:
        return None  # The copy doesn't load, which is another hole.


@dataclass(frozen=True)
class _Experiment:
    """The same calls on the same state, in environments with different pasts."""

    file: Path
    seed: State
    script: Script
    prompt: str

    def run(self) -> str | None:
        with trial_environment(self.file) as trial:
            before = module_data(trial.folder)
            fresh, solved = trial.play(self.seed, self.script, self.prompt)
            if variables := list(changed_variables(before, module_data(trial.folder))):
                return f"calls change {', '.join(variables[:3])}, which all episodes share."
            repeated, _ = trial.play(self.seed, self.script, self.prompt)

        if trial.files.carriers:
            path = without_trial_folder(str(trial.files.carriers[0]))
            return f"a call reads the file {path} as an earlier call left it, and all episodes share that."
        if evidence := self._difference(fresh, repeated):
            return evidence

        # A cache that is filled from the database shows only after an episode with other rows.
        for other in (solved, *_other_states(self.seed)):
            if other.changes() and (evidence := self._difference(fresh, self._played_after(other))):
                return evidence
        return None

    def _played_after(self, earlier: State | None) -> list[CallOutcome]:
        """Play the script on the seed in a fresh environment, after playing it on an earlier state."""
        with trial_environment(self.file) as trial:
            if earlier is not None:
                trial.play(earlier, self.script, self.prompt)
            observations, _ = trial.play(self.seed, self.script, self.prompt)
        return observations

    def _difference(self, fresh: list[CallOutcome], used: list[CallOutcome]) -> str | None:
        """Describe the first call that goes otherwise in a used environment than in every fresh one."""
        for index, (expected, actual) in enumerate(zip(fresh, used, strict=False)):
            if expected == actual:
                continue
            if self._played_after(None)[index : index + 1] != [expected]:
                return None  # Fresh environments disagree too, so the cause is the system's time or chance.
            return (
                f"{expected.tool} {expected.arguments:.200} depends on the episodes that ran before.\n"
                f"In a fresh environment: {expected.outcome()}\n"
                f"On the same rows after another episode: {actual.outcome()}\n"
            )
        return None


def _other_states(seed: State) -> Iterator[State]:
    """Yield the seed with other numbers, with other text, and with fewer rows, as far as its schema lets."""
    tables = list(seed.environment.schema.tables.values())
    other_numbers: list[str] = []
    other_text: list[str] = []
    for table in tables:
        other_numbers += _updates(table, "+ 1", "'integer', 'real'")
        other_text += _updates(table, "|| 'x'", "'text'")
    # Children are mostly declared after their parents, and must be deleted before them.
    fewer_rows = [f"DELETE FROM {quote(table.name)} WHERE {_first_rows(table)}" for table in reversed(tables)]

    for statements in (other_numbers, other_text, fewer_rows):
        state = seed.fork()
        for statement in statements:
            with suppress(apsw.Error, ToolError, TooSlow):
                state.execute(statement)
        yield state


def _updates(table: Table, operation: str, types: str) -> Iterator[str]:
    """Yield a statement for each column that is no key, which alters its values of some types."""
    fixed = {*table.key, *table.parents, *table.computed}
    for name in table.columns:
        if name not in fixed:
            column = quote(name)
            condition = f"typeof({column}) IN ({types}) AND {_first_rows(table)}"
            yield f"UPDATE {quote(table.name)} SET {column} = {column} {operation} WHERE {condition}"


def _first_rows(table: Table) -> str:
    key = ", ".join(map(quote, table.key))
    return f"({key}) IN (SELECT {key} FROM {quote(table.name)} LIMIT {VARIED_ROWS})"
