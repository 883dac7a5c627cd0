"""The `Deployment` of an objects environment or a benchmark: one worker holds all of its episodes."""

import json
import math
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Any, Self

import mcp_types as types
from mcp import MCPError

from mcpyard.bridges.backend import ServerInfo, ToolsByName
from mcpyard.bridges.mcp_facade import mcp_facade
from mcpyard.bridges.objects.launch import WorkerPlan
from mcpyard.bridges.objects.records import is_cut_short, record_of
from mcpyard.calls import MAX_KEPT_DEPTH
from mcpyard.catalog import Catalog
from mcpyard.documents import nests_deeper
from mcpyard.env_server.sandboxed_state import SandboxedState
from mcpyard.env_server.worker_channel import WorkerChannel
from mcpyard.errors import Mistake, PermanentError, YardError
from mcpyard.interfaces import Deployment, RunContext
from mcpyard.object_sources import BenchmarkSource, ObjectSource
from mcpyard.task import Task
from mcpyard.verdict import Evidence, Finding


async def deploy_objects(run: RunContext, task: Task) -> Deployment:
    """Return the deployment of a task whose environment is an `ObjectSource`."""
    assert isinstance(task.environment, ObjectSource)
    plan = WorkerPlan.of(task.environment, task.folder)
    host = await run.shared(plan, partial(ObjectHost.start, run, plan))
    return await host.deployment(task)


class ObjectHost:
    """A running worker, with the deployment of each task that it has described."""

    def __init__(self, run: RunContext, plan: WorkerPlan, worker: WorkerChannel) -> None:
        self.run = run
        self.plan = plan
        self.worker = worker
        self.lost = worker.lost
        self._deployments: dict[tuple[str | None, bool], ObjectDeployment] = {}
        self._is_released = False

    @classmethod
    async def start(cls, run: RunContext, plan: WorkerPlan) -> Self:
        return cls(run, plan, await plan.start(run.sandboxes))

    async def deployment(self, task: Task) -> "ObjectDeployment":
        task_id = _their_id(task)
        # A benchmark may have a seed for each task, and none is made before an episode needs it.
        with_tables = task_id is None or bool(task.expect or task.allow)
        if (task_id, with_tables) not in self._deployments:
            found = await self.worker.ask("describe", "", task=task_id, with_tables=with_tables)
            self.worker.forget("")
            info = ServerInfo(
                self.plan.part or self.plan.file.stem, _tools(found["tools"]), found["instructions"]
            )
            catalog = Catalog(info.name, found["tables"], info.tools)
            self._deployments[task_id, with_tables] = ObjectDeployment(self, info, catalog)
        return self._deployments[task_id, with_tables]

    async def close(self, token: str) -> None:
        """Drop an episode's state, and the sandbox too if the worker has died."""
        self.worker.close(token)
        if self.lost.is_set() and not self._is_released:
            self._is_released = True
            await self.run.sandboxes.release(self.worker.sandbox, keep=True)


@lru_cache(256)
def _tools(text: str) -> ToolsByName:
    return {tool["name"]: tool for tool in json.loads(text)}


def _their_id(task: Task) -> str | None:
    return task.environment.task if isinstance(task.environment, BenchmarkSource) else None


@dataclass
class ObjectDeployment:
    """One task's tools in a worker."""

    host: ObjectHost
    info: ServerInfo
    catalog: Catalog

    async def prepare(self, task: Task) -> None:
        if task.seed_data.tables:
            fix = "An environment of Python objects makes its own seed. Remove this one."
            raise task.error([Mistake(("seed",), "only our SQL environments take rows.", fix)])

    @asynccontextmanager
    async def start(self, task: Task, token: str) -> AsyncIterator["ObjectEpisodeState"]:
        host = self.host
        request = {"task": _their_id(task), "limits": task.limits.model_dump()}

        async def start_private() -> WorkerChannel:
            private = await host.plan.start(host.run.sandboxes)
            stack.push_async_callback(host.run.sandboxes.release, private.sandbox)
            await private.ask("start", token, **request)
            return private

        async with AsyncExitStack() as stack:
            stack.push_async_callback(host.close, token)
            seed_hash = await host.worker.ask("start", token, **request)
            state = ObjectEpisodeState(host.worker, token, seed_hash, start_private)
            endpoint = await stack.enter_async_context(mcp_facade(host.run, token, self.info, state.call))
            state.tools = replace(endpoint, patience=math.inf)  # Time limits make sure that every call ends.
            yield state


class ObjectEpisodeState(SandboxedState):
    """The `EpisodeState` of Python objects. Calls reach its worker over the control channel."""

    async def call(self, number: int | None, tool: str, arguments: dict[str, Any]) -> types.CallToolResult:
        """Make one of the agent's calls."""
        if not _is_recorded_whole(arguments):  # A benchmark grades the record.
            raise MCPError(
                types.INVALID_PARAMS, "The arguments nest too deeply, or hold a number that JSON lacks."
            )
        try:
            reply = await self._worker.ask("call", self._token, number=number, tool=tool, arguments=arguments)
        except YardError as error:  # The worker is lost, and `finish` finds who pays.
            raise MCPError(types.INTERNAL_ERROR, "The server failed. The call may have run.") from error
        return types.CallToolResult(
            content=[types.TextContent(text=reply["text"])],
            structured_content=reply["value"],
            is_error=reply["outcome"] != "ok",
        )

    async def query(self, sql: str) -> Finding:
        raise PermanentError("SQL needs one of our SQL environments, and this state is Python objects.")

    async def first_rows(self, count: int) -> dict[str, list[Any]]:
        """Return the first rows of each table."""
        return dict(await self._ask("state", most=count))

    async def ask_benchmark(self, task: Task, evidence: Evidence) -> Finding:
        """Have the benchmark's grader judge a record. It is played on the seed, whatever this state holds."""
        record = {"turns": record_of(task, evidence), "is_cut_short": is_cut_short(evidence)}
        return Finding(**await self._ask("grade", task=_their_id(task), **record))


def _is_recorded_whole(arguments: dict[str, Any]) -> bool:
    if nests_deeper(arguments, MAX_KEPT_DEPTH):
        return False
    try:
        json.dumps(arguments, allow_nan=False)
    except ValueError:
        return False
    return True
