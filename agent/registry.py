"""Turn the text of `--agent` into an agent."""

import os
from contextlib import suppress
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from mcpyard.agent.nop import Nop
from mcpyard.agent.scripted import ScriptedAgent
from mcpyard.errors import InputError, Problem, suggest
from mcpyard.interfaces import Agent

NAMES = ["oracle", "nop", "script:FILE", "model:NAME", "a2a:URL"]
DEFAULT_TURNS = 50


@dataclass(frozen=True)
class ModelOptions:
    """The options that only a model takes."""

    max_turns: int | None = None
    max_seconds: int | None = None
    request_fields: dict[str, Any] = field(default_factory=dict)


def named_agent(name: str, options: ModelOptions | None = None) -> Agent:
    """Return the agent that one of `NAMES` stands for."""
    match name.split(":", 1):
        case ["oracle"]:
            return ScriptedAgent()
        case ["nop"]:
            return Nop()
        case ["script", file] if file:
            return ScriptedAgent(Path(file))
        case ["model", model] if model:
            return _model_agent(model, options or ModelOptions())
        case ["a2a", url] if url:
            from mcpyard.agent.a2a import A2aAgent  # Its HTTP client is slow to import.

            return A2aAgent(_checked_url(url, "--agent a2a:URL"))
    raise InputError(Problem(f"There is no agent {name!r}.", suggest(name, NAMES)))


def _model_agent(model: str, options: ModelOptions) -> Agent:
    if not find_spec("openai"):
        raise InputError(Problem("--agent model: needs the `model` extra.", "Run: pip install '.[model]'"))
    url = os.environ.get("OPENAI_BASE_URL")
    if not url and not os.environ.get("OPENAI_API_KEY"):
        fix = "Set OPENAI_API_KEY for OpenAI, or OPENAI_BASE_URL for another service."
        raise InputError(Problem("--agent model: has no service to ask.", fix))

    from mcpyard.agent.model import ModelAgent  # It needs the extra.

    return ModelAgent(
        model=model,
        url=_checked_url(url or "https://api.openai.com/v1", "OPENAI_BASE_URL"),
        max_turns=options.max_turns or DEFAULT_TURNS,
        max_seconds=options.max_seconds,
        request_fields=options.request_fields,
    )


def _checked_url(url: str, source: str) -> str:
    """Return the URL if it can go into the record. It may hold a secret, so the error doesn't quote it."""
    with suppress(ValueError):
        parts = urlsplit(url)
        is_http = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        may_hold_secret = parts.query or "@" in parts.netloc
        if is_http and url.isprintable() and not may_hold_secret:
            return url
    fix = "Write it as http://HOST:PORT/PATH, with no user, password or query."
    raise InputError(Problem(f"{source} is not a URL that can be used.", fix))
