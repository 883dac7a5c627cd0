"""Start the subjects, run them in turns, and count the CPU time of whole process trees."""

import json
import os
import socket
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

ROOT = Path(__file__).resolve().parent.parent
SUBJECTS = ROOT / "benchmarks" / "subjects"
MCPYARD = Path(sys.executable).with_name("mcpyard")


def peer(name: str, program: str = "python") -> Path:
    return ROOT / ".peers" / name / "bin" / program


def keep_peers_at_home(scratch: Path) -> None:
    """Stop the peers from fetching a price list, calling Docker and listening on every interface."""
    os.environ.update(
        LITELLM_LOCAL_MODEL_COST_MAP="True",
        DOCKER_HOST=f"unix://{scratch}/no-engine.sock",
        XDG_STATE_HOME=str(scratch / "state"),
        GATEWAY_TRAJECTORY_FILE=str(scratch / "trajectory.jsonl"),
        MCP_HOST="127.0.0.1",
        GRADIO_ANALYTICS_ENABLED="False",
        BENCH_FIXTURES=str(scratch / "fixtures"),
        TMPDIR=str(scratch),
    )


@dataclass(frozen=True)
class Effort:
    """How much work the measures do."""

    rounds: int = 5
    large_rows: int = 1_000_000
    divisor: int = 1
    """Counts and durations are divided by this."""

    def scaled(self, amount: int) -> int:
        return max(amount // self.divisor, 1)


@dataclass(frozen=True)
class Samples:
    """One figure from each round."""

    values: Sequence[float]

    @property
    def median(self) -> float:
        return statistics.median(self.values)

    def __truediv__(self, other: "Samples") -> "Samples":
        return Samples([ours / theirs for ours, theirs in zip(self.values, other.values, strict=True)])

    def show(self, unit: str) -> str:
        """Return the median, with the lowest and highest value in brackets."""
        return f"{_rounded(self.median)}{unit} ({_rounded(min(self.values))} to {_rounded(max(self.values))})"


def _rounded(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:#.3g}"


def in_turns(rounds: int, *subjects: Callable[[], float]) -> list[Samples]:
    """Return each subject's samples. They take turns, so that a slow spell falls on them all alike."""
    columns: list[list[float]] = [[] for _ in subjects]
    for _ in range(rounds):
        for subject, column in zip(subjects, columns, strict=True):
            column.append(subject())
    return [Samples(column) for column in columns]


def output(*argv: Any) -> str:
    """Run a command that must succeed, and return its stdout."""
    done = subprocess.run(list(map(str, argv)), capture_output=True, text=True, check=False)
    if done.returncode:
        raise RuntimeError(f"{argv} failed:\n{done.stdout}{done.stderr}")
    return done.stdout


def wall_seconds(*argv: Any, expect: str) -> float:
    """Return how long a command takes. It must print `expect`."""
    start = time.perf_counter()
    printed = output(*argv)
    seconds = time.perf_counter() - start
    assert expect in printed, printed
    return seconds


@dataclass(frozen=True)
class MeasuredServer:
    """A server's URL, and the processes whose CPU time and memory count as its own."""

    url: str
    processes: Sequence[psutil.Popen]

    def _tree(self) -> list[psutil.Process]:
        tree = []
        for root in self.processes:
            tree += [root, *root.children(recursive=True)]
        return tree

    def cpu_seconds(self) -> float:
        return sum(sum(process.cpu_times()[:4]) for process in self._tree())

    def resident_bytes(self) -> int:
        return sum(process.memory_info().rss for process in self._tree())


@contextmanager
def running(*argv: Any, stdout: int = subprocess.DEVNULL, **env: str) -> Iterator[psutil.Popen]:
    """Run a command for as long as the context lasts."""
    with psutil.Popen(
        list(map(str, argv)), stdout=stdout, stderr=subprocess.DEVNULL, env=os.environ | env
    ) as process:
        try:
            yield process
        finally:
            with suppress(psutil.NoSuchProcess):
                process.kill()


@contextmanager
def on_port(url: str, *argv: Any, **env: str) -> Iterator[MeasuredServer]:
    """Start a server. `{port}` in any of the texts stands for a free port."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]

    def fill(text: Any) -> str:
        return str(text).replace("{port}", str(port))

    with running(*map(fill, argv), **{name: fill(value) for name, value in env.items()}) as process:
        while not any(each.status == psutil.CONN_LISTEN for each in process.net_connections()):
            assert process.poll() is None, f"{argv} did not start"
            time.sleep(0.1)
        yield MeasuredServer(fill(url), [process])


@contextmanager
def mcpyard_serving(*arguments: Any) -> Iterator[MeasuredServer]:
    with running(MCPYARD, "serve", *arguments, "--json", stdout=subprocess.PIPE) as process:
        ready = json.loads(process.stdout.readline())
        yield MeasuredServer(ready.get("mcp_url") or ready["url"], [process])


@contextmanager
def agentenv_serving() -> Iterator[MeasuredServer]:
    """Start a store on AgentEnv's SDK, and AgentEnv's gateway in front of it."""
    program = (peer("agentenv"), SUBJECTS / "agentenv_items.py")
    url = "http://127.0.0.1:{port}/mcp"
    with (
        on_port(url, *program, "store", MCP_PORT="{port}") as store,
        on_port(url, *program, "gateway", "{port}", store.url) as gateway,
    ):
        yield MeasuredServer(gateway.url, [*store.processes, *gateway.processes])
