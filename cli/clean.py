from argparse import ArgumentParser, Namespace

from mcpyard.cli.display import Display
from mcpyard.cli.options import run_async
from mcpyard.cli.sandbox_options import add_sandbox, sandbox_choice
from mcpyard.errors import YardError
from mcpyard.runner.sandboxes.choice import ENGINES, choose, load_provider
from mcpyard.runner.sandboxes.owner import fate
from mcpyard.runner.sandboxes.provider import Provider


def configure(parser: ArgumentParser) -> None:
    add_sandbox(parser, default="those on this machine, and the config's")
    parser.add_argument(
        "--other-machines", action="store_true", help="also remove stopped sandboxes that other machines made"
    )


def main(options: Namespace) -> int:
    return run_async(_clean(options, Display()))


async def _clean(options: Namespace, display: Display) -> int:
    removed = failed = 0
    for provider in await _providers(options, display):
        for found in await provider.found():
            if (owner := fate(found.owner)) == "live":
                display.say(f"Left {found.id} ({provider.name}): its run is live.")
            elif owner == "elsewhere" and not (found.stopped and options.other_machines):
                hint = " Remove it with --other-machines." * found.stopped
                display.say(f"Left {found.id} ({provider.name}): another machine made it.{hint}")
            else:
                try:
                    await provider.discard(found.id)
                except YardError as error:
                    failed += 1
                    display.warn(f"Can't remove {found.id} ({provider.name}): {error}")
                else:
                    removed += 1
                    display.say(f"Removed {found.id} ({provider.name}).")
    display.say(f"Removed {removed} sandbox{'es' * (removed != 1)}.")
    return 3 if failed else 0


async def _providers(options: Namespace, display: Display) -> list[Provider]:
    """A cloud is asked only if the user names it."""
    settings = sandbox_choice(options).config()
    if options.sandbox not in (None, "auto"):
        return [await choose(options.sandbox, trusted=True, notify=display.warn, config=settings)]
    named = {settings.sandbox.default, settings.sandbox.agent_default or "auto"} - {"auto"}
    providers = []
    for name in sorted({"bwrap", *ENGINES, *named}):
        if not (reason := await (provider := load_provider(name, settings)).unavailable()):
            providers.append(provider)
        elif name in named:
            display.warn(f"Skipped {name}: {reason}")
    return providers
