"""The experiment that finds times, random values and generated ids: replay a script, and move each."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from pydantic import TypeAdapter

from mcpyard.changes import Row, canonical
from mcpyard.env_server.replays import Replay, Replayer
from mcpyard.env_server.schema import Schema, quote
from mcpyard.env_server.state import State
from mcpyard.grader.alignment import aligned_rows
from mcpyard.grader.counted_keys import ForeignKeys, KeyProbe, key_probes, with_counted_keys_moved
from mcpyard.grader.traces import LATER_TICKS, Findings, Trace, TracedChange, steps_to_cover
from mcpyard.script import Script
from mcpyard.task import Task
from mcpyard.transcript import MESSAGE_TOOL

MANY_MOVES = 20
"""So many replays leave a coin's toss unmoved once in a million."""
FEW_MOVES = 2
_FIRST_SKIPS = (3661, 61)
"""A clock that can't be stopped is moved with the randomness. These move its hours and its minutes."""
_ID_GAP = 1_000_003


@dataclass(frozen=True)
class TraceRequest:
    """A script to trace. It is plain data, so that it can cross the control channel."""

    script: Script
    prompt: str
    later_steps: int = 0
    """At how many of the `LATER_TICKS` to stop the clock."""
    skipped: list[int] = field(default_factory=list)
    """The numbers of the calls that a fault or a limit kept from the environment."""
    findings: Findings | None = None
    """What the solution's trace found, if this is a mutant of that."""

    @classmethod
    def for_solution(cls, task: Task, skipped: Sequence[int] = ()) -> "TraceRequest":
        """Return the request for a task's solution, over every tick that the task's budget can reach."""
        script = task.script or Script()
        if task.has_user:  # Messages change no row.
            script = Script(calls=[step for step in script.calls if step.tool != MESSAGE_TOOL])
        writes = max(task.limits.calls, len(script.calls))
        return cls(script, task.full_prompt, steps_to_cover(writes), list(skipped))


TRACE_REQUEST = TypeAdapter(TraceRequest)
TRACE = TypeAdapter(Trace)


def trace(state: State, request: TraceRequest) -> Trace:
    """Replay a script from a state's seed, and return its changes with their other versions."""
    return _Replays(state, request).run()


