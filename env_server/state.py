"""One attempt's private state, and the only way to change it: a tool call."""

import copy
import json
import traceback
from datetime import datetime
from typing import Any

import apsw
from pydantic_core import from_json, to_json

from mcpyard.calls import Reply
from mcpyard.changes import Change, Row, state_hash
from mcpyard.env_server.context import Context
from mcpyard.env_server.deadline import TooSlow
from mcpyard.env_server.environment import Environment
from mcpyard.env_server.queries import select
from mcpyard.env_server.seeding import CompiledSeed
from mcpyard.env_server.store import Store
from mcpyard.env_server.tools import Tool
from mcpyard.errors import ToolError, printable
from mcpyard.task import DEFAULT_CLOCK, Limits
from mcpyard.verdict import Finding

MAX_QUERY_ROWS = 100_000
_DEFAULT_LIMITS = Limits()


class State:
    def __init__(
        self,
        environment: Environment,
        seed: CompiledSeed,
        clock: datetime = DEFAULT_CLOCK,
        result_bytes: int = _DEFAULT_LIMITS.result_bytes,
    ) -> None:
        self.environment = environment
        self.seed_hash = seed.hash
        self._result_bytes = result_bytes
        self._store = Store(environment.schema, seed.pages.copy(), clock, seed.hash)
        self._keyed: dict[str, tuple[str, dict[str, Any], str]] = {}

    def call(self, name: str, arguments: dict[str, Any]) -> Reply:
        """Run a tool in one transaction. Nothing that a tool does ends the episode."""
        try:
            if (tool := self.environment.tools.get(name)) is None:
                raise ToolError(f"Unknown tool: {name}")
            return self._call(tool, arguments)
        except (ToolError, apsw.ConstraintError, apsw.TooBigError) as refusal:
            return Reply(printable(str(refusal)), outcome="tool_error")
        except (Exception, SystemExit, TooSlow) as bug:
            trace = "".join(traceback.format_exception(bug, limit=-6))
            return Reply(
                f"{name} failed inside the server. Nothing was changed.",
                bug=printable(trace[-4000:]),
                outcome="tool_error",
            )

    def _call(self, tool: Tool, given: dict[str, Any]) -> Reply:
        arguments, key = tool.parse(given)
        if key in self._keyed:
            first_tool, first_arguments, text = self._keyed[key]
            if (first_tool, first_arguments) != (tool.name, given):
                raise ToolError("That idempotency key was already used for a different call.")
            return Reply(text, from_json(text))
        given = copy.deepcopy(given) if key else given  # The tool may change its lists.

        def work() -> Reply:
            value = tool.run(Context(self._store), arguments)
            encoded = to_json(value)
            if b"Infinity" in encoded or b"NaN" in encoded:
                json.dumps(value, allow_nan=False)  # It raises unless those are only words in a text.
            # The result travels twice, as structure and as escaped text, and must fit before we commit.
            if 2 * len(encoded) + encoded.count(b'"') + encoded.count(b"\\") > self._result_bytes:
                raise ToolError(f"The result is larger than {self._result_bytes} bytes. Ask for less.")
            return Reply(encoded.decode(), value)

        reply, changes = self._store.transact(work, read_only=tool.read_only)
        reply.changes = changes
        if key:
            self._keyed[key] = tool.name, given, reply.text
        return reply

    def skip(self, writes: int) -> None:
        self._store.skip(writes)

    def skip_ids(self, table: str, last: int) -> None:
        self._store.skip_ids(table, last)

    def changes(self) -> list[Change]:
        return self._store.changes()

    def query(self, sql: str) -> Finding:
        """The rows of a SELECT on the state as it is now."""
        store = self._store
        try:
            rows, _ = store.transact(lambda: select(store.db, sql, MAX_QUERY_ROWS + 1), read_only=True)
        except (ToolError, TooSlow) as error:
            return Finding(crash=str(error))
        too_many = len(rows) > MAX_QUERY_ROWS
        return Finding(crash=f"It gave more than {MAX_QUERY_ROWS} rows.") if too_many else Finding(rows)

    def state(self, *, as_stored: bool = False) -> dict[str, list[Row]]:
        return self._store.rows(as_stored=as_stored)

    def indexes_unlike(self, other: "State") -> list[str]:
        """The virtual tables whose rows differ between the two."""
        names = self.environment.schema.indexes
        return [name for name in names if self._store.indexed(name) != other._store.indexed(name)]

    def state_hash(self) -> str:
        return state_hash(self.seed_hash, self.changes())

    def fork(self) -> "State":
        """An independent episode in the same state, with the same changes so far."""
        twin = copy.copy(self)
        twin._store, twin._keyed = self._store.fork(), dict(self._keyed)
        return twin
