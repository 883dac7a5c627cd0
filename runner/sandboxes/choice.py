"""Turn `--sandbox NAME` into a provider, ours or a plug-in's."""

from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Self

from mcpyard.documents import Document
from mcpyard.errors import InputError, Mistake, Notify, PermanentError, Problem, YardError, suggest
from mcpyard.runner.sandboxes.config import Config, config_file, load_config
from mcpyard.runner.sandboxes.process import Processes
from mcpyard.runner.sandboxes.provider import Provider, ignore_message

ENTRY_POINTS = "mcpyard.sandboxes"
ENGINES = ("docker", "podman")
PROVIDERS = {
    "bwrap": "mcpyard.runner.sandboxes.bwrap:Bubblewrap",
    "docker": "mcpyard.runner.sandboxes.containers:Docker",
    "podman": "mcpyard.runner.sandboxes.containers:Podman",
    "vercel": "mcpyard.runner.sandboxes.vercel.provider:Vercel",
    "command": "mcpyard.runner.sandboxes.command:RemoteCommand",
    "process": "mcpyard.runner.sandboxes.process:Processes",
}


@dataclass(frozen=True)
class Providers:
    """The providers of one run's sandboxes."""

    environment: Provider
    agent: Provider

    @classmethod
    def plain_processes(cls) -> Self:
        """Return providers that isolate nothing."""
        provider = Processes()
        return cls(provider, provider)

    async def warn_of_missing_limits(self, warn: Notify) -> None:
        """Say which limits won't hold. Nobody expects any of a provider that isolates nothing."""
        for provider in dict.fromkeys([self.environment, self.agent]):
            if not provider.isolates:
                continue
            warning = await provider.missing_limits()
            if warning:
                warn(warning)


@dataclass(frozen=True)
class SandboxChoice:
    """What the user asked for, which stands over the config file."""

    name: str | None = None
    """The provider for both the environment and the agent."""
    scope: str | None = None
    project: str | None = None
    agent_needs_images: bool = False
    provider: Provider | None = None
    """A provider that the caller has made, which then serves both."""

    @classmethod
    def of(cls, sandbox: str | Provider | None) -> Self:
        """Return the choice of a provider, by its name or as an object."""
        if isinstance(sandbox, Provider):
            return cls(sandbox.name, provider=sandbox)
        return cls(sandbox)

    def config(self) -> Config:
        """Return the config file's settings, with this choice over them."""
        config = checked_config()
        project = {
            "scope": self.scope or config.vercel.scope,
            "project": self.project or config.vercel.project,
        }
        return config.model_copy(update={"vercel": config.vercel.model_copy(update=project)})

    async def providers(self, *, trusted: bool, notify: Notify) -> Providers:
        """Choose the providers. An agent that isn't `trusted` goes without isolation only if told to."""
        if self.provider is not None:
            return Providers(self.provider, self.provider)

        config = self.config()
        environment_name = self.name or config.sandbox.default
        agent_name = self.name or config.sandbox.agent_default or environment_name

        agent = await choose(agent_name, trusted=trusted, notify=notify, config=config)
        environment = agent
        if environment_name != agent_name:
            environment = await choose(environment_name, trusted=True, notify=notify, config=config)

        if self.agent_needs_images and not agent.runs_images:
            if agent_name != "auto":
                raise InputError(Problem(f"{agent_name} can't run --agent-image.", "Use docker or podman."))
            agent = await for_image(agent)

        # A config may have come with someone else's folder, so it never gives up isolation silently.
        if self.name is None:
            if not trusted and not agent.isolates:
                what = f"chooses {agent_name}, which isolates nothing."
                fix = f"To run your agent so, where it can read the task, pass --sandbox {agent_name}."
                raise InputError(Problem(what, fix, str(config_file())))
            for name, provider in {agent_name: agent, environment_name: environment}.items():
                if name != "auto" and not provider.isolates:
                    notify(f"{config_file()} chooses {name}, which isolates nothing.")
        return Providers(environment, agent)


def all_providers() -> dict[str, str]:
    """Return the import path of each provider, by name. A plug-in can't take one of our names."""
    from importlib.metadata import entry_points  # It is slow to import, and most runs never need it.

    providers = dict(PROVIDERS)
    for entry_point in entry_points(group=ENTRY_POINTS):
        providers.setdefault(entry_point.name, entry_point.value)
    return providers


def checked_config() -> Config:
    """Return the config, or raise `InputError` with the line that names an unknown sandbox."""
    config = load_config()
    file = config_file()
    if file is None:
        return config

    for key, name in config.sandbox:
        if name not in (None, "auto") and _import_path(name) is None:
            mistake = Mistake(("sandbox", key), f"there is no sandbox {name!r}.", _suggest_provider(name))
            raise Document.read(file).error([mistake])
    return config


def load_provider(name: str, config: Config, notify: Notify = ignore_message) -> Provider:
    """Return the provider of this name, whether or not it can be used here."""
    import_path = _import_path(name)
    if import_path is None:
        raise InputError(Problem(f"There is no sandbox {name!r}.", _suggest_provider(name)))

    try:
        provider_class = resolve_name(import_path)
    except PermanentError:
        raise
    except Exception as error:
        raise PermanentError(f"The sandbox {name} can't be loaded from {import_path}: {error!r}") from error
    provider: Provider = provider_class(config, notify)
    return provider


async def choose(name: str, *, trusted: bool, notify: Notify, config: Config | None = None) -> Provider:
    """Return a provider that works here: the named one, or the best one for "auto"."""
    config = config or load_config()
    if name == "auto":
        return await _choose_automatically(config, notify, trusted=trusted)

    provider = load_provider(name, config, notify)
    if reason := await provider.unavailable():
        raise PermanentError(f"The {name} sandbox can't be used: {reason}")
    return provider


async def why_unavailable(name: str, config: Config) -> str | None:
    """Return why a provider can't be loaded or used here, or None if it works."""
    try:
        return await load_provider(name, config).unavailable()
    except YardError as error:
        return str(error)


async def running_engine(config: Config, notify: Notify) -> Provider | None:
    """Return the first container engine that answers."""
    for name in ENGINES:
        engine = load_provider(name, config, notify)
        if not await engine.unavailable():
            return engine
    return None


async def for_image(provider: Provider) -> Provider:
    """Return this provider if it can start from a named image, or else a running engine."""
    if provider.runs_images:
        return provider

    engine = await running_engine(provider.config, provider.notify)
    if engine is None:
        raise InputError(Problem("An image needs Docker or podman, and neither is running.", "Start one."))
    return engine


async def _choose_automatically(config: Config, notify: Notify, *, trusted: bool) -> Provider:
    """Return bubblewrap or an engine. Only `trusted` agents, which are ours, may get plain processes."""
    bubblewrap = load_provider("bwrap", config, notify)
    reason = await bubblewrap.unavailable()
    if not reason:
        return bubblewrap

    if engine := await running_engine(config, notify):
        return engine

    reason = f"Neither Docker nor podman is running, and {reason}"
    if not trusted:
        fix = "To run it with no isolation, where it can read the task, pass --sandbox process."
        raise InputError(Problem(f"There is no sandbox for your agent: {reason}", fix))
    notify(f"Running as plain processes, with no isolation: {reason}")
    return load_provider("process", config, notify)


def _import_path(name: str) -> str | None:
    """Return where a provider's class is. Ours are found without the slow search for plug-ins."""
    return PROVIDERS.get(name) or all_providers().get(name)


def _suggest_provider(name: str) -> str:
    return suggest(name, ["auto", *all_providers()])
