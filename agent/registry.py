"""Turn the text of `--agent` into an agent."""

from pathlib import Path
from pkgutil import resolve_name

from mcpyard.agent.command import CommandOptions
from mcpyard.agent.model_options import ModelOptions
from mcpyard.agent.nop import Nop
from mcpyard.agent.scripted import ScriptedAgent
from mcpyard.errors import InputError, Problem, suggest
from mcpyard.gateway.relay.providers import checked_url
from mcpyard.interfaces import Agent

HARNESS_ENTRY_POINTS = "mcpyard.harnesses"
HARNESSES = {
    "claude-code": "mcpyard.agent.harnesses.claude_code:ClaudeCode",
    "codex": "mcpyard.agent.harnesses.codex:Codex",
}
NAMES = ["oracle", "nop", *HARNESSES, "script:FILE", "model:NAME", "a2a:URL"]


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
        case _ if is_harness(name):
            return harness_agent(name, CommandOptions())
    known = list(dict.fromkeys([*NAMES, *_all_harnesses()]))
    raise InputError(Problem(f"There is no agent {name!r}.", suggest(name, known)))


def is_harness(name: str) -> bool:
    """Return whether an agent's name is `HARNESS` or `HARNESS:MODEL`."""
    kind = name.partition(":")[0]
    if kind in ("oracle", "nop", "script", "model", "a2a"):
        return False
    return kind in _all_harnesses()


def harness_agent(name: str, options: CommandOptions) -> Agent:
    """Return the agent that `HARNESS:MODEL` stands for."""
    from mcpyard.agent.harnesses.agent import HarnessAgent  # Its MCP client is slow to import.

    kind, _, model = name.partition(":")
    if not model:
        raise InputError(Problem(f"--agent {kind} needs a model.", "Add --model NAME."))
    try:
        harness = resolve_name(_all_harnesses()[kind])()
    except Exception as error:  # A plug-in may raise anything.
        problem = Problem(
            f"The harness {kind} can't be loaded: {error!r:.300}.", "Mend or remove its package."
        )
        raise InputError(problem) from error
    return HarnessAgent(kind, harness, model, options)


def _all_harnesses() -> dict[str, str]:
    """Return the import path of each harness, by name. A plug-in can't take one of our names."""
    from importlib.metadata import entry_points  # It is slow to import, and most runs never need it.

    plug_ins = {each.name: each.value for each in entry_points(group=HARNESS_ENTRY_POINTS)}
    return plug_ins | HARNESSES
