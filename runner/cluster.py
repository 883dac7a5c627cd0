"""Episodes on the nodes of a Ray cluster. Each node has a runtime of its own, and only this machine saves."""

import asyncio
import logging
import os
import sys
import tempfile
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, redirect_stdout
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any, Self

import ray
from ray.exceptions import ActorUnavailableError, RayActorError, RayError, RayTaskError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from mcpyard import __version__
from mcpyard.bundles import PackedTask, TaskBundle, at_original_paths, with_unpacked_paths
from mcpyard.calls import CallListener
from mcpyard.errors import InputError, Notify, YardError
from mcpyard.interfaces import Agent
from mcpyard.node_pool import NodePool
from mcpyard.results import Result, source_of
from mcpyard.runner.episode import run_unchecked
from mcpyard.runner.runtime import Runtime
from mcpyard.runner.sandboxes.choice import SandboxChoice
from mcpyard.runner.sandboxes.mount_guard import MountGuard
from mcpyard.runner.sandboxes.packed_agent import PackedAgent
from mcpyard.task import Task
from mcpyard.task_set import TaskSet
from mcpyard.waiting import within

CLOSE_SECONDS = 30.0


@dataclass(frozen=True)
class NodeSetup:
    """What is sent to each node: the tasks and the agent, with their files and checksums."""

    tasks: TaskBundle
    checksums: dict[str, str]
    compile_seeds: bool
    agent: PackedAgent
    agent_name: str
    sandbox: SandboxChoice
    hidden: list[Path]
    """This machine's tasks and output, which a node may see too."""

    @classmethod
    def of(cls, tasks: TaskSet, agent: Agent, sandbox: SandboxChoice, guard: MountGuard) -> Self:
        return cls(
            tasks=TaskBundle.pack(tasks.representatives),
            checksums={task.name: task.checksum for task in tasks.representatives},
            compile_seeds=tasks.is_small,
            agent=PackedAgent.pack(agent, guard),
            agent_name=agent.name,
            sandbox=sandbox,
            hidden=[path.resolve() for path in guard.hidden],
        )


class Node:
    """The Ray actor on each node."""

    async def open(self, version: str, setup: NodeSetup) -> list[str] | InputError | YardError:
        """Get ready, and return lines to show. An error is returned, since Ray would wrap a raised one."""
        if version != __version__:
            return YardError(f"It has mcpyard {__version__}, and this machine has {version}.")
        self._stack = AsyncExitStack()
        self._root = self._stack.enter_context(tempfile.TemporaryDirectory(prefix="mcpyard-tasks-"))
        try:
            return await self._open(setup)
        except InputError as error:
            return at_original_paths(error, self._root)
        except YardError as error:
            return error

    async def _open(self, setup: NodeSetup) -> list[str]:
        try:
            tasks = setup.tasks.unpack(self._root)
        except (InputError, OSError) as error:
            raise YardError(f"A task's files differ there: {error}".replace(self._root, "")) from None
        self._tasks = {task.name: task for task in tasks}
        if {task.name: task.checksum for task in tasks} != setup.checksums:
            raise YardError("The tasks are not the same there.")

        guard = MountGuard(tasks, hidden=with_unpacked_paths(setup.hidden, self._root))
        agent_root = self._stack.enter_context(tempfile.TemporaryDirectory(prefix="mcpyard-agent-"))
        self._agent = setup.agent.unpack(agent_root, guard)

        warnings: list[str] = []
        providers = await setup.sandbox.providers(trusted=self._agent.trusted, notify=warnings.append)
        await providers.warn_of_missing_limits(warnings.append)
        self._runtime = await self._stack.enter_async_context(Runtime(providers, guard=guard))
        await self._runtime.prepare(tasks, self._agent, seeds=setup.compile_seeds)
        return [f"Sandbox: {providers.agent.name}.", *warnings]

    async def run_attempt(self, sent: str | PackedTask, attempt: int) -> Result:
        """Run one attempt. `sent` is the name of a task in the setup, or else a family's instance."""
        task = self._tasks[sent] if isinstance(sent, str) else sent.unpack(self._root)
        result = await run_unchecked(self._runtime, self._agent, task, attempt)
        result.reasons = [reason.replace(self._root, "") for reason in result.reasons]  # The user's paths.
        return result

    async def ping(self) -> None:
        """Do nothing, to show that the node can be reached."""

    async def close(self) -> None:
        await self._stack.aclose()


