"""Questions from the server during a call: elicitation, sampling and roots, and calls of several rounds."""

import asyncio
from collections.abc import Iterator
from functools import partial

from mcpyard import jsonrpc
from mcpyard.interop.json_diff import show
from mcpyard.interop.observation import Observation, params
from mcpyard.interop.responder import ANSWER_SECONDS, SLOW_USER_SECONDS, Responder
from mcpyard.interop.revisions import LAST_LEGACY, MODERN
from mcpyard.interop.scenario import Scenario
from mcpyard.interop.scenarios import sections
from mcpyard.interop.steps import LIST, WRITE_AFTER, CallStep, answer
from mcpyard.jsonrpc import Json

_REQUEST_STATE = ' {"round": 1.0} é= '
_ELICIT = "elicitation/create"
_SAMPLE = "sampling/createMessage"
_ROOTS = "roots/list"
_PARAMS: dict[str, Json] = {
    _ELICIT: {
        "message": "Store it?",
        "requestedSchema": {"type": "object", "properties": {"note": {"type": "string"}}},
    },
    _SAMPLE: {
        "messages": [{"role": "user", "content": {"type": "text", "text": "Say yes."}}],
        "maxTokens": 9,
    },
    _ROOTS: {},
}


# Handlers


async def _ask_then_answer(method: str, responder: Responder) -> None:
    """Ask the client a question: as a request or, since 2026, as a result that the client retries."""
    if not responder.is_modern:
        await responder.ask("question-1", method, _PARAMS[method])
        await answer(responder)
        return

    responses = responder.params.get("inputResponses")
    if isinstance(responses, dict):
        responder.state.responses[method] = jsonrpc.result(responses.get("question"))
        await answer(responder)
    else:
        question = {"method": method, "params": _PARAMS[method]}
        if method == _ELICIT:
            question["params"] = {"mode": "form", **_PARAMS[method]}
        await responder.send_result({"resultType": "input_required", "inputRequests": {"question": question}})


async def _ask_a_slow_user(responder: Responder) -> None:
    """Ask the user, and ping a legacy client while the question is open."""
    if responder.is_modern:
        await _ask_then_answer(_ELICIT, responder)
        return

    patience = SLOW_USER_SECONDS + ANSWER_SECONDS
    await asyncio.gather(
        responder.ask("question-1", _ELICIT, _PARAMS[_ELICIT], patience), responder.ask("ping-1", "ping")
    )
    await answer(responder)


async def _require_a_retry(responder: Responder) -> None:
    """Answer the first call with only a `requestState`, and run a retry that brings the state back."""
    notes = responder.state.notes
    if "state_sent" not in notes:
        notes["state_sent"] = True
        await responder.send_result({"resultType": "input_required", "requestState": _REQUEST_STATE})
    elif responder.params.get("requestState") == _REQUEST_STATE:
        await answer(responder)
    else:
        reason = "The retry lacks the requestState that the server gave."
        await responder.send_error(jsonrpc.INVALID_PARAMS, reason)


# Checks


def skip_if_never_retried(observed: Observation) -> str | None:
    """Skip a modern client that gives a call up when it gets `input_required`."""
    if observed.server.revision == MODERN and len(observed.calls("write")) == 1:
        return "The client didn't retry, as it may."
    return None


def _skip_if_refused(method: str, observed: Observation) -> str | None:
    if "error" in observed.server.responses.get(method, {}):
        return "The client answered the question with an error, as it may."
    return skip_if_never_retried(observed)


def _skip_if_form_refused(observed: Observation) -> str | None:
    match observed.server.capabilities:
        case {"elicitation": {"url": _, **other_modes}} if "form" not in other_modes:
            return "The client declares elicitation by URL only."
    return _skip_if_refused(_ELICIT, observed)


def _check_elicitation_action(observed: Observation) -> Iterator[str]:
    response = observed.server.responses.get(_ELICIT)
    match response:
        case {"result": {"action": "accept" | "decline" | "cancel"}}:
            return
    yield f"Expected an answer that accepts, declines or cancels, and got {show(response)}."


