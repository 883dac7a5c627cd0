"""Read some rows of one table of an open episode, for the page."""

import json
from typing import Any

from mcpyard.changes import Row, as_row
from mcpyard.env_server.schema import quote
from mcpyard.errors import YardError
from mcpyard.runner.running_episode import RunningEpisode

MAX_ROWS = 50
MAX_CELL_LENGTH = 200


async def table_data(episode: RunningEpisode, name: str, search: str) -> dict[str, Any]:
    """Return the tables' names, and the first rows of one that hold a text. By default that is the first."""
    catalog = (await episode.run.deployment(episode.task)).catalog
    names = list(catalog.tables)
    if not names:
        return {"names": [], "name": "", "columns": [], "rows": [], "count": 0}
    if name not in names:
        name = names[0]

    columns = catalog.tables[name]
    if episode.task.own_environment is None:
        rows, count = await _filtered_rows(episode, name, search)
    else:
        rows, count = await _queried_rows(episode, name, columns, search)

    rows = episode.run.sandboxes.mask(rows)
    shown_columns = dict.fromkeys(columns)
    for row in rows:
        shown_columns |= dict.fromkeys(row)  # Rows of someone else's server may differ in their fields.
    cells = [_cells(row, list(shown_columns)) for row in rows]
    return {"names": names, "name": name, "columns": list(shown_columns), "rows": cells, "count": count}


async def _queried_rows(
    episode: RunningEpisode, name: str, columns: list[str], search: str
) -> tuple[list[Row], int]:
    """Return the first matching rows and the number of all, without reading a large table into memory."""
    source = quote(name)
    if search:
        needle = f"lower(CAST(x'{search.encode().hex()}' AS TEXT))"  # A query takes no parameters.
        tests = [f"instr(lower({quote(column)}), {needle})" for column in columns]
        source += f" WHERE {' OR '.join(tests)}"

    rows = await _query(episode, f"SELECT * FROM {source} LIMIT {MAX_ROWS}")
    counted = await _query(episode, f"SELECT count(*) AS count FROM {source}")
    return rows, counted[0]["count"]


async def _query(episode: RunningEpisode, sql: str) -> list[Row]:
    finding = await episode.state.query(sql)
    if finding.crash:
        raise YardError(f"The table can't be shown: {finding.crash}")
    return list(finding.value)


async def _filtered_rows(episode: RunningEpisode, name: str, search: str) -> tuple[list[Row], int]:
    """Do what `_queried_rows` does, for a state that has no SQL."""
    tables = await episode.state.rows()
    rows = []
    for entry in tables.get(name, []):
        row = as_row(entry)
        if not search or any(search.lower() in str(value).lower() for value in row.values()):
            rows.append(row)
    return rows[:MAX_ROWS], len(rows)


def _cells(row: Row, columns: list[str]) -> list[str]:
    """Return a row's values as text, because a browser would round a large number."""
    cells = []
    for column in columns:
        text = _cell_text(row.get(column))
        if len(text) > MAX_CELL_LENGTH:
            text = text[:MAX_CELL_LENGTH] + "…"
        cells.append(text)
    return cells


def _cell_text(value: Any) -> str:
    """Return a string as it is, unless only quotes would show its blanks. Return anything else as JSON."""
    if isinstance(value, str) and value == value.strip():
        return value
    return json.dumps(value, ensure_ascii=False)
