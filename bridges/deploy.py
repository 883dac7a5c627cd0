"""The runner's entry points for a task whose environment is someone else's server, or a list."""

import asyncio
from functools import partial

from mcpyard.bridges.composite import CompositeDeployment
from mcpyard.bridges.foreign import ForeignDeployment
from mcpyard.bridges.launch import server_of
from mcpyard.env_server.sandboxed import SandboxedEnvironment
from mcpyard.errors import Mistakes, Where
from mcpyard.interfaces import Deployment, RunContext
from mcpyard.task import Task

DISCOVERIES_AT_ONCE = 4
"""All of a run's tasks are checked together, and each different server or seed takes a process."""


async def deploy_server(run: RunContext, task: Task) -> Deployment:
    """Return the deployment of a task's foreign server."""
    if server_of(task).prefix:  # Only a composite renames tables.
        return await deploy_composite(run, task)
    return await _deploy_foreign(run, task, ("environment",))


async def deploy_composite(run: RunContext, task: Task) -> Deployment:
    """Return the deployment that joins all of a task's environments."""
    discover = partial(CompositeDeployment.discover, run, task, partial(_deploy_member, run))
    return await run.shared(("composite", task.location, task.checksum), discover)


async def _deploy_member(run: RunContext, task: Task, where: Where) -> Deployment:
    source = task.own_environment
    if source is None:
        return await _deploy_foreign(run, task, where)
    # Not `run.deployment`, which may choose this process: a composite reaches its members over MCP.
    return await run.shared(source, partial(SandboxedEnvironment.deploy, run.sandboxes, source))


async def _deploy_foreign(run: RunContext, task: Task, where: Where) -> Deployment:
    """Return the deployment that tasks with the same server share. `where` is the server's place."""

    async def discover() -> Deployment:
        async with await run.shared("discovery slots", _discovery_slots):
            return await ForeignDeployment.discover(run, task)

    key = ("server", task.folder.resolve(), task.clock, server_of(task).model_dump_json())
    try:
        return await run.shared(key, discover)
    except Mistakes as mistakes:
        placed = [mistake._replace(where=(*where, *mistake.where)) for mistake in mistakes.found]
        raise task.error(placed) from None


async def _discovery_slots() -> asyncio.Semaphore:
    return asyncio.Semaphore(DISCOVERIES_AT_ONCE)
