"""Share work among the nodes of a cluster, and give none to a node while it is out of reach."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

from mcpyard.errors import Notify, YardError
from mcpyard.waiting import cancel_all, within

RECONNECT_SECONDS = 600.0
"""A node is given up after so long, even if the cluster still takes it to be alive."""


class NodePool:
    """Gives each piece of work to the node that is least busy for its CPUs."""

    def __init__(
        self, cpus: dict[str, float], reconnect: Callable[[str], Awaitable[bool]], notify: Notify
    ) -> None:
        """`reconnect` waits for a node, and returns True once it answers or False once it is dead."""
        self._cpus = dict(cpus)
        self._reconnect = reconnect
        self._notify = notify
        self._running: Counter[str] = Counter()
        self._suspended: dict[str, asyncio.Task[None]] = {}

    @asynccontextmanager
    async def least_busy(self) -> AsyncIterator[str]:
        """Take a node for one piece of work. If all are out of reach, wait for one to come back."""
        while not self._reachable():
            if not self._cpus:
                raise YardError("The Ray cluster has no node left with a CPU. Go on later with --resume.")
            await asyncio.wait(self._suspended.values(), return_when=asyncio.FIRST_COMPLETED)

        node = min(self._reachable(), key=lambda node: self._running[node] / self._cpus[node])
        self._running[node] += 1
        try:
            yield node
        finally:
            self._running[node] -= 1

    def suspend(self, node: str) -> None:
        """Give a node no work until it answers again."""
        if node in self._cpus and node not in self._suspended:
            self._notify(f"The Ray node {node[:8]} is out of reach. Its episodes start again.")
            self._suspended[node] = asyncio.create_task(self._wait_for(node))

    async def close(self) -> None:
        await cancel_all(self._suspended.values())

    def _reachable(self) -> list[str]:
        return [node for node in self._cpus if node not in self._suspended]

    async def _wait_for(self, node: str) -> None:
        try:
            is_back = await within(RECONNECT_SECONDS, self._reconnect(node))
        except TimeoutError:
            is_back = False

        del self._suspended[node]
        if is_back:
            self._notify(f"The Ray node {node[:8]} is back.")
        else:
            del self._cpus[node]
            self._notify(f"The Ray node {node[:8]} is lost.")
