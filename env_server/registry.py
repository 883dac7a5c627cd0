"""Many private episodes in one process, and the control operations on them."""

from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any

from mcpyard.calls import Effect, Reply
from mcpyard.catalog import Catalog
from mcpyard.env_server.counterfactual import Counterfactual, statement_failure
from mcpyard.env_server.environment import Environment
from mcpyard.env_server.seeding import CompiledSeed, build_seed, compact_state
from mcpyard.env_server.state import State
from mcpyard.errors import Mistakes, YardError
from mcpyard.script import Script
from mcpyard.task import Limits
from mcpyard.verdict import Finding


@dataclass(slots=True)
class _Entry:
    """An episode's state, and the effects of its calls that the runner has not read yet."""

    state: State
    unread: list[Effect] = field(default_factory=list)
    steps: int = 0
    finished: bool = False
    counterfactual: Counterfactual | None = None


class EpisodeRegistry:
    """The episodes of one environment, by the secret token in their URLs.

    Each `op_` method is an operation that the runner can ask for over the control channel.
    """

    def __init__(self, environment: Environment) -> None:
        self.environment = environment
        self._seeds: dict[str, CompiledSeed] = {}
        self._episodes: dict[str, _Entry] = {}

    def is_open(self, token: str) -> bool:
        """Return whether an episode exists and still takes calls."""
        return token in self._episodes and not self._episodes[token].finished

    def call(self, token: str, number: int | None, tool: str, arguments: dict[str, Any]) -> Reply:
        """Run a tool, and keep its effect under the gateway's number for the call."""
        if not self.is_open(token):
            return Reply("The episode is over.", outcome="refused")
        entry = self._episodes[token]
        reply = entry.state.call(tool, arguments)
        entry.steps += 1
        entry.unread.append(Effect(number, entry.steps, reply.changes, reply.bug))
        return reply

    def op_describe(self) -> Catalog:
        return self.environment.catalog

    def op_seed(self, name: str, source: dict[str, Any] | str, **recipe: Any) -> dict[str, Any]:
        """Compile a seed from rows or from a path, and return its hash or its mistakes."""
        rows_or_path = Path(source) if isinstance(source, str) else source
        try:
            seed = build_seed(self.environment, rows_or_path, **recipe)
        except Mistakes as mistakes:
            return {"mistakes": mistakes.found}
        self._seeds[name] = seed
        return {"hash": seed.hash}

    def op_start(self, token: str, seed: str, clock: str, limits: dict[str, Any]) -> None:
        state = State(self.environment, self._seeds[seed], datetime.fromisoformat(clock), Limits(**limits))
        self._episodes[token] = _Entry(state)

    def op_effects(self, token: str) -> list[Effect]:
        """Return what calls have done since this was last asked."""
        entry = self._find(token)
        effects = entry.unread
        entry.unread = []
        return effects

    def op_finish(self, token: str) -> dict[str, Any]:
        """Stop taking calls, so that the changes reported here are final."""
        entry = self._find(token)
        entry.finished = True
        return {"changes": entry.state.changes(), "effects": self.op_effects(token)}

    def op_state(self, token: str) -> dict[str, list[Any]]:
        return compact_state(self.environment.schema, self._find(token).state.state())

    def op_query(self, token: str, sql: str) -> Finding:
        return self._find(token).state.query(sql)

    def op_outside_state(self, token: str, file: str, script: dict[str, Any], prompt: str) -> str | None:
        """Look for state outside the database, in fresh copies of the environment's file."""
        # Imported late, because only `mcpyard check` asks, and every run would pay for the import.
        from mcpyard.env_server.outside_state import find_outside_state

        return find_outside_state(Path(file), self._find(token).state, Script(**script), prompt)

    def op_trace(self, token: str, request: dict[str, Any]) -> Any:
        """Replay a script from the episode's seed, to find its times, random values and ids."""
        from mcpyard.env_server.tracing import TRACE_REQUEST, trace  # Few tasks need it.

        return trace(self._find(token).state, TRACE_REQUEST.validate_python(request))

    def op_statement_failure(self, token: str, statement: str) -> str | None:
        return statement_failure(self._find(token).state, statement)

    def op_counterfactual(self, token: str, statement: str) -> None:
        entry = self._find(token)
        entry.counterfactual = Counterfactual(entry.state, statement)

    def op_differs(self, token: str, tool: str, arguments: dict[str, Any]) -> bool:
        counterfactual = self._find(token).counterfactual
        assert counterfactual is not None
        return counterfactual.differs(tool, arguments)

    def op_close(self, token: str) -> None:
        self._episodes.pop(token, None)

    def _find(self, token: str) -> _Entry:
        if token not in self._episodes:
            raise YardError("the episode's state is lost")
        return self._episodes[token]
