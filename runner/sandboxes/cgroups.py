"""Limits on a tree of local processes, through whichever control groups this user may make."""

import os
import re
from contextlib import suppress
from pathlib import Path

from mcpyard.runner.sandboxes.config import SandboxLimits

ROOT = Path("/sys/fs/cgroup")
MEMBERSHIP = Path("/proc/self/cgroup")

CONTROLLERS = {"memory_mb": "memory", "processes": "pids", "cpus": "cpu"}
"""The kernel's controller for each of our limits."""
_CPU_PERIOD_MICROSECONDS = 100_000


def confine(pid: int, name: str, limits: SandboxLimits) -> dict[str, Path]:
    """Put a process that has no children yet under the limits. Return the group of each limit that holds."""
    held = {}
    for limit, parent in _parents().items():
        group = parent / name
        is_version_2 = (parent / "cgroup.controllers").exists()
        try:
            group.mkdir(exist_ok=True)
            _set_limit(group, limit, limits, is_version_2)
            (group / "cgroup.procs").write_text(str(pid))
        except OSError:
            with suppress(OSError):
                group.rmdir()
        else:
            held[limit] = group
    return held


def available_limits() -> set[str]:
    """Return the limits for which this user may make a group."""
    return set(_parents())


def groups(pattern: str) -> set[Path]:
    """Return the groups whose name matches a glob pattern, wherever `confine` makes them."""
    found: set[Path] = set()
    for parent in _parents().values():
        found.update(parent.glob(pattern))
    return found


def ran_out_of_memory(group: Path) -> bool:
    """Return whether the kernel has killed one of a group's processes for its use of memory."""
    for counters in ("memory.events", "memory.oom_control"):  # Versions 2 and 1.
        with suppress(OSError):
            if re.search("oom_kill [1-9]", (group / counters).read_text()):
                return True
    return False


def _set_limit(group: Path, limit: str, limits: SandboxLimits, is_version_2: bool) -> None:
    memory_bytes = str(limits.memory_mb * 2**20)
    cpu_quota = str(round(limits.cpus * _CPU_PERIOD_MICROSECONDS))

    match limit:
        case "memory_mb" if is_version_2:
            (group / "memory.max").write_text(memory_bytes)
            with suppress(OSError):  # Not every kernel accounts for swap.
                (group / "memory.swap.max").write_text("0")
        case "memory_mb":
            (group / "memory.limit_in_bytes").write_text(memory_bytes)
            with suppress(OSError):
                (group / "memory.memsw.limit_in_bytes").write_text(memory_bytes)
        case "cpus" if is_version_2:
            (group / "cpu.max").write_text(f"{cpu_quota} {_CPU_PERIOD_MICROSECONDS}")
        case "cpus":
            (group / "cpu.cfs_quota_us").write_text(cpu_quota)
        case "processes":
            (group / "pids.max").write_text(str(limits.processes))


def _parents() -> dict[str, Path]:
    """Return the folder in which we may make a group, for each limit that has one."""
    parents = {}
    with suppress(OSError):
        for line in MEMBERSHIP.read_text().splitlines():
            parent, offered = _parse_membership(line)
            if not os.access(parent, os.W_OK):
                continue
            for limit, controller in CONTROLLERS.items():
                if controller in offered:
                    parents[limit] = parent
    return parents


def _parse_membership(line: str) -> tuple[Path, list[str]]:
    """Return the parent for new groups in one hierarchy, and the controllers that they would have.

    Version 1 nests a group inside ours. Version 2 forbids that, so there it goes beside ours.
    """
    _, controllers, path = line.split(":", 2)
    our_group = Path(path.lstrip("/"))
    if controllers:
        return ROOT / controllers / our_group, controllers.split(",")

    parent = ROOT / our_group.parent
    subtree_control = parent / "cgroup.subtree_control"
    if not subtree_control.exists():
        return parent, []
    return parent, subtree_control.read_text().split()
