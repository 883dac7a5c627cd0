"""Remove the sandboxes that ended runs have left behind."""

from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import Literal

from mcpyard.errors import Notify, YardError
from mcpyard.runner.sandboxes.choice import ENGINES, SandboxChoice, choose, load_provider
from mcpyard.runner.sandboxes.owner import runner_state
from mcpyard.runner.sandboxes.provider import Found, Provider


@dataclass(frozen=True)
class Cleanup:
    """What became of one sandbox that was found."""

    sandbox: str
    provider: str
    outcome: Literal["removed", "left", "failed"]
    reason: str = ""


async def clean(choice: SandboxChoice, *, other_machines: bool, warn: Notify) -> AsyncIterator[Cleanup]:
    """Remove each sandbox whose runner has ended, and yield what became of every one that was found.

    Nobody can tell whether another machine's runner has ended. `other_machines` removes its stopped ones.
    """
    for provider in await _providers_to_ask(choice, warn):
        for found in await provider.found():
            reason = _reason_to_leave(found, other_machines)
            if reason is not None:
                yield Cleanup(found.id, provider.name, "left", reason)
                continue

            try:
                await provider.discard(found.id)
            except YardError as error:
                yield Cleanup(found.id, provider.name, "failed", str(error))
            else:
                yield Cleanup(found.id, provider.name, "removed")


def _reason_to_leave(found: Found, other_machines: bool) -> str | None:
    state = runner_state(found.owner)
    if state == "dead":
        return None
    if state == "live":
        return "its run is live."
    if not found.stopped:
        return "another machine made it."
    if not other_machines:
        return "another machine made it. Remove it with --other-machines."
    return None


async def _providers_to_ask(choice: SandboxChoice, warn: Notify) -> list[Provider]:
    """Return the named provider, or else this machine's and the config's. A cloud must be named."""
    config = choice.config()
    if choice.name is not None and choice.name != "auto":
        return [await choose(choice.name, trusted=True, notify=warn, config=config)]

    configured = config.sandbox.names()
    providers = []
    for name in sorted({"bwrap", *ENGINES, *configured}):
        provider = load_provider(name, config)
        reason = await provider.unavailable()
        if not reason:
            providers.append(provider)
        elif name in configured:
            warn(f"Skipped {name}: {reason}")
    return providers
