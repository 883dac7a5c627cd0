from argparse import ArgumentParser, Namespace

from mcpyard.cli.display import Display
from mcpyard.cli.options import run_async
from mcpyard.cli.sandbox_options import add_sandbox, sandbox_choice
from mcpyard.errors import InputError, PermanentError, Problem
from mcpyard.images.context import Recipe, requirements_beside
from mcpyard.runner.sandboxes.choice import choose, running_engine
from mcpyard.runner.sandboxes.config import Config
from mcpyard.runner.sandboxes.provider import ImageProvider
from mcpyard.task_files import load_tasks


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("action", choices=["build"], help="build each image that is not current")
    parser.add_argument("tasks", nargs="*", metavar="TASK", help="also build for these tasks' environments")
    add_sandbox(parser, default="the config's, or a running engine")


def main(options: Namespace) -> int:
    return run_async(_build(options, Display()))


async def _build(options: Namespace, display: Display) -> int:
    settings, tasks = sandbox_choice(options).config(), load_tasks(options.tasks) if options.tasks else []
    needs = [(), *(requirements_beside(task.own_environment or "") for task in tasks)]
    for provider in await _builders(options.sandbox, settings, display):
        recipes = [Recipe("environment", each, provider.base) for each in dict.fromkeys(needs)]
        for recipe in [*recipes, Recipe("agent", base=provider.base)]:
            await provider.built(recipe)
            display.say(f"{recipe.tag()} is current in {provider.name}.")
    return 0


async def _builders(name: str | None, settings: Config, display: Display) -> list[ImageProvider]:
    names = {name} if name else {settings.sandbox.default, settings.sandbox.agent_default}
    chosen = [
        await choose(each, trusted=True, notify=display.say, config=settings)
        for each in sorted(filter(None, names - {"auto"}))
    ]
    if builders := [provider for provider in chosen if isinstance(provider, ImageProvider)]:
        return builders
    if name and chosen:
        raise InputError(Problem(f"{name} uses no images.", "Name docker, podman or vercel."))
    if not isinstance(engine := await running_engine(settings, display.say), ImageProvider):
        raise PermanentError("Images need Docker or podman, and neither is running. Start one.")
    return [engine]
