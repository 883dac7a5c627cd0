"""Lists of tools that come in pages, or change. The tool that is called is always on the last page."""

from collections.abc import Iterator

from mcpyard.interop.observation import Observation, params
from mcpyard.interop.responder import Responder
from mcpyard.interop.revisions import MODERN
from mcpyard.interop.scenario import Scenario
from mcpyard.interop.scenarios import sections
from mcpyard.interop.server_state import ServerConfig
from mcpyard.interop.steps import LIST, CallStep

_LIST_CHANGED = "notifications/tools/list_changed"
_CURSORS = ["0", "null", " a+b/c=&d%20 ", '{"page":4}', "ページ", "x" * 2000]


async def _announce_a_new_tool(responder: Responder) -> None:
    result = await responder.run_tool()
    # A modern client learns of the change from the list's time to live, which is 0.
    if not responder.is_modern:
        await responder.notify(_LIST_CHANGED)
    await responder.send_result(result)


def _check_notification_arrived(observed: Observation) -> Iterator[str]:
    """A driver lists again because the plan says so. An application does only if it is notified."""
    if observed.server.revision == MODERN or not observed.output.can("notifications"):
        return
    if not any(_LIST_CHANGED in str(line.get("notified")) for line in observed.output.lines):
        yield f"Expected {_LIST_CHANGED} to reach the caller, and it didn't."


def _check_reads_past_short_pages(observed: Observation) -> Iterator[str]:
    """The client must reach the first empty page. To stop there assumes no page size, and is no breach."""
    cursors = [params(entry).get("cursor") for entry in observed.requests("tools/list")]
    if "c" not in cursors:
        yield "Expected the client to read on after pages of 3, 1 and 2 tools, and it stopped."


SCENARIOS = [
    Scenario(
        "pages",
        "should",
        "300 tools in 31 pages",
        sections.PAGING,
        server=ServerConfig(spare_tools=299, pages=[(9, f"page-{number}") for number in range(2, 32)]),
    ),
    Scenario(
        "pages-uneven",
        "must",
        "Pages of different sizes: a short one is not the last, nor are two empty ones",
        sections.PAGE_SIZE,
        server=ServerConfig(spare_tools=6, pages=[(3, "a"), (1, "b"), (2, "c"), (0, "d"), (0, "e")]),
        requires="pages",
        check=_check_reads_past_short_pages,
    ),
    Scenario(
        "cursor-opaque",
        "must",
        "Cursors that look like a number, JSON or a query, or are long or not ASCII",
        sections.PAGING,
        server=ServerConfig(spare_tools=len(_CURSORS), pages=[(1, cursor) for cursor in _CURSORS]),
        requires="pages",
    ),
    Scenario(
        "cursor-empty",
        "must",
        "The empty string is a cursor, and not the end",
        sections.PAGING,
        server=ServerConfig(spare_tools=1, pages=[(1, "")]),
        rule_since=MODERN,
        requires="pages",
    ),
    Scenario(
        "list-changed",
        "should",
        "A tool appears after the first call, and the client hears of it, lists it and calls it",
        sections.FRESHNESS,
        [LIST, CallStep(handler=_announce_a_new_tool), LIST, CallStep("newcomer", listed_late=True)],
        rule_since=MODERN,
        check=_check_notification_arrived,
        steps_must_work=True,
    ),
]
