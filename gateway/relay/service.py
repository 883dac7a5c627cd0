"""The client for a model's service. It holds the key, and sends each request once."""

import itertools
import os
from contextlib import suppress
from dataclasses import replace
from functools import partial

import httpx2

from mcpyard import __version__
from mcpyard.clock import awake_timeout
from mcpyard.gateway.relay.providers import PLACEHOLDER_KEY, ServiceAddress
from mcpyard.gateway.relay.request import ModelRequest
from mcpyard.gateway.relay.response import ModelRefusal, ModelResponse, read_response
from mcpyard.gateway.relay.turns import ServiceTurns
from mcpyard.interfaces import RunContext
from mcpyard.masking import SHORTEST_SECRET, Mask
from mcpyard.relaying import WholeResponse

CONNECT_SECONDS = 10.0
PROBE_SECONDS = 20.0
PROBE_TOKENS = 16
"""The Responses API takes no lower limit."""
MAX_RESPONSE_BYTES = 2**26

_OPENAI_ACCOUNT_HEADERS = {"OPENAI_ORG_ID": "openai-organization", "OPENAI_PROJECT_ID": "openai-project"}


class ModelService:
    """One service, which all the episodes of a run share."""

    def __init__(self, client: httpx2.AsyncClient, address: ServiceAddress, key: str) -> None:
        self.url = address.url
        self.turns = ServiceTurns()
        self._client = client
        self._address = address
        self._key = key
        self._positions = itertools.count()

    async def send(self, request: ModelRequest) -> ModelResponse:
        """Send a request, and return the model's whole answer, or raise a `ModelRefusal` without the key."""
        try:
            return await self._send(request)
        except ModelRefusal as refusal:
            # Some services quote the request's headers, and a refusal may reach an agent or a record.
            refusal.words = Mask({self._address.provider.key_variable: self._key})(refusal.words)
            if refusal.http is not None:
                refusal.http = self._without_key(refusal.http)
            raise

    async def _send(self, request: ModelRequest) -> ModelResponse:
        url = self._address.endpoint(request.wire_format.path)
        if request.query:
            url += f"?{request.query}"
        headers = self._headers(request)
        try:
            async with self._client.stream("POST", url, content=request.body, headers=headers) as response:
                body = await _read_body(response)
        except httpx2.HTTPError as error:
            raise ModelRefusal(f"The connection failed: {error!r}") from error

        content_type = response.headers.get("content-type", "application/json")
        http = WholeResponse(response.status_code, content_type, body)
        retry_after = response.headers.get("retry-after", "")
        return read_response(request.wire_format, http, retry_after, next(self._positions))

    async def is_up(self, like: ModelRequest) -> bool:
        """Return whether the model that a request names answers a greeting."""
        greeting = [{"role": "user", "content": "Hi"}]
        fields = {"model": like.model, like.wire_format.token_limit_field: PROBE_TOKENS}
        with suppress(TimeoutError):
            try:
                async with awake_timeout(PROBE_SECONDS):
                    await self.send(ModelRequest.written(like.wire_format, greeting, [], fields))
            except ModelRefusal as refusal:
                # Some models refuse the limit on tokens.
                return refusal.http is not None and refusal.http.status == 400
            return True
        return False

    def _headers(self, request: ModelRequest) -> httpx2.Headers:
        headers = httpx2.Headers({"content-type": "application/json", "user-agent": f"mcpyard/{__version__}"})
        key = self._key or "none"
        if self._address.provider_name == "anthropic":
            headers.update({"x-api-key": key, "anthropic-version": "2023-06-01"})
        else:
            headers["authorization"] = f"Bearer {key}"
            for variable, name in _OPENAI_ACCOUNT_HEADERS.items():
                if os.environ.get(variable):
                    headers[name] = os.environ[variable]
        headers.update(request.headers)
        return headers

    def _without_key(self, http: WholeResponse) -> WholeResponse:
        if len(self._key) < SHORTEST_SECRET:
            return http
        return replace(http, body=http.body.replace(self._key.encode(), PLACEHOLDER_KEY.encode()))


async def model_service(run: RunContext, address: ServiceAddress) -> ModelService:
    """Return the run's client for a service, with this machine's key, which is masked from now on."""
    return await run.shared(address, partial(_connect, run, address))


async def _connect(run: RunContext, address: ServiceAddress) -> ModelService:
    key = address.key()
    run.sandboxes.mask.add({address.provider.key_variable: key})
    return ModelService(await run.keep_open(service_client()), address, key)


def service_client() -> httpx2.AsyncClient:
    """Return an HTTP client for a model's service."""
    # The session keeps the time. A limit on connections would put a queue of ours on the agent's clock.
    timeout = httpx2.Timeout(None, connect=CONNECT_SECONDS)
    return httpx2.AsyncClient(timeout=timeout, limits=httpx2.Limits(max_connections=None))


async def _read_body(response: httpx2.Response) -> bytes:
    body = bytearray()
    async for piece in response.aiter_bytes():
        body += piece
        if len(body) > MAX_RESPONSE_BYTES:
            raise ModelRefusal(f"Its answer is larger than {MAX_RESPONSE_BYTES} bytes.", is_transient=False)
    return bytes(body)
