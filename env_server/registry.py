"""Many private episodes in one process, and the control operations on them."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any

from mcpyard.calls import Effect, Reply
from mcpyard.catalog import Catalog
from mcpyard.env_server.counterfactual import Counterfactual, statement_failure
from mcpyard.env_server.environment import Environment
from mcpyard.env_server.seed_cache import SeedCache
from mcpyard.env_server.seeding import CompiledSeed, build_seed_in_steps, compact_state
from mcpyard.env_server.state import State
from mcpyard.env_server.turns import TimeSlice, TurnQueue
from mcpyard.errors import Mistakes, YardError
from mcpyard.script import Script
from mcpyard.task import Limits
from mcpyard.verdict import Finding

_IMMEDIATE_OPERATIONS = {"describe", "start", "effects", "close"}
"""These are quick and run none of the author's code, so they wait for no turn."""


@dataclass(slots=True)
class _HeldEpisode:
    """An episode's state, and the effects of its calls that the runner has not read yet."""

    state: State
    unread: list[Effect] = field(default_factory=list)
    turns: TurnQueue = field(default_factory=TurnQueue)
    steps: int = 0
    finished: bool = False
    counterfactual: Counterfactual | None = None


class EpisodeRegistry:
    """The episodes of one environment, by the secret token in their URLs.

    Each `op_` method is an operation that the runner can ask for over the control channel.
    `announce` hears of each that takes a turn, just before it runs.
    """

    def __init__(self, environment: Environment, announce: Callable[[dict[str, Any]], None]) -> None:
        self.environment = environment
        self._announce = announce
        self._seeds: SeedCache[CompiledSeed] = SeedCache()
        self._episodes: dict[str, _HeldEpisode] = {}

    def is_open(self, token: str) -> bool:
        """Return whether an episode exists and still takes calls."""
        return token in self._episodes and not self._episodes[token].finished

    async def call(self, token: str, number: int | None, tool: str, arguments: dict[str, Any]) -> Reply:
        """Run a tool in its episode's turn, even if the client leaves while the call is queued."""
        if not self.is_open(token):
            return _too_late()
        request = {"token": token, "number": number, "tool": tool, "arguments": arguments}
        reply: Reply = await self.perform("call", request)
        return reply

    async def perform(self, operation: str, arguments: dict[str, Any]) -> Any:
        """Carry out an operation, and return its result."""
        if operation == "seed":
            return await self._compile_seed(**arguments)
        method = getattr(self, f"op_{operation}")
        if operation in _IMMEDIATE_OPERATIONS:
            return method(**arguments)

        token = arguments.pop("token")

        def work() -> Any:
            self._announce({"token": token, "op": operation, "arguments": arguments})
            return method(token, **arguments)

        return await self._find(token).turns.run(work)

    def op_call(self, token: str, number: int | None, tool: str, arguments: dict[str, Any]) -> Reply:
        """Run a tool, and keep its effect under the gateway's number for the call."""
        if not self.is_open(token):
            return _too_late()
        entry = self._episodes[token]
        reply = entry.state.call(tool, arguments)
        entry.steps += 1
        entry.unread.append(Effect(number, entry.steps, reply.changes, reply.bug))
        return reply

    def op_describe(self) -> Catalog:
        return self.environment.catalog

    def op_start(self, token: str, seed: str, clock: str, limits: dict[str, Any]) -> str | None:
        """Start an episode, and return its seed's hash. Return None if that seed must be compiled first."""
        compiled = self._seeds.get(seed)
        if compiled is None:
            return None
        state = State(self.environment, compiled, datetime.fromisoformat(clock), Limits(**limits))
        self._episodes[token] = _HeldEpisode(state)
        return compiled.hash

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

    async def _compile_seed(self, token: str, source: dict[str, Any] | str, **recipe: Any) -> dict[str, Any]:
        """Compile a seed from rows or from a path, a step in each turn. Return its hash or its mistakes."""
        rows_or_path = Path(source) if isinstance(source, str) else source
        steps = build_seed_in_steps(self.environment, rows_or_path, **recipe)

        def step() -> CompiledSeed | None:
            self._announce({"token": token, "op": "seed"})
            return next(steps)

        time_slice = TimeSlice()
        seed = None
        try:
            with closing(steps):
                while seed is None:
                    seed = await time_slice.run(step)
        except Mistakes as mistakes:
            return {"mistakes": mistakes.found}
        self._seeds.add(token, seed, len(seed.database))
        return {"hash": seed.hash}

    def _find(self, token: str) -> _HeldEpisode:
        if token not in self._episodes:
            raise YardError("the episode's state is lost")
        return self._episodes[token]


def _too_late() -> Reply:
    return Reply("The episode is over.", outcome="refused")
