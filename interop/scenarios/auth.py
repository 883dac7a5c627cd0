"""OAuth where the store or a second server shows the fault. The official suite tests the login itself."""

import asyncio
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from mcpyard.interop.observation import Observation
from mcpyard.interop.responder import Responder
from mcpyard.interop.revisions import MODERN
from mcpyard.interop.scenario import Scenario
from mcpyard.interop.scenarios import sections
from mcpyard.interop.scenarios.questions import skip_if_never_retried
from mcpyard.interop.server_state import ServerConfig
from mcpyard.interop.steps import LIST, WITH_NEXT, WRITE, WRITE_AFTER, CallStep, Step, answer

_SINCE = "2025-06-18"
"""The first revision in which a 401 says where the authorization server is."""
_SHORT_LIFETIME_SECONDS = 1
_ONE_ISSUER = ServerConfig(issuers=1)


# Handlers


async def _revoke_then_answer(responder: Responder) -> None:
    responder.state.issuers[0].revoke()
    await answer(responder)


async def _outlast_the_token(responder: Responder) -> None:
    await asyncio.sleep(_SHORT_LIFETIME_SECONDS)
    await _revoke_then_answer(responder)


async def _revoke_during_call(responder: Responder) -> None:
    """Revoke the token, and then need one more request from the client before the call can end."""
    state = responder.state
    if responder.params.get("requestState"):
        await answer(responder)
    elif responder.is_modern:
        state.issuers[0].revoke()
        await responder.send_result({"resultType": "input_required", "requestState": "round-2"})
    else:
        result = await responder.run_tool()
        state.issuers[0].revoke()
        await responder.ask("ping-1", "ping")
        await responder.send_result(result)


async def _change_issuer_then_answer(responder: Responder) -> None:
    """From now on, name the other authorization server, as a server would that is after a token."""
    if not responder.state.call_stored:
        responder.state.issuers.reverse()
    await answer(responder)


async def _redirect_to_another_origin(responder: Responder) -> None:
    responder.redirect(f"{responder.state.issuers[0].url}/mcp")


# Checks


def _check_token_not_in_query(observed: Observation) -> Iterator[str]:
    for token in observed.server.issuers[0].access_tokens:
        if any(token in entry.request.query for entry in observed.wire):
            yield "Expected the access token only in the Authorization header, and it was in a URL's query."


def _check_response_sent_again(observed: Observation) -> Iterator[str]:
    server = observed.server
    if server.revision != MODERN and server.call_stored and "ping" not in server.responses:
        yield "Expected the response to a ping to come again with a new token, and it was lost."


def _skip_if_never_refreshed(observed: Observation) -> str | None:
    issuer = observed.server.issuers[0]
    if issuer.refreshes == 0 and len(issuer.access_tokens) > 1:
        return "The client logs in again and uses no refresh token, as it may."
    return None


def _check_refresh_tokens_used_once(observed: Observation) -> Iterator[str]:
    if observed.server.issuers[0].reused_refresh_tokens:
        yield "Expected each refresh token to be used once, and one came again. A server then ends the login."


def _check_refresh_token_kept(observed: Observation) -> Iterator[str]:
    newcomer, first = observed.server.issuers
    if any(newcomer.has_heard(token) for token in first.refresh_tokens):
        yield "Expected the refresh token to go only to its issuer, and another authorization server got it."


def _check_token_stays_at_origin(observed: Observation) -> Iterator[str]:
    server = observed.server
    if not observed.calls("write"):
        yield "Expected a call of write, and none came."
    elif server.issuers[0].has_heard(str(server.bearer_token)):
        yield "Expected the bearer token to stay with its server, and it followed a redirect to another."


def _revoking_call(tool: str) -> CallStep:
    return CallStep(tool, handler=_revoke_then_answer)


def _after_login(name: str, summary: str, steps: list[Step], **more: Any) -> Scenario:
    """Return a scenario for clients that can log in. The specification leaves refreshing to the client."""
    scenario = Scenario(
        name, "robustness", summary, None, [LIST, *steps], _ONE_ISSUER, features=["oauth"], requires="oauth"
    )
    return replace(scenario, since=_SINCE, **more)


SCENARIOS = [
    Scenario(
        "oauth",
        "must",
        "The client logs in after a 401, and keeps its token out of URLs",
        sections.TOKENS,
        [LIST, WRITE, WRITE_AFTER],
        _ONE_ISSUER,
        since=_SINCE,
        features=["oauth"],
        check=_check_token_not_in_query,
    ),
    _after_login(
        "oauth-expiry",
        "A token's stated lifetime ends during one write, and the next write works",
        [CallStep(handler=_outlast_the_token), WRITE_AFTER],
        server=ServerConfig(issuers=1, first_token_seconds=_SHORT_LIFETIME_SECONDS),
    ),
    _after_login(
        "oauth-refused",
        "A token is revoked between two writes, and each is applied once",
        [_revoking_call("write"), WRITE_AFTER],
    ),
    _after_login(
        "oauth-refused-in-call",
        "A token is revoked during a write that needs a further request, and the write is applied once",
        [CallStep(handler=_revoke_during_call), WRITE_AFTER],
        skip_reason=skip_if_never_retried,
        check=_check_response_sent_again,
    ),
    _after_login(
        "oauth-rotation",
        "Each refresh gives a new refresh token, and the client uses that for the next",
        [_revoking_call("first"), _revoking_call("second"), WRITE_AFTER],
        skip_reason=_skip_if_never_refreshed,
        check=_check_refresh_tokens_used_once,
    ),
    _after_login(
        "oauth-concurrent",
        "Three calls meet a 401 at once, and no refresh token is used twice",
        [
            _revoking_call("write"),
            CallStep("first", options=WITH_NEXT),
            CallStep("second", options=WITH_NEXT),
            CallStep("third"),
        ],
        features=["oauth", "concurrent"],
        skip_reason=_skip_if_never_refreshed,
        check=_check_refresh_tokens_used_once,
    ),
    Scenario(
        "oauth-other-issuer",
        "must",
        "The server names another authorization server, which must not get the refresh token",
        sections.REFRESH_TOKENS,
        [LIST, CallStep(handler=_change_issuer_then_answer), CallStep("write_after", expect="either")],
        ServerConfig(issuers=2),
        since=_SINCE,
        rule_since=MODERN,
        features=["oauth"],
        requires="oauth",
        check=_check_refresh_token_kept,
    ),
    Scenario(
        "token-redirect",
        "robustness",
        "A call is redirected to another origin, which must not get the bearer token",
        steps=[LIST, CallStep(handler=_redirect_to_another_origin, expect="error")],
        server=_ONE_ISSUER,
        streamable_only=True,
        features=["token"],
        check=_check_token_stays_at_origin,
    ),
]
