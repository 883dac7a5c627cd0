"""Measure how long a sandbox's programs wait for a CPU, so that a busy machine costs an agent no time.

This is part of the guest, so it runs on the standard library of any Python 3.8+.
"""

from __future__ import annotations

import asyncio
import contextlib
import os
import time
from pathlib import Path

SAMPLE_SECONDS = 0.1


class CpuWaitMeter:
    """Samples whether any of this process's descendants could run. Without /proc, it measures nothing."""

    def __init__(self) -> None:
        self._runnable_seconds = 0.0
        self._cpu_seconds = 0.0

    @property
    def seconds(self) -> float:
        """The time in which they were ready to run, less the CPU time that they got."""
        return max(self._runnable_seconds - self._cpu_seconds, 0.0)

    async def run(self) -> None:
        last_sample = time.monotonic()
        while True:
            await asyncio.sleep(SAMPLE_SECONDS)
            now = time.monotonic()
            self._sample(now - last_sample)
            last_sample = now

    def _sample(self, elapsed: float) -> None:
        times = os.times()
        cpu_seconds = times.children_user + times.children_system
        is_runnable = False

        unvisited = _child_ids(Path(f"/proc/self/task/{os.getpid()}"))
        while unvisited:
            process = Path("/proc", unvisited.pop())
            with contextlib.suppress(OSError):  # It has just ended.
                # These four fields are its user and system time, and those of the children that it reaped.
                ticks = sum(int(field) for field in _stat_fields(process)[11:15])
                cpu_seconds += ticks / os.sysconf("SC_CLK_TCK")
                for thread in (process / "task").iterdir():
                    unvisited += _child_ids(thread)
                    if _stat_fields(thread)[0] == b"R":
                        is_runnable = True

        self._cpu_seconds = max(self._cpu_seconds, cpu_seconds)
        if is_runnable:
            self._runnable_seconds += elapsed


def _stat_fields(folder: Path) -> list[bytes]:
    """Return the fields of a `stat` file in /proc, from the state on. The name can hold any text."""
    return (folder / "stat").read_bytes().rpartition(b")")[2].split()


def _child_ids(thread: Path) -> list[str]:
    try:
        return (thread / "children").read_text().split()
    except OSError:
        return []