class _Replays:
    """The replays of one script."""

    def __init__(self, state: State, request: TraceRequest) -> None:
        self._state = state
        self._schema = state.environment.schema
        self._request = request
        self._real = self._play(state.restarted())

        self._base = self._real
        self._can_stop_clock = True
        self._stopped_rows = [change.after or {} for change in self._real.changes]
        if self._real.read_clock:
            self._stop_clock()

    def run(self) -> Trace:
        moved, unmoved_tables = self._moved_rows()
        later = self._later_rows()

        changes = []
        for order, change in enumerate(self._real.changes):
            moved_rows = [rows[order] for rows in moved]
            later_rows = [rows[order] for rows in later]
            changes.append(TracedChange(change, order, self._stopped_rows[order], moved_rows, later_rows))

        findings = self._request.findings or Findings(self._counted_keys(changes), _moves_needed(changes))
        counted = findings.counted_keys | {table: [0] for table in unmoved_tables}
        changes = with_counted_keys_moved(changes, counted, _foreign_keys(self._schema))

        changes.sort(key=_by_table_and_key)
        writes = sum(1 for call in self._real.calls if call.changes)
        return Trace(changes, writes, findings, self._real.failure)

    def _play(self, state: State, original: Replay | None = None) -> Replay:
        replayer = Replayer(state, self._request.skipped, original)
        return replayer.play(self._request.script, self._request.prompt)

    def _rows_in(self, replay: Replay) -> list[Row] | None:
        """Return the real replay's rows as another left them, or None if that one did other work."""
        if replay.outcomes != self._real.outcomes:
            return None
        return aligned_rows(self._real.changes, replay.changes)

    def _start(self, tick: int = 0) -> State:
        """Return a state at the seed, with the clock stopped at a tick if the script allows that."""
        state = self._state.restarted()
        if self._can_stop_clock:
            state.stop_clock(tick)
        return state

    def _stop_clock(self) -> None:
        """Take the replay with a stopped clock as the base, unless the tools need time to pass."""
        stopped = self._play(self._start())
        rows = self._rows_in(stopped)
        if rows is None:
            self._can_stop_clock = False
        else:
            self._base = stopped
            self._stopped_rows = rows

    def _later_rows(self) -> list[list[Row]]:
        """Return the rows with the clock stopped at each later tick, for as long as the script works."""
        if not self._real.read_clock or not self._can_stop_clock:
            return []

        later = []
        for tick in LATER_TICKS[: self._request.later_steps]:
            rows = self._rows_in(self._play(self._start(tick), self._base))
            if rows is None:
                break
            later.append(rows)
        return later

    def _moved_rows(self) -> tuple[list[list[Row]], list[str]]:
        """Return the rows with the randomness and ids moved, and the tables whose ids couldn't be."""
        added = {change.table for change in self._real.changes if change.kind == "added"}
        tables = [
            name for name, table in self._schema.tables.items() if table.generates_ids and name in added
        ]

        skips = self._skips()
        moved = self._moved_replays(skips, tables)
        if moved or not tables:
            return moved, []

        # The script doesn't work with other ids. A probe finds those that it doesn't choose itself.
        probed = self._probe_keys(skipped_tables=self._schema.tables.keys() - tables)
        return self._moved_replays(skips, []), list(probed)

    def _skips(self) -> list[int]:
        """Return by how many writes each replay moves the randomness."""
        count = 1
        if self._real.used_randomness or not self._can_stop_clock:
            findings = self._request.findings
            count = MANY_MOVES if findings is None else findings.moves
        return [*_FIRST_SKIPS, *range(1, MANY_MOVES)][:count]

    def _moved_replays(self, skips: list[int], tables: list[str]) -> list[list[Row]]:
        """Return the rows of the replays that did the same work. Each table's ids move by another gap."""
        moved = []
        for skip in skips:
            state = self._start()
            state.skip(skip)
            for number, table in enumerate(tables, 1):
                state.skip_ids(table, self._last_id(state, table) + number * _ID_GAP)

            rows = self._rows_in(self._play(state, self._base))
            if rows is not None:
                moved.append(rows)
        return moved

    def _last_id(self, state: State, table: str) -> int:
        [key] = self._schema.tables[table].key
        [row] = state.query(f"SELECT coalesce(max({quote(key)}), 0) AS id FROM {quote(table)}").value
        return min(int(row["id"]), 2**62)

    def _counted_keys(self, changes: list[TracedChange]) -> dict[str, list[int]]:
        """Probe the keys that no replay has moved."""
        explained = set()
        for traced in changes:
            if traced.change.key.keys() & traced.generated_columns:
                explained.add(traced.change.table)
        return self._probe_keys(explained)

    def _probe_keys(self, skipped_tables: set[str]) -> dict[str, list[int]]:
        """Return the tables whose keys a tool counts up, apart from those whose key is a foreign key."""
        children = {name for name, table in self._schema.tables.items() if table.key[0] in table.parents}
        counted = {}
        for probes in key_probes(self._base.calls, skipped_tables | children):
            if positions := self._first_finding(probes):
                counted[probes[0].table] = positions
        return counted

    def _first_finding(self, probes: list[KeyProbe]) -> list[int] | None:
        for probe in probes:
            state = self._start()
            replies = [state.call(call.tool, call.arguments) for call in probe.calls]
            positions = probe.varying_tokens(replies[-1].changes)
            if positions is not None:
                return positions
        return None


def _moves_needed(changes: list[TracedChange]) -> int:
    """Return how many replays a mutant needs: few, if each random value differed in every one."""
    for traced in changes:
        for column, value in traced.stopped.items():
            has_moved = {row.get(column) != value for row in traced.moved}
            if len(has_moved) > 1:
                return MANY_MOVES
    return FEW_MOVES


def _foreign_keys(schema: Schema) -> ForeignKeys:
    found = {}
    for table in schema.tables.values():
        for column, parent in schema.ids(table).items():
            found[table.name, column] = parent
    return found


def _by_table_and_key(traced: TracedChange) -> tuple[str, list[tuple[int, float, bytes]]]:
    """Order rows as an episode's changes are: by table, with numbers before text in a key."""
    parts = []
    for part in traced.change.key.values():
        if isinstance(part, int | float):
            parts.append((0, part, b""))
        elif isinstance(part, str):
            parts.append((1, 0, part.encode()))
        else:
            parts.append((2, 0, canonical(part)))
    return traced.change.table, parts