class Cluster:
    """Gives each episode to the node that is least busy."""

    def __init__(self, notify: Notify) -> None:
        self._notify = notify
        self._actors: dict[str, Any] = {}
        self._cpus: dict[str, float] = {}
        for node in ray.nodes():  # type: ignore[no-untyped-call]
            if node["Alive"] and node["Resources"].get("CPU"):
                self._cpus[node["NodeID"]] = node["Resources"]["CPU"]
        self._pool = NodePool(self._cpus, self._reconnect, notify)

    async def open(self, setup: NodeSetup) -> None:
        self._setup = setup
        stored = ray.put(setup)
        reports = await asyncio.gather(*(self._open_node(node, stored) for node in self._cpus))
        self._notify(" ".join([f"Ray nodes: {len(reports)}.", *dict.fromkeys(chain(*reports))]))

    async def _open_node(self, node: str, setup: Any) -> list[str]:
        # It reserves no CPU, because it lives as long as the job and mostly waits. --jobs sets the load.
        placement = NodeAffinitySchedulingStrategy(node, soft=False)
        actor = ray.remote(Node).options(num_cpus=0, max_concurrency=10_000, scheduling_strategy=placement)
        self._actors[node] = actor.remote()
        try:
            answer = await self._actors[node].open.remote(__version__, setup)
        except RayError as error:
            answer = YardError(f"Is mcpyard installed there? {str(error).strip()[-500:]}")
        if isinstance(answer, InputError):
            raise answer
        if isinstance(answer, YardError):
            raise YardError(f"The Ray node {node[:8]} can't take part. {answer}")
        return list(answer)

    async def run_attempt(self, task: Task, attempt: int, on_call: CallListener) -> Result:
        async with self._pool.least_busy() as node:
            result = await self._run_on(node, task, attempt)
        result.task_source = source_of(task)
        for facts in result.sandboxes.values():
            facts["node"] = node
        for call in result.calls:
            on_call(call)
        return result

    async def _run_on(self, node: str, task: Task, attempt: int) -> Result:
        """Return the node's result, or an error to retry if none comes back."""
        sent = task.name if task.name in self._setup.checksums else PackedTask.of(task)
        try:
            result: Result = await self._actors[node].run_attempt.remote(sent, attempt)
        except RayTaskError as error:
            raise YardError(f"The Ray node {node[:8]} failed: {error}") from None
        except RayError as error:
            self._pool.suspend(node)
            result = Result.begin(task, self._setup.agent_name, attempt)
            result.set_error(f"The Ray node {node[:8]} gave no result: {error!s:.300}", retryable=True)
            result.interrupted = isinstance(error, RayActorError)
        return result

    async def _reconnect(self, node: str) -> bool:
        """Return True once a node answers again, or False once Ray says that it is dead."""
        while True:
            try:
                await self._actors[node].ping.remote()
                return True
            except ActorUnavailableError:
                await asyncio.sleep(1)
            except RayError:
                return False

    async def close(self) -> None:
        await self._pool.close()
        closing = [actor.close.remote() for actor in self._actors.values()]
        await asyncio.wait([asyncio.gather(*closing, return_exceptions=True)], timeout=CLOSE_SECONDS)


@asynccontextmanager
async def on_cluster(address: str, setup: NodeSetup, notify: Notify) -> AsyncIterator[Cluster]:
    """Join a running cluster, and get each of its nodes ready."""
    async with AsyncExitStack() as stack:
        stack.enter_context(redirect_stdout(sys.stderr))  # Ray prints its news, which would break --json.
        await _join(address)
        stack.callback(ray.shutdown)
        cluster = Cluster(notify)
        stack.push_async_callback(cluster.close)
        await cluster.open(setup)
        yield cluster


async def _join(address: str) -> None:
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    try:
        if address != "auto":  # Ray would try a wrong address for minutes, deaf to Ctrl-C.
            host, _, port = address.rpartition(":")
            _, writer = await within(10, asyncio.open_connection(host.strip("[]"), int(port)))
            writer.close()
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except (OSError, ValueError, OverflowError, RuntimeError, RayError) as error:
        raise YardError(f"Can't join the Ray cluster at {address}: {error!r}") from error
