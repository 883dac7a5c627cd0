"""What the episodes of one run share: the gateway, the sandboxes and the environments in them."""

import asyncio
from collections.abc import Awaitable, Callable, Hashable, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from functools import cache, partial
from pathlib import Path
from typing import Any, Self, TypeVar

from mcpyard.calls import CallListener
from mcpyard.env_server.environment import load_environment
from mcpyard.env_server.in_process import InProcessEnvironment, can_run_in_process
from mcpyard.env_server.sandboxed import SandboxedEnvironment
from mcpyard.env_server.task_models import service_problems
from mcpyard.errors import InputError, Notify, PermanentError, Problem, YardError
from mcpyard.gateway.server import Gateway
from mcpyard.interfaces import Agent, Deployment
from mcpyard.runner.running_episode import RunningEpisode
from mcpyard.runner.sandboxes.choice import Providers, SandboxChoice
from mcpyard.runner.sandboxes.manager import SandboxManager
from mcpyard.runner.sandboxes.mount_guard import MountGuard
from mcpyard.streams import Writer
from mcpyard.task import Task
from mcpyard.waiting import Shared

T = TypeVar("T")

DEPLOYMENT_ENTRY_POINTS = "mcpyard.deployments"


class Runtime:
    """Opens episodes. Use it with `async with`: leaving stops every sandbox."""

    def __init__(
        self,
        providers: Providers,
        *,
        folder: Path | None = None,
        guard: MountGuard | None = None,
        gateway: Gateway | None = None,
        in_process: bool = False,
    ) -> None:
        """Keep the sandboxes' records in `folder`. By default, the `guard` hides that and each task.

        With `in_process`, a task that needs no sandbox gets none, and its episodes have no URL.
        """
        self.sandboxes = SandboxManager(providers, folder, guard)
        self.gateway = gateway or Gateway()
        self._in_process = in_process
        self._shared: dict[Hashable, Shared[Any]] = {}
        self._kept_open = AsyncExitStack()

    @classmethod
    async def without_agents(cls, tasks: Sequence[Task], sandbox: SandboxChoice, notify: Notify) -> Self:
        """Make a runtime for a caller that makes the calls itself. It avoids sandboxes by default."""
        in_process = sandbox.name is None
        if in_process and all(can_run_in_process(task) for task in tasks):
            return cls(Providers.plain_processes(), in_process=True)
        return cls(await sandbox.providers(trusted=True, notify=notify), in_process=in_process)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        for shared in self._shared.values():
            shared.cancel()
        async with self._kept_open:
            await self.gateway.close()
            await self.sandboxes.close()

    def episode(
        self,
        task: Task,
        *,
        agent_name: str = "",
        attempt: int = 1,
        on_call: CallListener | None = None,
        deployment: Deployment | None = None,
        call_seconds: float | None = None,
    ) -> RunningEpisode:
        """Return an episode to open with `async with`. A `deployment` stands in for the task's own.

        `call_seconds` is a timeout for the episode's `call` through the gateway, which by default has none.
        """
        return RunningEpisode(
            self,
            self.gateway,
            task,
            agent_name=agent_name,
            attempt=attempt,
            on_call=on_call,
            deployment=deployment,
            call_seconds=call_seconds,
        )

    async def prepare(self, tasks: Sequence[Task], agent: Agent | None = None, *, seeds: bool = True) -> None:
        """Start the environments and the agent side by side. Raise `InputError` for every wrong name.

        Without `seeds`, each seed after the first is checked when its first episode starts.
        """
        for task in tasks:
            self.sandboxes.hide(task)
        starts = [self._check_tasks(tasks, seeds)]
        if agent is not None:
            starts.append(agent.prepare(self, tasks))
        await asyncio.gather(*starts)

    async def deployment(self, task: Task) -> Deployment:
        """Return the task's environment, starting it if need be."""
        self.sandboxes.hide(task)
        if self._in_process and can_run_in_process(task):
            return InProcessEnvironment(task)
        source = task.own_environment
        if source is not None:
            return await self.shared(source, partial(SandboxedEnvironment.deploy, self.sandboxes, source))
        return await _registered_deployer(task.environment_kind)(self, task)

    async def shared(self, key: Hashable, start: Callable[[], Awaitable[T]]) -> T:
        """Return what `start` gave for this key, starting it on first use and again once it is `lost`."""
        shared: Shared[T] = self._shared.setdefault(key, Shared(start))
        return await shared.get()

    async def keep_open(self, manager: AbstractAsyncContextManager[T]) -> T:
        """Enter a context, and leave it when the run ends."""
        return await self._kept_open.enter_async_context(manager)

    async def serve_gateway(self, reader: asyncio.StreamReader, writer: Writer) -> None:
        await self.gateway.serve(reader, writer)

    async def _check_tasks(self, tasks: Sequence[Task], seeds: bool) -> None:
        checks = [self.problems(task, seed=seeds or task is tasks[0]) for task in tasks]
        problems: list[Problem] = []
        for found in await asyncio.gather(*checks):
            problems += found
        if problems:
            raise InputError(*dict.fromkeys(problems))

    async def problems(self, task: Task, *, seed: bool = True) -> list[Problem]:
        """Return each name and seed row of the task that its environment doesn't know."""
        problems = service_problems(task, with_user=False)  # `check` and `replay` ask no user's model.
        if not seed and isinstance(task.own_environment, str):  # A bundled one needs no sandbox for this.
            catalog = load_environment(task.own_environment).catalog
            return [*problems, *task.error(catalog.task_mistakes(task)).problems]
        try:
            deployment = await self.deployment(task)
            problems += task.error(deployment.catalog.task_mistakes(task)).problems
            if seed:
                await deployment.prepare(task)
        except InputError as error:
            problems += error.problems
        except YardError:
            pass  # Each of the task's episodes will report it, as an error.
        return problems


@cache
def _registered_deployer(kind: str) -> Callable[[Runtime, Task], Awaitable[Deployment]]:
    """Load the function that a package has registered for a kind of environment that isn't ours."""
    from importlib.metadata import entry_points  # It is slow to import, and most runs never need it.

    for entry_point in entry_points(group=DEPLOYMENT_ENTRY_POINTS, name=kind):
        deploy: Callable[[Runtime, Task], Awaitable[Deployment]] = entry_point.load()
        return deploy
    raise PermanentError(f"Nothing is installed that can start this kind of environment: {kind}.")
