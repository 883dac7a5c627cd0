"""The limits on a server's sessions. The command line reads the defaults, so this imports little."""

import time
from collections.abc import Callable
from dataclasses import dataclass

IDLE_SECONDS = 1800
MAX_SESSIONS = 20_000


@dataclass(frozen=True)
class SessionLimits:
    """How many sessions may be open, and for how long an idle one keeps its episode."""

    max_sessions: int
    idle_seconds: float
    clock: Callable[[], float] = time.monotonic
