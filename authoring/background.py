"""Serve episodes from a thread, so that a test can be the agent whether or not it is async."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import asynccontextmanager, contextmanager
from typing import Any

from anyio.from_thread import BlockingPortal, start_blocking_portal

from mcpyard.agent.nop import Act, Turn
from mcpyard.errors import YardError
from mcpyard.gateway.route import Route
from mcpyard.interop.serving import listening
from mcpyard.results import Result
from mcpyard.runner.episode import run_episode
from mcpyard.runner.runtime import Runtime
from mcpyard.runner.sandboxes.choice import choose
from mcpyard.task import Task


class _Test:
    """The agent's place, held for a test until it gives its reply."""

    name = "test"
    trusted, timed = True, False

    def __init__(self) -> None:
        self.path: Future[str] = Future()
        self.reply: Future[str] = Future()

    async def prepare(self, runtime: Runtime) -> None:
        pass

    @asynccontextmanager
    async def started(self, runtime: Runtime, task: Task, route: Route, turn: Turn) -> AsyncIterator[Act]:
        async def act() -> None:
            self.path.set_result(route.path)
            turn.reply = await asyncio.wrap_future(self.reply)

        yield act


class Served:
    def __init__(self, url: str, prompt: str, reply: Future[str], result: Future[Result]) -> None:
        self.url, self.prompt, self._reply, self._result = url, prompt, reply, result

    def grade(self, reply: str = "") -> Result:
        """End the episode. Asking again gives the same result."""
        if not self._reply.done():
            self._reply.set_result(reply)
        return self._result.result()


class BackgroundYard:
    def __init__(self, portal: BlockingPortal, runtime: Runtime, port: int) -> None:
        self._portal, self._runtime, self._port = portal, runtime, port

    def serve(self, task: Task) -> Served:
        self._runtime.tasks, agent = [task], _Test()
        self._portal.call(self._runtime.check_tasks)
        result = self._portal.start_task_soon(run_episode, self._runtime, task, agent)
        either: list[Future[Any]] = [agent.path, result]
        wait(either, return_when=FIRST_COMPLETED)
        if not agent.path.done():
            raise YardError("\n".join(result.result().reasons))
        return Served(f"http://127.0.0.1:{self._port}{agent.path.result()}", task.prompt, agent.reply, result)


@contextmanager
def background_yard(sandbox: str) -> Iterator[BackgroundYard]:
    @asynccontextmanager
    async def opened() -> AsyncIterator[tuple[Runtime, int]]:
        async with (
            Runtime([], await choose(sandbox, trusted=True, notify=print)) as runtime,
            listening(runtime.gateway) as port,
        ):
            yield runtime, port

    with start_blocking_portal() as portal, portal.wrap_async_context_manager(opened()) as (runtime, port):
        yield BackgroundYard(portal, runtime, port)
