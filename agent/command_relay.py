"""Give an agent command the model relay, in place of a key and a network."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

from mcpyard.errors import InputError, Problem
from mcpyard.gateway.relay.providers import ServiceAddress
from mcpyard.grants import Grants
from mcpyard.interfaces import OpenEpisode, RunContext

if TYPE_CHECKING:
    from mcpyard.gateway.relay.relay import ModelRelay


@dataclass(frozen=True)
class RelaySettings:
    """The service that a command's relay leads to, and the cap on an episode's tokens."""

    address: ServiceAddress
    max_tokens: int | None

    @classmethod
    def for_command(cls, provider_name: str, max_tokens: int | None, grants: Grants) -> Self:
        """Return the settings for a provider. Raise `InputError` if the grants set its variables too."""
        address = ServiceAddress.from_environment(provider_name, "The model relay")
        for name in (address.provider.url_variable, address.provider.key_variable):
            if name in grants.env or name in grants.settings:
                fix = "Don't pass it to the agent. Export it, and the relay will use it."
                raise InputError(Problem(f"--relay sets {name} in the sandbox.", fix))
        return cls(address, max_tokens)

    def identity(self) -> dict[str, Any]:
        return self.address.identity() | {"--max-tokens": self.max_tokens}

    async def prepare(self, run: RunContext) -> None:
        """Check the key, and mask it from the start of the run."""
        from mcpyard.gateway.relay.service import model_service  # Its HTTP client is slow to import.

        await model_service(run, self.address)

    async def open(self, episode: OpenEpisode) -> "ModelRelay":
        from mcpyard.gateway.relay.relay import open_relay

        return await open_relay(episode, self.address, self.max_tokens)