def _check_slow_answer(observed: Observation) -> Iterator[str]:
    """The answer must come in the end, and the client must not be deaf until then."""
    yield from _check_elicitation_action(observed)
    responses = observed.server.responses
    if observed.server.revision != MODERN and next(iter(responses), None) != "ping":
        yield "Expected the response to a ping while the user was thinking, and it didn't come by then."


def _check_sampled_message(observed: Observation) -> Iterator[str]:
    response = observed.server.responses.get(_SAMPLE)
    match response:
        case {"result": {"role": "assistant" | "user", "content": dict() | list(), "model": str()}}:
            return
    yield f"Expected a message with a role, content and a model, and got {show(response)}."


def _check_roots(observed: Observation) -> Iterator[str]:
    response = observed.server.responses.get(_ROOTS)
    match response:
        case {"result": {"roots": list(roots)}} if all(map(_is_file_root, roots)):
            return
    yield f"Expected a list of roots, each with a file:// URI, and got {show(response)}."


def _is_file_root(root: object) -> bool:
    return isinstance(root, dict) and str(root.get("uri")).startswith("file://")


def _check_request_state(observed: Observation) -> Iterator[str]:
    """Of the first call, its retry and the next call, only the retry has the state. Its id is new."""
    calls = observed.requests("tools/call")
    for entry, expected in zip(calls, [None, _REQUEST_STATE, None], strict=False):
        actual = params(entry).get("requestState")
        if actual != expected:
            yield f"Expected the requestState {show(expected)} in a call, and got {show(actual)}."

    if len(calls) > 1 and calls[0].message["id"] == calls[1].message["id"]:
        yield "Expected a new request id for the retry, and got the first one again."


SCENARIOS = [
    Scenario(
        "elicitation",
        "must",
        "The server asks the user a question, as a request or through input_required",
        sections.ELICITATION,
        [LIST, CallStep(handler=partial(_ask_then_answer, _ELICIT))],
        since="2025-06-18",
        rule_since=LAST_LEGACY,
        capability="elicitation",
        skip_reason=_skip_if_form_refused,
        check=_check_elicitation_action,
    ),
    Scenario(
        "elicitation-slow",
        "robustness",
        f"The user takes {SLOW_USER_SECONDS} seconds to answer, and the client answers a ping meanwhile",
        steps=[LIST, CallStep(handler=_ask_a_slow_user)],
        since="2025-06-18",
        features=["slow-user"],
        requires="elicitation",
        check=_check_slow_answer,
    ),
    Scenario(
        "sampling",
        "must",
        "The server asks the client's model for a message",
        sections.ROUND_TRIPS,
        [LIST, CallStep(handler=partial(_ask_then_answer, _SAMPLE))],
        rule_since=MODERN,
        capability="sampling",
        skip_reason=partial(_skip_if_refused, _SAMPLE),
        check=_check_sampled_message,
    ),
    Scenario(
        "roots",
        "must",
        "The server asks for the client's roots, and each is a file:// URI",
        sections.ROOTS,
        [LIST, CallStep(handler=partial(_ask_then_answer, _ROOTS))],
        capability="roots",
        skip_reason=partial(_skip_if_refused, _ROOTS),
        check=_check_roots,
    ),
    Scenario(
        "input-required",
        "robustness",
        "The server answers input_required with only a state, and the client retries",
        steps=[LIST, CallStep(handler=_require_a_retry)],
        since=MODERN,
    ),
    Scenario(
        "input-required-state",
        "must",
        "A retry has a new id and the exact requestState, and the next call has none",
        sections.ROUND_TRIPS,
        [LIST, CallStep(handler=_require_a_retry), WRITE_AFTER],
        since=MODERN,
        skip_reason=skip_if_never_retried,
        check=_check_request_state,
    ),
]
