"""The arguments that choose an agent."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from dataclasses import replace
from typing import Any

from pydantic_core import from_json

from mcpyard.agent.command import CommandAgent, CommandOptions
from mcpyard.agent.model_options import DEFAULT_TURNS, MODEL_APIS, ModelOptions
from mcpyard.agent.registry import NAMES, harness_agent, is_harness, named_agent
from mcpyard.agent.time_limit import time_limited
from mcpyard.cli.options import positive
from mcpyard.errors import InputError, Problem
from mcpyard.gateway.relay.providers import PROVIDERS
from mcpyard.interfaces import Agent


def add_agent(parser: ArgumentParser) -> None:
    agent = parser.add_mutually_exclusive_group()
    agent.add_argument("--agent", metavar="NAME", help=f"{', '.join(NAMES)} (default: oracle)")
    agent.add_argument(
        "--agent-cmd", metavar="CMD", help="a program that gets MCP_URL and TASK_PROMPT, and prints its reply"
    )
    parser.add_argument(
        "--model", metavar="NAME", help="the model for a harness, such as claude-code or codex"
    )
    parser.add_argument(
        "--relay", choices=list(PROVIDERS), help="let --agent-cmd ask this service's models, without its key"
    )
    parser.add_argument(
        "--max-tokens", type=positive, metavar="N", help="stop an episode whose model has used this many"
    )
    parser.add_argument(
        "--max-seconds", type=positive, metavar="N", help="a time limit in place of each task's own"
    )
    add = parser.add_argument_group("for --agent model:NAME").add_argument
    add("--model-api", choices=MODEL_APIS, help="the API to use (default: responses at OpenAI, else chat)")
    add("--system-prompt", metavar="TEXT", help="a system prompt in place of ours")
    add("--max-turns", type=positive, metavar="N", help=f"answers in an episode (default: {DEFAULT_TURNS})")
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
    return time_limited(_agent(options), options.max_seconds)


def _agent(options: Namespace) -> Agent:
    for_model = ModelOptions(
        max_turns=options.max_turns,
        request_fields=dict(options.model_option),
        api=options.model_api,
        system_prompt=options.system_prompt,
    )
    name = _agent_name(options)
    is_model = name.startswith("model:")
    if for_model != ModelOptions() and not is_model:
        what = "--max-turns, --model-option, --model-api and --system-prompt are for a model."
        raise InputError(Problem(what, "Add --agent model:NAME."))
    if options.relay and options.agent_cmd is None:
        raise InputError(Problem("--relay is for an agent command.", "Add --agent-cmd, or leave it out."))
    if options.max_tokens and not (is_model or options.relay or is_harness(name)):
        what = "--max-tokens needs a model whose tokens mcpyard can count."
        raise InputError(Problem(what, "Add --relay to --agent-cmd, or use --agent model:NAME."))

    granted = CommandOptions(
        mounts=options.mount,
        hosts=options.allow_host,
        variables=options.agent_env,
        image=options.agent_image,
        settings=options.agent_setting,
        relay=options.relay,
        max_tokens=options.max_tokens,
    )
    if options.agent_cmd is not None:
        return CommandAgent(options.agent_cmd, granted)
    if is_harness(name):
        return harness_agent(name, granted)
    return named_agent(name, replace(for_model, max_tokens=options.max_tokens))


def _agent_name(options: Namespace) -> str:
    """Return the text of --agent, with any --model after a colon."""
    name = str(options.agent or "oracle")
    if options.model is None:
        return name
    if ":" in name or not (name == "model" or is_harness(name)):
        what = f"--model is for a harness, and doesn't go with {options.agent or 'this agent'}."
        raise InputError(Problem(what, "Use it with --agent claude-code or --agent codex."))
    return f"{name}:{options.model}"


def has_unused_grants(options: Namespace) -> bool:
    """Return whether the options grant something to an agent that is neither a command nor a harness."""
    given = [options.mount, options.allow_host, options.agent_env, options.agent_setting, options.agent_image]
    return any(given) and options.agent_cmd is None and not is_harness(_agent_name(options))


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
