"""Limits on a tree of local processes, through whichever control groups this user may make."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from mcpyard.runner.sandboxes.config import SandboxLimits

ROOT = Path("/sys/fs/cgroup")
MEMBERSHIP = Path("/proc/self/cgroup")

_CONTROLLERS = {"memory_mb": "memory", "processes": "pids", "cpus": "cpu"}
_PERIOD = 100_000


def confine(pid: int, name: str, limits: SandboxLimits) -> dict[str, Path]:
    """Put a process that has no children yet under the limits. Gives the group of each limit that holds."""
    held = {}
    for limit, parent in _parents().items():
        with suppress(OSError):
            (group := parent / name).mkdir(exist_ok=True)
            try:
                (first, value), *others = _settings(limit, limits, (parent / "cgroup.controllers").exists())
                (group / first).write_text(value)
                for file, value in others:
                    with suppress(OSError):  # Not every kernel accounts for swap.
                        (group / file).write_text(value)
                (group / "cgroup.procs").write_text(str(pid))
                held[limit] = group
            except OSError:
                group.rmdir()
    return held


def groups(pattern: str) -> set[Path]:
    return {group for parent in _parents().values() for group in parent.glob(pattern)}


def ran_out_of_memory(group: Path) -> bool:
    counters = (group / "memory.events", group / "memory.oom_control")  # Versions 2 and 1.
    with suppress(OSError):
        return any(re.search("oom_kill [1-9]", file.read_text()) for file in counters if file.exists())
    return False


def _settings(limit: str, limits: SandboxLimits, version_2: bool) -> list[tuple[str, str]]:
    memory, quota = str(limits.memory_mb * 2**20), str(round(limits.cpus * _PERIOD))
    match limit, version_2:
        case "memory_mb", True:
            return [("memory.max", memory), ("memory.swap.max", "0")]
        case "memory_mb", False:
            return [("memory.limit_in_bytes", memory), ("memory.memsw.limit_in_bytes", memory)]
        case "cpus", True:
            return [("cpu.max", f"{quota} {_PERIOD}")]
        case "cpus", False:
            return [("cpu.cfs_quota_us", quota)]
    return [("pids.max", str(limits.processes))]


def _parents() -> dict[str, Path]:
    found: dict[str, Path] = {}
    with suppress(OSError):
        for line in MEMBERSHIP.read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            for parent, offered in _offers(controllers, path.lstrip("/")):
                found |= {limit: parent for limit, name in _CONTROLLERS.items() if name in offered}
    return found


def _offers(controllers: str, path: str) -> Iterator[tuple[Path, list[str]]]:
    """Version 1 nests a group inside ours. Version 2 forbids that, so there it goes beside ours."""
    if controllers:
        parent, offered = ROOT / controllers / path, controllers.split(",")
    else:
        parent = ROOT / Path(path).parent
        control = parent / "cgroup.subtree_control"
        offered = control.read_text().split() if control.exists() else []
    if os.access(parent, os.W_OK):
        yield parent, offered
