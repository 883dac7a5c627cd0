"""The deployment for a task whose environment is someone else's server, or several environments."""

import asyncio
from functools import partial
from weakref import WeakKeyDictionary

from mcpyard.bridges.composite import Member, SeveralEnvironments, alone
from mcpyard.bridges.foreign import ForeignEnvironment
from mcpyard.errors import Mistake, Mistakes, Where
from mcpyard.interfaces import Deployment
from mcpyard.runner.runtime import Runtime
from mcpyard.sources import ForeignServer, OwnEnvironment, members
from mcpyard.task import Task

SURVEYS_AT_ONCE = 4
"""All of a run's tasks are checked together, and each different server or seed takes a process."""

_surveys: WeakKeyDictionary[Runtime, asyncio.Semaphore] = WeakKeyDictionary()


async def bridged(runtime: Runtime, task: Task) -> Deployment:
    if isinstance(server := task.environment, ForeignServer) and not server.prefix:
        return await _foreign(runtime, task, ("environment",), server)

    async def survey() -> Deployment:
        found = [_member(runtime, task, where, source) for where, source in members(task.environment)]
        return await SeveralEnvironments(found).surveyed(task)

    return await runtime.shared(("several", task.document.path), survey)


def _member(runtime: Runtime, task: Task, where: Where, source: OwnEnvironment | ForeignServer) -> Member:
    if isinstance(source, OwnEnvironment):
        part = alone(task, source.use, {})
        return Member(where, source.prefix, part, partial(runtime.deployment, part))
    return Member(
        where, source.prefix, alone(task, source, {}), partial(_foreign, runtime, task, where, source)
    )


async def _foreign(runtime: Runtime, task: Task, where: Where, server: ForeignServer) -> Deployment:
    async def survey() -> Deployment:
        async with _surveys.setdefault(runtime, asyncio.Semaphore(SURVEYS_AT_ONCE)):
            return await ForeignEnvironment(runtime, server).surveyed(task)

    try:
        return await runtime.shared((task.folder.resolve(), task.clock, server.model_dump_json()), survey)
    except Mistakes as found:
        raise task.error(Mistake((*where, *at), what, fix) for at, what, fix in found.found) from None
