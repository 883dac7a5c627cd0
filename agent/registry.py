"""Turn the text of `--agent` into an agent."""

from pathlib import Path

from mcpyard.agent.model_options import ModelOptions
from mcpyard.agent.nop import Nop
from mcpyard.agent.scripted import ScriptedAgent
from mcpyard.errors import InputError, Problem, suggest
from mcpyard.gateway.relay.providers import checked_url
from mcpyard.interfaces import Agent

NAMES = ["oracle", "nop", "script:FILE", "model:NAME", "a2a:URL"]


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
            from mcpyard.agent.model import ModelAgent  # Its HTTP client is slow to import.

            return ModelAgent(model, options or ModelOptions())
        case ["a2a", url] if url:
            from mcpyard.agent.a2a import A2aAgent  # Its HTTP client is slow to import.

            return A2aAgent(checked_url(url, "--agent a2a:URL"))
    raise InputError(Problem(f"There is no agent {name!r}.", suggest(name, NAMES)))
