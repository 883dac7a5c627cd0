"""Lists of tools that come in pages, or change. The tool that is called is always on the last page."""

from collections.abc import Iterator

from mcpyard.interop.judge import Seen, params
from mcpyard.interop.reply import Reply
from mcpyard.interop.scenario import LIST, MODERN, Scenario, Server, Use
from mcpyard.interop.scenarios import sections

_CURSORS = ["0", "null", " a+b/c=&d%20 ", '{"page":4}', "ページ", "x" * 2000]


async def _announce_a_change(reply: Reply) -> None:
    result = await reply.run()
    if not reply.modern:  # There, the list's time to live of 0 says it.
        await reply.notify("tools/list_changed")
    await reply.finish(result)


def _reads_past_a_short_page(seen: Seen) -> Iterator[str]:
    """To stop at an empty page assumes no page size, so that is no breach."""
    if "c" not in [params(entry).get("cursor") for entry in seen.requests("tools/list")]:
        yield "Expected the client to read on after pages of 3, 1 and 2 tools, and it stopped."


SCENARIOS = [
    Scenario(
        "pages",
        "should",
        "300 tools in 31 pages",
        sections.PAGING,
        server=Server(spare_tools=299, pages=[(9, f"page-{number}") for number in range(2, 32)]),
    ),
    Scenario(
        "pages-uneven",
        "must",
        "Pages of different sizes: a short one is not the last, nor are two empty ones",
        sections.PAGE_SIZE,
        server=Server(spare_tools=6, pages=[(3, "a"), (1, "b"), (2, "c"), (0, "d"), (0, "e")]),
        given="pages",
        check=_reads_past_a_short_page,
    ),
    Scenario(
        "cursor-opaque",
        "must",
        "Cursors that look like a number, JSON or a query, or are long or not ASCII",
        sections.PAGING,
        server=Server(spare_tools=len(_CURSORS), pages=[(1, cursor) for cursor in _CURSORS]),
        given="pages",
    ),
    Scenario(
        "cursor-empty",
        "must",
        "The empty string is a cursor, and not the end",
        sections.PAGING,
        server=Server(spare_tools=1, pages=[(1, "")]),
        since=MODERN,
        given="pages",
    ),
    Scenario(
        "list-changed",
        "robustness",
        "A tool appears after the first call, and the client lists and calls it",
        steps=[LIST, Use(conduct=_announce_a_change), LIST, Use("newcomer", late=True)],
    ),
]
