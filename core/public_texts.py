"""Find the texts that masking must spare: what a task holds before its agent starts is no leak of a secret.

Only what exists before the agent's first call is looked at, so no agent can make a secret public.
"""

import json
from collections.abc import Iterable, Iterator
from functools import partial

from mcpyard.interfaces import EpisodeState, RunContext
from mcpyard.masking import SHORTEST_SECRET
from mcpyard.task import Task


async def public_texts(values: Iterable[str], run: RunContext, task: Task, state: EpisodeState) -> set[str]:
    """Return each text of a task, its tools and its seed that holds one of the values."""
    secrets = frozenset(value.strip() for value in values if len(value.strip()) >= SHORTEST_SECRET)
    if not secrets:
        return set()

    # A foreign server's command and variables may hold a real key.
    keys = task.model_dump(mode="json", exclude_unset=True, exclude={"name", "environment"})
    tools = (await run.deployment(task)).catalog.tools
    in_seed = await run.shared(("public texts", secrets, state.seed_hash), partial(_in_rows, secrets, state))
    return in_seed | _holding(secrets, [task.full_prompt, keys, tools])


async def _in_rows(secrets: frozenset[str], state: EpisodeState) -> set[str]:
    return _holding(secrets, await state.rows())


def _holding(secrets: frozenset[str], data: object) -> set[str]:
    """Return the texts that hold a secret, as they are and as JSON would escape them."""
    found = set()
    for text in _texts(data):
        if any(secret in text for secret in secrets):
            found |= {text, json.dumps(text)[1:-1], json.dumps(text, ensure_ascii=False)[1:-1]}
    return found


def _texts(data: object) -> Iterator[str]:
    """Yield each key, string and whole number in JSON data."""
    if isinstance(data, dict):
        data = [*data.keys(), *data.values()]
    if isinstance(data, list | tuple):
        for inner in data:
            yield from _texts(inner)
    elif isinstance(data, str | int):
        yield str(data)
