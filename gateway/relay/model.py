"""A model that the user has named, for the model agent, a simulated user or a judge."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

from mcpyard.clock import AgentClock
from mcpyard.errors import InputError, Problem, YardError
from mcpyard.gateway.relay.providers import PROVIDERS, ServiceAddress
from mcpyard.gateway.relay.request import WIRE_FORMATS, ModelRequest
from mcpyard.gateway.relay.service import ModelService, model_service, service_client
from mcpyard.gateway.relay.session import ModelSession, OutOfTime
from mcpyard.gateway.relay.wire_format import Json
from mcpyard.interfaces import RunContext
from mcpyard.model_log import Message

QUESTION_SECONDS = 600.0

CHAT_ONLY_FIELDS = frozenset(
    {"audio", "frequency_penalty", "function_call", "functions", "logit_bias", "logprobs", "modalities"}
    | {"max_completion_tokens", "max_tokens", "n", "prediction", "presence_penalty", "reasoning_effort"}
    | {"response_format", "seed", "stop", "verbosity", "web_search_options"}
)
"""The fields of a Chat Completions request that the Responses API doesn't have."""
_PROMPT_FIELDS = {"chat": "messages", "responses": "input", "anthropic": "system"}


@dataclass(frozen=True)
class ServiceModel:
    """A `Model` at a service, with the API and the fields that each request to it uses."""

    name: str
    address: ServiceAddress
    api: str
    fields: Json

    @classmethod
    def named(cls, name: str, option: str, api: str | None = None, fields: Json | None = None) -> Self:
        """Return a model at the service that the variables name. `option` is what needs it, for an error."""
        fields = fields or {}
        address = ServiceAddress.from_environment(WIRE_FORMATS[api or "chat"].provider, option)
        api = api or _default_api(address, fields)
        if _PROMPT_FIELDS[api] in fields:
            raise InputError(Problem(f"The field {_PROMPT_FIELDS[api]} is set by mcpyard.", "Leave it out."))
        return cls(name, address, api, fields)

    def identity(self) -> dict[str, Any]:
        """Return the settings, other than its name, that must stay the same for a run to be resumed."""
        identity = self.address.identity() | {"--model-option": self.fields}
        if self.api != "chat":
            identity["--model-api"] = self.api
        return identity

    def request(self, history: list[Json], tools: list[Json]) -> ModelRequest:
        """Return the request for a history and tools, which are in Chat Completions form."""
        fields = self.fields | {"model": self.name}
        return ModelRequest.written(WIRE_FORMATS[self.api], history, tools, fields)

    async def ask(self, run: RunContext | None, messages: list[Json], tools: Sequence[Json] = ()) -> Message:
        """Return the answer to chat messages. With no run, the question gets a client of its own."""
        if run is not None:
            return await self._ask(await model_service(run, self.address), messages, list(tools))
        async with service_client() as client:
            return await self._ask(
                ModelService(client, self.address, self.address.key()), messages, list(tools)
            )

    async def _ask(self, service: ModelService, messages: list[Json], tools: list[Json]) -> Message:
        session = ModelSession(service, AgentClock(), QUESTION_SECONDS, repeats=[])
        try:
            response = await session.complete(self.request(messages, tools))
        except OutOfTime:
            raise YardError(
                f"The model {self.name} gave no answer in {QUESTION_SECONDS:g} seconds."
            ) from None
        return response.answer.message


def _default_api(address: ServiceAddress, fields: Json) -> str:
    """OpenAI's newest models reason with tools only on Responses. Other services may not have that API."""
    is_openai = address.url.rstrip("/") == PROVIDERS["openai"].default_url
    if is_openai and not CHAT_ONLY_FIELDS.intersection(fields):
        return "responses"
    return "chat"
