"""A stdio server that prints junk, dies, or won't stop."""

from collections.abc import Iterator

from mcpyard.interop.observation import Observation
from mcpyard.interop.responder import Responder
from mcpyard.interop.revisions import MODERN
from mcpyard.interop.scenario import Scenario
from mcpyard.interop.scenarios import sections
from mcpyard.interop.scenarios.channels import OVERTAKING_STEPS, skip_if_one_at_a_time
from mcpyard.interop.server_state import ServerConfig
from mcpyard.interop.steps import LIST, WRITE_AFTER, CallStep

_JUNK = b'Listening on stdio...\n\n{"level": "info", "msg": "ready"}\n42\n{"cut": \n'
_BROKEN_BYTES = b"caf\xe9 \xff\xfe \xe4\xb8\n"


async def _die_after_writing(responder: Responder) -> None:
    """Apply the write and end the server's process, the first time. A retry gets its answer."""
    result = await responder.run_tool()
    state = responder.state
    if "died" not in state.notes:
        state.notes["died"] = True
        for child in state.children:
            child.close()
    await responder.send_result(result)


def _check_restarted(observed: Observation) -> Iterator[str]:
    if "died" in observed.server.notes and not observed.calls(WRITE_AFTER.tool):
        yield "Expected the client to start the server again for the next call, and it didn't."


def _check_server_ended(observed: Observation) -> Iterator[str]:
    if observed.server.notes.get("left_behind"):
        yield "Expected the client to kill its server when it closed, and the process was left behind."


# A client may repeat a request that was lost with its server, so the write has a key.
_DYING_CALL = CallStep(
    arguments={"text": "bolt", "idempotency_key": "key-1"}, expect="either", handler=_die_after_writing
)

SCENARIOS = [
    Scenario(
        "stdio-junk",
        "robustness",
        "The server logs on standard output: text, empty lines, and JSON that is no message",
        server=ServerConfig(before_each_line=_JUNK),
        features=["stdio"],
    ),
    Scenario(
        "stdio-broken-bytes",
        "robustness",
        "The server prints lines that are not UTF-8 between its messages",
        server=ServerConfig(before_each_line=_BROKEN_BYTES),
        features=["stdio"],
    ),
    Scenario(
        "stdio-concurrent",
        "robustness",
        "Two calls share the pipe, and the second is answered first",
        steps=OVERTAKING_STEPS,
        features=["stdio", "concurrent"],
        skip_reason=skip_if_one_at_a_time,
    ),
    Scenario(
        "stdio-crash",
        "robustness",
        "The server dies after a write and before its answer, and the call doesn't hang",
        steps=[LIST, _DYING_CALL],
        features=["stdio"],
    ),
    Scenario(
        "stdio-restart",
        "should",
        "The client starts a server that has died again",
        sections.RESTART,
        [LIST, _DYING_CALL, WRITE_AFTER],
        since=MODERN,
        features=["stdio"],
        check=_check_restarted,
    ),
    Scenario(
        "stdio-shutdown",
        "should",
        "The server ignores the end of its input and SIGTERM, and isn't left behind",
        sections.SHUTDOWN,
        server=ServerConfig(is_stubborn=True),
        features=["stdio"],
        check=_check_server_ended,
    ),
]
