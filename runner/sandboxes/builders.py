"""Build our images ahead of a run."""

from collections.abc import AsyncIterator, Sequence
from typing import NamedTuple

from mcpyard.errors import InputError, Notify, PermanentError, Problem
from mcpyard.images.context import Recipe, requirements_beside
from mcpyard.runner.sandboxes.choice import SandboxChoice, choose, running_engine
from mcpyard.runner.sandboxes.provider import ImageProvider
from mcpyard.task import Task


class BuiltImage(NamedTuple):
    """An image that a provider now has."""

    tag: str
    provider: str


async def build_images(
    choice: SandboxChoice, tasks: Sequence[Task], notify: Notify
) -> AsyncIterator[BuiltImage]:
    """Build our two images and those of the tasks' environments, and yield each once it is current."""
    requirement_lists: list[tuple[str, ...]] = [()]
    for task in tasks:
        requirements = requirements_beside(task.environment_file)
        if requirements not in requirement_lists:
            requirement_lists.append(requirements)

    for provider in await _builders(choice, notify):
        recipes = [Recipe("environment", requirements, provider.base) for requirements in requirement_lists]
        recipes.append(Recipe("agent", base=provider.base))
        for recipe in recipes:
            await provider.built(recipe)
            yield BuiltImage(recipe.tag(), provider.name)


async def _builders(choice: SandboxChoice, notify: Notify) -> list[ImageProvider]:
    """Return the named provider, or else those of the config that use images, or else a running engine."""
    config = choice.config()
    if choice.name is not None and choice.name != "auto":
        provider = await choose(choice.name, trusted=True, notify=notify, config=config)
        if not isinstance(provider, ImageProvider):
            raise InputError(Problem(f"{choice.name} uses no images.", "Name docker, podman or vercel."))
        return [provider]

    builders = []
    if choice.name is None:
        for name in config.sandbox.names():
            provider = await choose(name, trusted=True, notify=notify, config=config)
            if isinstance(provider, ImageProvider):
                builders.append(provider)
    if builders:
        return builders

    engine = await running_engine(config, notify)
    if not isinstance(engine, ImageProvider):
        raise PermanentError("Images need Docker or podman, and neither is running. Start one.")
    return [engine]
