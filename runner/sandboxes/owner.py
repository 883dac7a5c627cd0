"""Whose a sandbox is. Each is marked with its runner, so that `clean` can tell a leftover from a live one."""

import hashlib
import os
import re
import socket
from pathlib import Path
from typing import Literal


def this_runner() -> str:
    """Return the mark for the sandboxes of this process."""
    return f"{_machine_id()}-{os.getpid()}"


def runner_state(owner: str) -> Literal["live", "dead", "elsewhere"]:
    """Return the state of the runner that left a mark. A reused process id counts as live, which is safe."""
    match = re.fullmatch(rf"{_machine_id()}-([0-9]{{1,9}})", owner)
    if not match:
        return "elsewhere"

    pid = int(match[1])
    if _exists(pid) and not _is_zombie(pid):
        return "live"
    return "dead"


def _machine_id() -> str:
    """Return an id for this host and process namespace, since a process id means nothing outside those."""
    namespace = Path("/proc/self/ns/pid")
    inode = namespace.stat().st_ino if namespace.exists() else ""
    return hashlib.sha256(f"{socket.gethostname()} {inode}".encode()).hexdigest()[:12]


def _exists(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    except PermissionError:  # It is another user's.
        return True
    return True


def _is_zombie(pid: int) -> bool:
    try:
        status = Path(f"/proc/{pid}/status").read_bytes()
    except OSError:
        return False
    return b"\nState:\tZ" in status
