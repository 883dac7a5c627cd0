"""Serve episodes from a thread, so that a test can be the agent whether or not it is async."""

from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager

from anyio.from_thread import BlockingPortal, start_blocking_portal

from mcpyard.interfaces import AgentAnswer
from mcpyard.results import Result
from mcpyard.runner.running_episode import RunningEpisode
from mcpyard.runner.runtime import Runtime
from mcpyard.runner.sandboxes.choice import SandboxChoice
from mcpyard.task import Task


class ServerFixture:
    """What `mcpyard_server` gives: an open episode's MCP `url`, its `prompt`, `respond` and `grade`."""

    def __init__(self, portal: BlockingPortal, episode: RunningEpisode) -> None:
        self.url = portal.call(episode.url)
        self.prompt = episode.task.full_prompt
        self._portal = portal
        self._episode = episode
        self._result: Result | None = None

    def respond(self, message: str) -> str | None:
        """Give the user the agent's message. Return their answer, or None if the conversation is over."""
        return self._portal.call(self._episode.respond, message)

    def grade(self, reply: str = "") -> Result:
        """End the episode, and return its result. Asking again gives the same result."""
        if self._result is None:
            self._episode.record(self.prompt, AgentAnswer(reply))
            self._result = self._portal.call(self._episode.finish)
        return self._result


class BackgroundRuntime:
    """A `Runtime` whose event loop runs in another thread."""

    def __init__(self, portal: BlockingPortal, runtime: Runtime) -> None:
        self._portal = portal
        self._runtime = runtime

    @contextmanager
    def serve(self, task: Task) -> Iterator[ServerFixture]:
        """Open a fresh episode of the task behind the gateway."""
        self._portal.call(self._runtime.prepare, [task])
        opening = self._runtime.episode(task, agent_name="test")
        with self._portal.wrap_async_context_manager(opening) as episode:
            yield ServerFixture(self._portal, episode)


@contextmanager
def background_runtime(sandbox: str) -> Iterator[BackgroundRuntime]:
    """Start a thread with a runtime in it. Leaving stops every sandbox."""
    with (
        start_blocking_portal() as portal,
        portal.wrap_async_context_manager(_open_runtime(sandbox)) as runtime,
    ):
        yield BackgroundRuntime(portal, runtime)


@asynccontextmanager
async def _open_runtime(sandbox: str) -> AsyncIterator[Runtime]:
    providers = await SandboxChoice(sandbox).providers(trusted=True, notify=print)
    async with Runtime(providers) as runtime:
        yield runtime
