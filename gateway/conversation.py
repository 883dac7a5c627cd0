"""An exchange in a conversation. Calls run one at a time, and the conversation answers its own tools."""

import math
from contextlib import suppress
from typing import Any

from pydantic_core import from_json

from mcpyard import jsonrpc
from mcpyard.calls import Reply
from mcpyard.errors import YardError
from mcpyard.gateway.exchange import error_response
from mcpyard.gateway.faults import FaultyExchange
from mcpyard.gateway.messages import is_request, messages_in, tool_and_arguments
from mcpyard.gateway.route import RouteConversation
from mcpyard.gateway.wire import HttpError
from mcpyard.transcript import MESSAGE_TOOL, WAIT_LISTING, WAIT_TOOL


class ConversationExchange(FaultyExchange):
    """Holds each call back until the one before has ended and its events have fired."""

    @property
    def _conversation(self) -> RouteConversation:
        assert self._route.conversation is not None
        return self._route.conversation

    async def _answer(self) -> None:
        calls = self._calls()
        if not calls or self._route.rules.is_exhausted:
            await super()._answer()
        elif isinstance(self._body, list):
            reason = "In a conversation, calls can't be sent in a batch."
            self._route.refuse_unreadable(reason)
            self._client.write(error_response(400, jsonrpc.INVALID_REQUEST, reason))
        else:
            try:
                await self._answer_call(calls[0])
            except YardError as error:  # The episode ends in this error.
                raise HttpError(503, str(error)) from None

    def _calls(self) -> list[jsonrpc.Json]:
        with suppress(ValueError):
            self._body = from_json(self._request.body)
        return [message for message in messages_in(self._body) if message.get("method") == "tools/call"]

    async def _answer_call(self, message: jsonrpc.Json) -> None:
        route = self._route
        tool, arguments = tool_and_arguments(message)
        is_message = tool == MESSAGE_TOOL and self._conversation.offers_tool and is_request(message)
        if is_message and not route.rules.is_over:
            with route.clock.paused():
                reply = await self._conversation.message_user(arguments)
            self._send_responses([_response(message["id"], reply)])
            return

        with route.clock.paused():
            await self._conversation.before_call()
        if route.closed:
            raise HttpError(503, "The episode ended first.")
        await super()._answer()  # This records the call before it awaits anything, so no other gets ahead.

    async def _forward(self) -> None:
        route = self._route
        pending_calls = route.pending_in(self._request)
        offers_wait = WAIT_LISTING in route.rules.added_tools
        if not pending_calls or pending_calls[0].call.tool != WAIT_TOOL or not offers_wait:
            await super()._forward()
            return

        [pending] = pending_calls
        pending.expects_answer = True  # Even one that was sent as a notification holds up the next call.
        response = _response(pending.request_id, await self._conversation.wait(pending.call.arguments))
        route.observe(response, self._request, self._session)
        self._send_responses([response])

    async def _delay(self, seconds: float) -> None:
        if seconds == math.inf:  # A call that never runs must hold up neither the next call nor the user.
            self._route.stop_waiting(self._session)
        await super()._delay(seconds)


def _response(request_id: Any, reply: Reply) -> jsonrpc.Json:
    return jsonrpc.response(request_id, jsonrpc.result(reply.as_result() | {"resultType": "complete"}))
