"""Let a family look at a state before it writes a task about it."""

from typing import Any

from mcpyard.env_server.episode import Episode
from mcpyard.task import Task


def starting_state(**keys: Any) -> Episode:
    """Return an episode to query, given a task's `environment`, `seed`, `generate` and `clock`."""
    return Episode(Task(prompt="Look at the state.", **keys))
