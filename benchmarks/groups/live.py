"""Measure the memory of episodes that stay open, in process and over OpenEnv."""

import json
from collections.abc import Iterator
from contextlib import ExitStack

from harness import (
    Effort,
    mcpyard_serving,
    output,
)
from item_store import OURS, SEAHAVEN, SMALL, task
from table import TableRow
from trainer import open_socket, our_episode, reset_and_call


def measure(effort: Effort) -> Iterator[TableRow]:
    most = effort.scaled(10_000)
    count, size = json.loads(output(*OURS, "live", task(SMALL), SMALL, most))
    their_count, their_size = json.loads(output(*SEAHAVEN, "live", SMALL, most))
    yield TableRow(
        "Live episodes with 1,024 descriptors",
        f"{count:,} at {size:.0f} kB",
        f"Seahaven {their_count:,} at {their_size:.0f} kB",
        f"{count / their_count:.0f}x",
        f"{most:,} at 250 kB or less",
        count >= most and size <= 250,
    )

    sockets = effort.scaled(900)  # Within the usual limit on this process's open files.
    with mcpyard_serving(task(SMALL), "--openenv") as server, ExitStack() as stack:
        our_episode(server.url, SMALL)
        before = server.resident_bytes()
        for _ in range(sockets):
            reset_and_call(stack.enter_context(open_socket(server.url)), SMALL)
        socket_size = (server.resident_bytes() - before) / sockets / 1000
    yield TableRow(
        "Live OpenEnv episodes, each on its WebSocket",
        f"{sockets:,} at {socket_size:.0f} kB",
        f"ours in process at {size:.0f} kB",
        f"{socket_size / size:.1f}x",
        "250 kB or less",
        socket_size <= 250,
    )
