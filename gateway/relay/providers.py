"""Where a model's service is, as its provider's usual variables say."""

import os
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self
from urllib.parse import urlsplit

from mcpyard.errors import InputError, Problem
from mcpyard.relaying import BASE_PATH

PLACEHOLDER_KEY = "mcpyard-relay-placeholder"


@dataclass(frozen=True)
class ModelProvider:
    """The conventions of one company's client libraries, which other services follow too."""

    title: str
    url_variable: str
    key_variable: str
    default_url: str
    version_path: str
    """What a client puts between the base URL and an endpoint. OpenAI's base URL already ends in it."""


PROVIDERS = {
    "openai": ModelProvider("OpenAI", "OPENAI_BASE_URL", "OPENAI_API_KEY", "https://api.openai.com/v1", ""),
    "anthropic": ModelProvider(
        "Anthropic", "ANTHROPIC_BASE_URL", "ANTHROPIC_API_KEY", "https://api.anthropic.com", BASE_PATH
    ),
}


@dataclass(frozen=True)
class ServiceAddress:
    """A service's base URL. It holds no key, so that it can be saved, and sent to a Ray node."""

    provider_name: str
    url: str

    @classmethod
    def from_environment(cls, provider_name: str, option: str) -> Self:
        """Return the service that this process's variables name. `option` is what needs it, for an error."""
        provider = PROVIDERS[provider_name]
        url = os.environ.get(provider.url_variable)
        if not url and not os.environ.get(provider.key_variable):
            fix = (
                f"Set {provider.key_variable} for {provider.title}, "
                f"or {provider.url_variable} for another service."
            )
            raise InputError(Problem(f"{option} has no service to ask.", fix))
        return cls(provider_name, checked_url(url or provider.default_url, provider.url_variable))

    @property
    def provider(self) -> ModelProvider:
        return PROVIDERS[self.provider_name]

    def identity(self) -> dict[str, Any]:
        """Return what must stay the same for a run to be resumed."""
        return {self.provider.url_variable: self.url}

    def endpoint(self, path: str) -> str:
        """Return the URL of an endpoint, such as `/responses`."""
        return self.url.rstrip("/") + self.provider.version_path + path

    def key(self) -> str:
        """Return this machine's key for the service, which is empty if none is set."""
        key = os.environ.get(self.provider.key_variable, "").strip()
        if not (key.isascii() and key.isprintable()):
            what = f"{self.provider.key_variable} holds a character that no key has."
            raise InputError(Problem(what, "Copy it again."))
        return key

    def variables(self, mcp_url: str) -> dict[str, str]:
        """Return the variables that lead the provider's clients to the relay beside an episode's MCP URL."""
        relay_url = mcp_url.removesuffix("/mcp") + BASE_PATH
        return {
            self.provider.url_variable: relay_url.removesuffix(self.provider.version_path),
            self.provider.key_variable: PLACEHOLDER_KEY,
        }


def checked_url(url: str, source: str) -> str:
    """Return the URL if it can go into the record. It may hold a secret, so the error doesn't quote it."""
    with suppress(ValueError):
        parts = urlsplit(url)
        is_http = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        may_hold_secret = parts.query or "@" in parts.netloc
        if is_http and url.isprintable() and not may_hold_secret:
            return url
    fix = "Write it as http://HOST:PORT/PATH, with no user, password or query."
    raise InputError(Problem(f"{source} is not a URL that can be used.", fix))
