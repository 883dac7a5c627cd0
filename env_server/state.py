"""One episode's private state, and the only way to change it: a tool call."""

import copy
import json
import traceback
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import Any, NamedTuple

import apsw
from pydantic_core import from_json, to_json

from mcpyard.calls import Reply
from mcpyard.changes import Change, Row, state_hash
from mcpyard.deadline import Timer, TooSlow
from mcpyard.env_server.context import Context
from mcpyard.env_server.environment import Environment
from mcpyard.env_server.queries import select
from mcpyard.env_server.seeding import CompiledSeed
from mcpyard.env_server.store import Store, StoreSnapshot
from mcpyard.env_server.tools import Tool
from mcpyard.errors import ToolError, printable
from mcpyard.task import DEFAULT_CLOCK, Limits
from mcpyard.transcript import CLOCK_TOOL
from mcpyard.user_code import without_package_names
from mcpyard.verdict import Finding

MAX_QUERY_ROWS = 100_000
_TRACEBACK_FRAMES = 6
_TRACEBACK_LENGTH = 4000
_DEFAULT_LIMITS = Limits()


class KeyedCall(NamedTuple):
    """The first call that used an idempotency key, and its result as JSON."""

    tool: str
    arguments: dict[str, Any]
    result: str


@dataclass(frozen=True)
class StateSnapshot:
    """All that a state has beyond its seed, as plain data."""

    seed_fingerprint: str
    store: StoreSnapshot
    keyed_calls: dict[str, KeyedCall]


