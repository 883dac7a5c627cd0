"""Turn `--sandbox NAME` into a provider, ours or a plug-in's."""

from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Self

from mcpyard.documents import Document
from mcpyard.errors import InputError, Mistake, Notify, PermanentError, Problem, suggest
from mcpyard.runner.sandboxes.config import Config, config_file, load_config
from mcpyard.runner.sandboxes.process import Processes
from mcpyard.runner.sandboxes.provider import Provider

ENTRY_POINTS = "mcpyard.sandboxes"
ENGINES = ("docker", "podman")
PROVIDERS = {
    "bwrap": "mcpyard.runner.sandboxes.bwrap:Bubblewrap",
    "docker": "mcpyard.runner.sandboxes.containers:Docker",
    "podman": "mcpyard.runner.sandboxes.containers:Podman",
    "vercel": "mcpyard.runner.sandboxes.vercel.provider:Vercel",
    "process": "mcpyard.runner.sandboxes.process:Processes",
}


@dataclass(frozen=True)
class Providers:
    """The providers of one run's sandboxes."""

    environment: Provider
    agent: Provider

    @classmethod
    def plain_processes(cls) -> Self:
        provider = Processes()
        return cls(provider, provider)


@dataclass(frozen=True)
class SandboxChoice:
    """What the user asked for, which stands over the config file."""

    name: str | None = None
    """The provider for both the environment and the agent."""
    scope: str | None = None
    project: str | None = None
    agent_needs_images: bool = False

    def config(self) -> Config:
        """Return the config file's settings, with this choice over them."""
        loaded = checked_config()
        given = {"scope": self.scope or loaded.vercel.scope, "project": self.project or loaded.vercel.project}
        return loaded.model_copy(update={"vercel": loaded.vercel.model_copy(update=given)})

    async def providers(self, *, trusted: bool, notify: Notify) -> Providers:
        """Choose the providers. An agent that isn't `trusted` goes without isolation only if told to."""
        settings = self.config()
        name = self.name or settings.sandbox.default
        agent_name = self.name or settings.sandbox.agent_default or name
        agent_provider = await choose(agent_name, trusted=trusted, notify=notify, config=settings)
        provider = agent_provider
        if name != agent_name:
            provider = await choose(name, trusted=True, notify=notify, config=settings)
        if self.agent_needs_images and not agent_provider.runs_images:
            if agent_name != "auto":
                raise InputError(Problem(f"{agent_name} can't run --agent-image.", "Use docker or podman."))
            agent_provider = await for_image(agent_provider)
        if not (trusted or agent_provider.isolates or self.name):
            # A config may have come with someone else's folder.
            fix = f"To run your agent so, where it can read the task, pass --sandbox {agent_name}."
            raise InputError(
                Problem(f"chooses {agent_name}, which isolates nothing.", fix, str(config_file()))
            )
        for chosen in {name, agent_name} - {"auto", self.name}:
            if not (provider if chosen == name else agent_provider).isolates:
                notify(f"{config_file()} chooses {chosen}, which isolates nothing.")
        return Providers(provider, agent_provider)


def all_providers() -> dict[str, str]:
    """A plug-in can't take one of our names."""
    from importlib.metadata import entry_points  # Slow, and most runs never need it.

    plugged = {point.name: point.value for point in entry_points(group=ENTRY_POINTS)}
    return PROVIDERS | {name: target for name, target in plugged.items() if name not in PROVIDERS}


def checked_config() -> Config:
    """The config, refused with its line if it names a sandbox that doesn't exist."""
    config = load_config()
    for key, name in config.sandbox:
        if name not in (None, "auto", *PROVIDERS) and name not in all_providers() and (file := config_file()):
            fix = suggest(name, ["auto", *all_providers()])
            raise Document.read(file).error(
                [Mistake(("sandbox", key), f"there is no sandbox {name!r}.", fix)]
            )
    return config


def load_provider(name: str, config: Config, notify: Notify = lambda _: None) -> Provider:
    if not (target := PROVIDERS.get(name) or all_providers().get(name)):
        raise InputError(Problem(f"There is no sandbox {name!r}.", suggest(name, ["auto", *all_providers()])))
    try:
        kind = resolve_name(target)
    except PermanentError:
        raise
    except Exception as error:
        raise PermanentError(f"The sandbox {name} can't be loaded from {target}: {error!r}") from error
    provider: Provider = kind(config, notify)
    return provider


async def choose(name: str, *, trusted: bool, notify: Notify, config: Config | None = None) -> Provider:
    """`auto` gives up isolation only for `trusted` agents, which are our own, and says so."""
    config = config or load_config()
    if name != "auto":
        if reason := await (provider := load_provider(name, config, notify)).unavailable():
            raise PermanentError(f"The {name} sandbox can't be used: {reason}")
        return provider
    if not (reason := await (provider := load_provider("bwrap", config, notify)).unavailable()):
        return provider
    if engine := await running_engine(config, notify):
        return engine
    reason += " Neither Docker nor podman is running."
    if not trusted:
        fix = "To run it with no isolation, where it can read the task, pass --sandbox process."
        raise InputError(Problem(f"There is no sandbox for your agent: {reason}", fix))
    notify(f"Running as plain processes, with no isolation: {reason}")
    return load_provider("process", config, notify)


async def running_engine(config: Config, notify: Notify) -> Provider | None:
    for name in ENGINES:
        if not await (engine := load_provider(name, config, notify)).unavailable():
            return engine
    return None


async def for_image(provider: Provider) -> Provider:
    """This provider if it can start from a named image, or else a running engine."""
    if found := provider if provider.runs_images else await running_engine(provider.config, provider.notify):
        return found
    raise InputError(Problem("An image needs Docker or podman, and neither is running.", "Start one."))
