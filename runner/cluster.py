"""Episodes on the nodes of a Ray cluster. Each node has a runtime of its own, and only this machine saves."""

import asyncio
import logging
import os
import pickle
import sys
import tempfile
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, redirect_stdout, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import ray
from ray.exceptions import RayError, RayTaskError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from mcpyard import __version__
from mcpyard.bundles import PackedTask, TaskBundle, at_original_paths
from mcpyard.calls import CallListener
from mcpyard.errors import InputError, Notify, YardError
from mcpyard.interfaces import Agent
from mcpyard.results import Result, source_of
from mcpyard.runner.episode import run_unchecked
from mcpyard.runner.runtime import Runtime
from mcpyard.runner.sandboxes.choice import SandboxChoice
from mcpyard.runner.sandboxes.mount_guard import MountGuard
from mcpyard.runner.sandboxes.run_inputs import checked_mounts
from mcpyard.task import Task
from mcpyard.task_set import TaskSet
from mcpyard.waiting import within

CLOSE_SECONDS = 30.0


@dataclass(frozen=True)
class NodeSetup:
    """All that a node needs, so that no disk is shared, and what it must find to be the same there."""

    tasks: TaskBundle
    checksums: dict[str, str]
    compile_seeds: bool
    pickled_agent: bytes
    identity: dict[str, Any]
    sandbox: SandboxChoice
    hidden: list[Path]
    """This machine's tasks and output, which a node may see too."""
    working_folder: Path

    @classmethod
    def of(cls, tasks: TaskSet, agent: Agent, sandbox: SandboxChoice, guard: MountGuard) -> Self:
        return cls(
            tasks=TaskBundle.pack(tasks.representatives),
            checksums={task.name: task.checksum for task in tasks.representatives},
            compile_seeds=tasks.is_small,
            pickled_agent=pickle.dumps(agent),
            identity=_identity(agent, guard),
            sandbox=sandbox,
            hidden=[path.resolve() for path in guard.hidden],
            working_folder=Path.cwd(),
        )


def _identity(agent: Agent, guard: MountGuard) -> dict[str, Any]:
    """Return what must be the same on each node. A secret variable may differ: it can be the node's own."""
    mounts = checked_mounts(guard, agent.grants)
    return agent.identity() | {name: content.secret for name, content in mounts.items()}


class Node:
    """The Ray actor on each node."""

    async def open(self, version: str, setup: NodeSetup) -> str | InputError | YardError:
        """Get ready, and return the name of the agent's sandbox. Ray would wrap a raised error."""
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

    async def _open(self, setup: NodeSetup) -> str:
        tasks = setup.tasks.unpack(self._root)
        self._tasks = {task.name: task for task in tasks}
        if {task.name: task.checksum for task in tasks} != setup.checksums:
            raise YardError("The tasks are not the same there.")

        with suppress(OSError):
            os.chdir(setup.working_folder)  # An agent's command may hold relative paths.
        self._agent: Agent = pickle.loads(setup.pickled_agent)
        guard = MountGuard(tasks, hidden=setup.hidden)
        identity = _identity(self._agent, guard)
        for key, value in setup.identity.items():
            if identity.get(key) != value:  # With its files missing it would crash, and score a false 0.
                raise YardError(
                    f"The agent is not the same there: {key}. Put it at the same path on each node."
                )

        providers = await setup.sandbox.providers(trusted=self._agent.trusted, notify=print)
        self._runtime = await self._stack.enter_async_context(Runtime(providers, guard=guard))
        await self._runtime.prepare(tasks, self._agent, seeds=setup.compile_seeds)
        return providers.agent.name

    async def run_attempt(self, sent: str | PackedTask, attempt: int) -> Result:
        """Run a task of the setup, by its name, or a family's instance that uses the files of one."""
        task = self._tasks[sent] if isinstance(sent, str) else sent.unpack(self._root)
        result = await run_unchecked(self._runtime, self._agent, task, attempt)
        result.reasons = [reason.replace(self._root, "") for reason in result.reasons]  # The user's paths.
        return result

    async def close(self) -> None:
        await self._stack.aclose()


class Cluster:
    """Gives each episode to the node that is least busy."""

    def __init__(self, notify: Notify) -> None:
        self._notify = notify
        self._actors: dict[str, Any] = {}
        self._running: dict[str, int] = {}
        self._cpus: dict[str, float] = {}
        for node in ray.nodes():  # type: ignore[no-untyped-call]
            if node["Alive"] and node["Resources"].get("CPU"):
                self._cpus[node["NodeID"]] = node["Resources"]["CPU"]

    async def open(self, setup: NodeSetup) -> None:
        self._names_on_nodes = setup.checksums.keys()
        stored = ray.put(setup)
        sandboxes = await asyncio.gather(*(self._open_node(node, stored) for node in self._cpus))
        self._notify(f"Ray nodes: {len(sandboxes)}. Sandbox: {', '.join(sorted(set(sandboxes)))}.")

    async def _open_node(self, node: str, setup: Any) -> str:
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
        self._running[node] = 0
        return str(answer)

    async def run_attempt(self, task: Task, attempt: int, on_call: CallListener) -> Result:
        """Run an attempt. An episode whose node dies was never graded, so it starts again on another."""
        while self._running:
            node = min(self._running, key=lambda node: self._running[node] / self._cpus[node])
            result = await self._run_on(node, task, attempt)
            if result is None:
                continue
            result.task_source = source_of(task)
            for facts in result.sandboxes.values():
                facts["node"] = node
            for call in result.calls:
                on_call(call)
            return result
        raise YardError("The Ray cluster has no node left with a CPU. Go on later with --resume.")

    async def _run_on(self, node: str, task: Task, attempt: int) -> Result | None:
        """Return the result, or None if the node is lost."""
        sent = task.name if task.name in self._names_on_nodes else PackedTask.of(task)
        self._running[node] += 1
        try:
            result: Result = await self._actors[node].run_attempt.remote(sent, attempt)
        except RayTaskError as error:
            raise YardError(f"The Ray node {node[:8]} failed: {error}") from None
        except RayError:
            if self._running.pop(node, None) is not None:
                self._notify(f"The Ray node {node[:8]} is lost. Its episodes go to the others.")
            return None
        if node in self._running:
            self._running[node] -= 1
        return result

    async def close(self) -> None:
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
