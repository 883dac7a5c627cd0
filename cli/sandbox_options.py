"""The arguments that choose sandboxes, and what they grant."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from mcpyard.runner.sandboxes.choice import PROVIDERS, SandboxChoice

NO_SANDBOX = "none, for a native environment"
"""The default of the commands that run an environment in their own process."""


def add_sandbox(parser: ArgumentParser, default: str = "the config's, or auto") -> None:
    """Add the arguments that choose a provider. `default` describes what is used without them."""
    parser.add_argument("--sandbox", metavar="NAME", help=f"{', '.join(PROVIDERS)} (default: {default})")
    parser.add_argument("--scope", metavar="TEAM", help="for vercel: the team")
    parser.add_argument("--project", metavar="PROJECT", help="for vercel: the project")


def add_grants(parser: ArgumentParser) -> None:
    """Add the arguments that give the agent's sandbox files, hosts, variables and an image."""
    group = parser.add_argument_group("what the agent's sandbox gets")
    group.add_argument(
        "--mount", type=Path, action="append", default=[], metavar="PATH", help="a file or folder to read"
    )
    group.add_argument(
        "--allow-host",
        action="append",
        default=[],
        metavar="HOST[:PORT]",
        help="a host to connect to (default ports: 443 and 80)",
    )
    group.add_argument(
        "--agent-env",
        action="append",
        default=[],
        metavar="NAME[=VALUE]",
        help="a secret variable, whose value is masked in all records",
    )
    group.add_argument(
        "--agent-setting",
        action="append",
        default=[],
        metavar="NAME[=VALUE]",
        help="a plain variable, whose value is recorded",
    )
    group.add_argument(
        "--agent-image", metavar="IMAGE", help="your own image for the agent, with python3 in it"
    )


def sandbox_choice(options: Namespace) -> SandboxChoice:
    """Return what the options of `add_sandbox`, and `--agent-image`, ask for."""
    needs_images = bool(getattr(options, "agent_image", None))
    return SandboxChoice(options.sandbox, options.scope, options.project, needs_images)
