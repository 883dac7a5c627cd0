"""Measure the server's CPU time for an episode over OpenEnv's WebSocket."""

from collections.abc import Callable, Iterator
from functools import partial

from harness import SUBJECTS, Effort, MeasuredServer, in_turns, mcpyard_serving, on_port, peer
from item_store import SMALL, task
from table import SideBySide, TableRow
from trainer import our_episode, seahaven_episode


def measure(effort: Effort) -> Iterator[TableRow]:
    def cost(server: MeasuredServer, episode: Callable[[str, int], None], rows: int, count: int) -> float:
        episode(server.url, rows)
        start = server.cpu_seconds()
        for _ in range(count):
            episode(server.url, rows)
        return (server.cpu_seconds() - start) / count * 1000

    serve = (peer("seahaven", "seahaven"), "serve", "--world", "seahaven_items:world", "--port", "{port}")
    for rows, target in ((SMALL, 4), (effort.large_rows, 25)):
        with (
            mcpyard_serving(task(rows), "--openenv") as mine,
            on_port("http://127.0.0.1:{port}", *serve, PYTHONPATH=str(SUBJECTS)) as other,
        ):
            ours, theirs = in_turns(
                effort.rounds,
                partial(cost, mine, our_episode, rows, effort.scaled(1000)),
                partial(cost, other, seahaven_episode, rows, effort.scaled(100)),
            )
        pair = SideBySide(
            f"Server CPU for an OpenEnv episode, {rows:,} rows", ours, "Seahaven", theirs, " ms"
        )
        yield pair.at_least(target, theirs / ours)
