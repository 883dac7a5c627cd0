"""The arguments that choose an agent."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from typing import Any

from pydantic_core import from_json

from mcpyard.agent.command import CommandAgent, CommandOptions
from mcpyard.agent.registry import DEFAULT_TURNS, NAMES, ModelOptions, named_agent
from mcpyard.cli.options import positive
from mcpyard.errors import InputError, Problem
from mcpyard.interfaces import Agent


def add_agent(parser: ArgumentParser) -> None:
    agent = parser.add_mutually_exclusive_group()
    agent.add_argument("--agent", metavar="NAME", help=f"{', '.join(NAMES)} (default: oracle)")
    agent.add_argument(
        "--agent-cmd", metavar="CMD", help="a program that gets MCP_URL and TASK_PROMPT, and prints its reply"
    )
    add = parser.add_argument_group("for --agent model:NAME").add_argument
    add("--max-turns", type=positive, metavar="N", help=f"answers in an episode (default: {DEFAULT_TURNS})")
    add("--max-seconds", type=positive, metavar="N", help="a time limit in place of each task's own")
    add(
        "--model-option",
        type=_model_option,
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="a field for each request to a model, such as temperature=0",
    )


def choose_agent(options: Namespace) -> Agent:
    """Return the agent that the options name."""
    for_model = ModelOptions(options.max_turns, options.max_seconds, dict(options.model_option))
    is_model = (options.agent or "").startswith("model:")
    if for_model != ModelOptions() and not is_model:
        what = "--max-turns, --max-seconds and --model-option are for a model."
        raise InputError(Problem(what, "Add --agent model:NAME."))
    if options.agent_cmd is None:
        return named_agent(options.agent or "oracle", for_model)
    granted = CommandOptions(
        options.mount, options.allow_host, options.agent_env, options.agent_image, options.agent_setting
    )
    return CommandAgent(options.agent_cmd, granted)


def has_unused_grants(options: Namespace) -> bool:
    """Return whether the options grant something to an agent that is not a command."""
    given = [options.mount, options.allow_host, options.agent_env, options.agent_setting, options.agent_image]
    return any(given) and options.agent_cmd is None


def _model_option(text: str) -> tuple[str, Any]:
    """Parse KEY=VALUE, where the value is JSON or else text."""
    key, given, value = text.partition("=")
    if not key or not given:
        raise ArgumentTypeError(f"{text!r} is not KEY=VALUE")
    if key in ("model", "messages", "tools", "stream"):
        raise ArgumentTypeError(f"{key} is set by mcpyard")
    try:
        return key, from_json(value, allow_inf_nan=False)
    except ValueError:
        return key, value