class State:
    """An environment's tools on a private database. It knows no task, call budget or record."""

    def __init__(
        self,
        environment: Environment,
        seed: CompiledSeed,
        clock: datetime = DEFAULT_CLOCK,
        limits: Limits = _DEFAULT_LIMITS,
    ) -> None:
        self.environment = environment
        self.seed_hash = seed.hash
        self._seed = seed
        self._clock = clock
        self._limits = limits
        self._store = Store(environment.schema, seed.pages.copy(), clock, seed.hash)
        self._keyed_calls: dict[str, KeyedCall] = {}

    def call(self, name: str, arguments: dict[str, Any]) -> Reply:
        """Run a tool in one transaction. Nothing that a tool does ends the episode."""
        try:
            return self._call(name, arguments)
        except (ToolError, apsw.ConstraintError, apsw.TooBigError) as refusal:
            return Reply(printable(str(refusal)), outcome="tool_error")
        except (Exception, SystemExit, TooSlow) as bug:
            trace = "".join(traceback.format_exception(bug, limit=-_TRACEBACK_FRAMES))
            return Reply(
                f"{name} failed inside the server. Nothing was changed.",
                bug=printable(without_package_names(trace)[-_TRACEBACK_LENGTH:]),
                outcome="tool_error",
            )

    def skip(self, writes: int) -> None:
        self._store.skip(writes)

    def skip_ids(self, table: str, last: int) -> None:
        self._store.skip_ids(table, last)

    def stop_clock(self, tick: int) -> None:
        self._store.stop_clock(tick)

    @property
    def has_read_clock(self) -> bool:
        return self._store.has_read_clock

    @property
    def has_used_randomness(self) -> bool:
        return self._store.has_used_randomness

    def changes(self, *, as_written: bool = False) -> list[Change]:
        return self._store.changes(as_written=as_written)

    def state(self, *, as_stored: bool = False) -> dict[str, list[Row]]:
        return self._store.rows(as_stored=as_stored)

    def state_hash(self) -> str:
        return state_hash(self.seed_hash, self.changes())

    def query(self, sql: str) -> Finding:
        """Return the rows of a SELECT on the state as it is now, or why there are none."""
        store = self._store
        timer = Timer(self._limits.check_seconds, "the check")
        try:
            rows, _ = store.transact(
                lambda: select(store.db, sql, MAX_QUERY_ROWS + 1, may_cache=True), read_only=True, timer=timer
            )
        except (ToolError, TooSlow) as error:
            return Finding(crash=str(error))
        if len(rows) > MAX_QUERY_ROWS:
            return Finding(crash=f"It gave more than {MAX_QUERY_ROWS} rows.")
        return Finding(rows)

    def differing_indexes(self, other: "State") -> list[str]:
        """Return the virtual tables whose rows differ between two states."""
        names = self.environment.schema.indexes
        return [name for name in names if self._store.index_rows(name) != other._store.index_rows(name)]

    def execute(self, sql: str) -> None:
        """Write to the state without a tool. Only experiments do that, on a state of their own."""
        timer = Timer(self._limits.check_seconds, "the statement")
        self._store.transact(lambda: self._store.db.execute(sql).fetchall(), timer=timer)

    def restarted(self) -> "State":
        """Return an independent state that is at the seed."""
        return State(self.environment, self._seed, self._clock, self._limits)

    def fork(self, environment: Environment | None = None) -> "State":
        """Return an independent state with the same changes, perhaps on another copy of the environment."""
        twin = State(environment or self.environment, self._seed, self._clock, self._limits)
        twin._continue_from(self._store.snapshot(), self._keyed_calls)
        return twin

    @property
    def seed_fingerprint(self) -> str:
        return self._seed.fingerprint

    def snapshot(self) -> StateSnapshot:
        """Return what `restore` needs to bring another state to this point, in any process."""
        return StateSnapshot(self.seed_fingerprint, self._store.snapshot(), dict(self._keyed_calls))

    def restore(self, snapshot: StateSnapshot) -> None:
        """Go on from a snapshot that has the same seed fingerprint."""
        self._continue_from(snapshot.store, snapshot.keyed_calls)

    def _continue_from(self, store: StoreSnapshot, keyed_calls: dict[str, KeyedCall]) -> None:
        self._store.restore(store)
        self._keyed_calls = dict(keyed_calls)

    def _call(self, name: str, arguments: dict[str, Any]) -> Reply:
        tool = self.environment.tools.get(name)
        if name == CLOCK_TOOL:  # No catalog lists it, so no agent's call gets here.
            self.skip(arguments["seconds"])
            return Reply("{}", {})
        if tool is None:
            raise ToolError(f"Unknown tool: {name}")

        timer = Timer(self._limits.call_seconds, "the tool")
        work = partial(self._answer, name, tool, arguments)
        (reply, keyed_calls), changes = self._store.transact(work, read_only=tool.read_only, timer=timer)
        reply.changes = changes
        self._keyed_calls.update(keyed_calls)
        return reply

    def _answer(self, name: str, tool: Tool, arguments: dict[str, Any]) -> tuple[Reply, dict[str, KeyedCall]]:
        """Return a call's reply, and the idempotency key that it uses up if it commits."""
        parsed, key = tool.parse(arguments)  # A validator is the author's code too, so it is timed.
        if not key:
            return self._run(tool, parsed), {}
        if key in self._keyed_calls:
            return self._repeat(self._keyed_calls[key], name, arguments), {}

        as_given = copy.deepcopy(arguments)  # The tool may change the lists that it is given.
        reply = self._run(tool, parsed)
        return reply, {key: KeyedCall(name, as_given, reply.text)}

    def _repeat(self, first: KeyedCall, name: str, arguments: dict[str, Any]) -> Reply:
        """Answer a call whose idempotency key has been used before."""
        if first.tool != name or first.arguments != arguments:
            raise ToolError("That idempotency key was already used for a different call.")
        return Reply(first.result, from_json(first.result))

    def _run(self, tool: Tool, arguments: dict[str, Any]) -> Reply:
        """Run a tool and encode its result, inside the transaction. A result that can't be sent undoes it."""
        value = tool.run(Context(self._store), arguments)
        encoded = to_json(value)
        if b"Infinity" in encoded or b"NaN" in encoded:
            json.dumps(value, allow_nan=False)  # This raises, unless those are only words in a string.

        # The result is sent twice: as structured content, and as text in which `"` and `\` are escaped.
        size = 2 * len(encoded) + encoded.count(b'"') + encoded.count(b"\\")
        if size > self._limits.result_bytes:
            raise ToolError(f"The result is larger than {self._limits.result_bytes} bytes. Ask for less.")
        return Reply(encoded.decode(), value)
