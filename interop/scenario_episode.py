"""A scenario as an episode of the item store, with the scenario's server in front of the store."""

import secrets
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any

from mcpyard.calls import CallListener, Effect
from mcpyard.changes import Change
from mcpyard.errors import YardError
from mcpyard.gateway.wire_log import WireLog
from mcpyard.interfaces import Deployment, EpisodeState, FinalState
from mcpyard.interop.scenario import Scenario
from mcpyard.interop.scenario_server import ScenarioServer
from mcpyard.interop.server_state import ServerState
from mcpyard.runner.running_episode import RunningEpisode
from mcpyard.runner.runtime import Runtime
from mcpyard.streams import Endpoint
from mcpyard.task import Task
from mcpyard.verdict import Finding

_LIMITS = {"calls": 50, "request_bytes": 2**18}


@dataclass(frozen=True)
class OpenScenario:
    """A scenario whose server is waiting for a client at `url`."""

    scenario: Scenario
    episode: RunningEpisode
    url: str
    server: ServerState
    wire_log: WireLog

    async def finish(self) -> list[Change]:
        """End the episode and return the store's changes, or raise `YardError` for a fault of ours."""
        result = await self.episode.finish()
        if result.status == "error":
            raise YardError(" ".join(result.reasons))
        return result.changes


@asynccontextmanager
async def open_scenario(
    runtime: Runtime,
    scenario: Scenario,
    prompt: str = "Follow the plan.",
    on_call: CallListener | None = None,
) -> AsyncIterator[OpenScenario]:
    """Open an episode of a scenario. A `YardError` inside the context is given the scenario's name."""
    # The task expects nothing, because what the store must hold depends on what the client reports.
    task = Task(
        name=scenario.name, prompt=prompt, environment="items", faults=list(scenario.faults), limits=_LIMITS
    )
    state = _new_server_state(scenario)
    try:
        store = await runtime.deployment(task)
        deployment = ScenarioDeployment(store, scenario, state, url=lambda: episode.url())
        episode: RunningEpisode = runtime.episode(task, on_call=on_call, deployment=deployment)
        async with episode:
            wire_log = episode.route.start_wire_log()
            yield OpenScenario(scenario, episode, await episode.url(), state, wire_log)
    except YardError as error:
        raise YardError(f"{scenario.name}: {error}") from error


def _new_server_state(scenario: Scenario) -> ServerState:
    receipts = {step.tool: f"receipt-{secrets.token_hex(4)}" for step in scenario.call_steps}
    bearer_token = secrets.token_hex(8) if "token" in scenario.features else None
    return ServerState(receipts, bearer_token)


class ScenarioDeployment:
    """The item store's `Deployment`, with a scenario's server between the gateway and the store."""

    def __init__(
        self, store: Deployment, scenario: Scenario, state: ServerState, url: Callable[[], Awaitable[str]]
    ) -> None:
        self.catalog = store.catalog
        self._store = store
        self._scenario = scenario
        self._state = state
        self._url = url

    async def prepare(self, task: Task) -> None:
        await self._store.prepare(task)

    @asynccontextmanager
    async def start(self, task: Task, token: str) -> AsyncIterator[EpisodeState]:
        async with self._store.start(task, token) as store:
            assert isinstance(store.tools, Endpoint)
            server = ScenarioServer(self._scenario, self._state, store.tools, self._url)
            try:
                await server.start_issuers()
                yield _StateBehindServer(store, server, f"/{token}/mcp")
            finally:
                await server.close()


class _StateBehindServer:
    """The store's `EpisodeState`, whose tools are those of the scenario's server."""

    def __init__(self, store: EpisodeState, server: ScenarioServer, path: str) -> None:
        self.tools = Endpoint(server.dial, path)
        self.seed_hash = store.seed_hash
        self.facts = store.facts
        self.lost = store.lost
        self._store = store
        self._server = server

    async def effects(self) -> list[Effect]:
        return await self._store.effects()

    async def finish(self) -> FinalState:
        await self._server.close()
        self._server.raise_if_crashed()
        return await self._store.finish()

    async def rows(self) -> dict[str, Sequence[Any]]:
        return await self._store.rows()

    async def query(self, sql: str) -> Finding:
        return await self._store.query(sql)
