"""One HTTP request from the agent to its model, which the route's relay answers."""

import asyncio
from contextlib import suppress

from mcpyard.gateway import wire
from mcpyard.gateway.route import Route
from mcpyard.gateway.wire import HttpRequest
from mcpyard.streams import Writer


class ModelExchange:
    """One request and its response. It runs in a task of its own, which starts at once."""

    def __init__(self, route: Route, request: HttpRequest, client: Writer) -> None:
        self._route = route
        self._request = request
        self._client = client
        self.task = asyncio.create_task(self._run())
        route.track(self.task, request)

    def client_left(self) -> None:
        """Pass the disconnect on, which stops the model."""
        self.task.cancel()

    async def _run(self) -> None:
        request = self._request
        relay = self._route.relay
        assert relay is not None, "the gateway has found this request's relay"
        target = request.path.removeprefix(self._route.relay_path)
        if request.query:
            target += f"?{request.query}"

        response = await relay.answer(request.method, target, request.headers, request.body)
        # The relay has retried already. OpenAI's and Anthropic's libraries obey this header.
        headers = [("content-type", response.content_type), ("x-should-retry", "false")]
        self._client.write(wire.encode_response(response.status, headers, response.body))
        with suppress(OSError):
            await self._client.drain()
        if not request.keep_alive:
            self._client.close()
