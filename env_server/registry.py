"""Many private episodes in one process, and the control operations on them."""

from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any

from mcpyard.calls import Effect, Reply
from mcpyard.env_server.environment import Environment
from mcpyard.env_server.seeding import CompiledSeed, build_seed, compact_state
from mcpyard.env_server.state import State
from mcpyard.errors import Mistakes, YardError
from mcpyard.verdict import Finding


@dataclass(slots=True)
class _Hosted:
    episode: State
    unread: list[Effect] = field(default_factory=list)
    steps: int = 0
    finished: bool = False


class EpisodeRegistry:
    """Each `op_` method is a control operation. An episode is named by the secret token in its URL."""

    def __init__(self, environment: Environment) -> None:
        self.environment = environment
        self._seeds: dict[str, CompiledSeed] = {}
        self._episodes: dict[str, _Hosted] = {}

    def is_open(self, token: str) -> bool:
        return token in self._episodes and not self._episodes[token].finished

    def call(self, token: str, number: int | None, tool: str, arguments: dict[str, Any]) -> Reply:
        if not self.is_open(token):
            return Reply("The episode is over.", outcome="refused")
        hosted = self._episodes[token]
        reply = hosted.episode.call(tool, arguments)
        hosted.steps += 1
        hosted.unread.append(Effect(number, hosted.steps, reply.changes, reply.bug))
        return reply

    def op_describe(self) -> Any:
        return self.environment.catalog

    def op_seed(self, name: str, source: dict[str, Any] | str, **recipe: Any) -> dict[str, Any]:
        """The source is the rows, or the path of the files that hold them."""
        try:
            rows = Path(source) if isinstance(source, str) else source
            seed = self._seeds[name] = build_seed(self.environment, rows, **recipe)
        except Mistakes as mistakes:
            return {"mistakes": mistakes.found}
        return {"hash": seed.hash}

    def op_start(self, token: str, seed: str, clock: str, result_bytes: int) -> None:
        episode = State(self.environment, self._seeds[seed], datetime.fromisoformat(clock), result_bytes)
        self._episodes[token] = _Hosted(episode)

    def op_effects(self, token: str) -> list[Effect]:
        hosted = self._find(token)
        effects, hosted.unread = hosted.unread, []
        return effects

    def op_finish(self, token: str) -> dict[str, Any]:
        """Stop taking calls, so that the changes reported here are final."""
        hosted = self._find(token)
        hosted.finished = True
        return {"changes": hosted.episode.changes(), "effects": self.op_effects(token)}

    def op_state(self, token: str) -> Any:
        return compact_state(self.environment.schema, self._find(token).episode.state())

    def op_query(self, token: str, sql: str) -> Finding:
        return self._find(token).episode.query(sql)

    def op_close(self, token: str) -> None:
        self._episodes.pop(token, None)

    def _find(self, token: str) -> _Hosted:
        if token not in self._episodes:
            raise YardError("the episode's state is lost")
        return self._episodes[token]
