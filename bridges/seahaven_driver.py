"""Runs in a Seahaven world's own Python, and answers JSON lines from one instance of the world."""

import base64
import importlib
import json
import os
import sys
import traceback
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python


class WorldDriver:
    """One instance of a world. Each public method answers the request whose `op` is its name."""

    def __init__(self) -> None:
        self._seahaven = importlib.import_module("seahaven")
        self._records_sent = 0
        self._sql_names: dict[str, str] = {}
        """By our name for each tracked table, its quoted name in SQL."""

    def start(self, folder: str, **options: Any) -> dict[str, Any]:
        """Make the instance, and return its name, tools, columns and origin."""
        world = importlib.import_module("seahaven.cli").find_world(None, Path(folder))
        self._instance = world.instance(seed=0, clock_mode="tick", **options)
        self._db = self._instance.inspect()

        columns = {}
        for listed in self._db.rows("PRAGMA table_list"):
            schema = listed["schema"]
            name = listed["name"]
            is_internal = listed["type"] != "table" or name.startswith("sqlite_")
            is_untracked = schema == "main" and name in world.untracked_tables
            if is_internal or is_untracked:
                continue
            table = _table_name(schema, name)
            self._sql_names[table] = f"{_quote(schema)}.{_quote(name)}"
            column_rows = self._db.rows("SELECT name FROM pragma_table_info(?, ?)", name, schema)
            columns[table] = [column["name"] for column in column_rows]

        document = self._instance.state(format="seahaven.state/1")
        origin = {name: document[name] for name in ("composition", "fixture", "now")}
        return {"name": world.name, "tools": self._instance.tools(), "columns": columns, "origin": origin}

    def call(self, tool: str, arguments: dict[str, Any]) -> dict[str, Any]:
        """Call a tool, and return its `value` or its `refusal`."""
        try:
            return {"value": to_jsonable_python(self._instance.call(tool, **arguments))}
        except self._seahaven.ToolError as refusal:
            return {"refusal": refusal.to_dict()}
        except Exception:
            traceback.print_exc()
            return {"refusal": {"code": "internal", "message": "internal error"}}

    def log(self) -> list[dict[str, Any]]:
        """Return the change log's new records, with whole rows. Seahaven logs only changed columns."""
        records = [record.to_dict() for record in self._instance.change_log()[self._records_sent :]]

        # Whole rows exist only in the present, so go backwards from there.
        later_rows: dict[str, Any] = {}
        for record in reversed(records):
            table = _table_name(record["world"].replace("/", "__"), record["table"])
            record["table"] = table
            identity = json.dumps([table, record["key"]])
            if record["op"] == "update":
                whole = later_rows.get(identity) or self._current_row(table, record["key"])
                record["before"] = whole | record["before"]
                record["after"] = whole | record["after"]
            later_rows[identity] = record["before"]

        self._records_sent += len(records)  # Only now, so that a failure above loses none.
        return records

    def rows(self) -> dict[str, list[dict[str, Any]]]:
        """Return the rows of every tracked table."""
        return {name: self._select(f"SELECT * FROM {table}") for name, table in self._sql_names.items()}

    def _current_row(self, table: str, key: dict[str, Any]) -> dict[str, Any]:
        query = f"SELECT * FROM {self._sql_names[table]}"
        condition = " AND ".join(f"{_quote(column)} = ?" for column in key)
        candidates = self._select(f"{query} WHERE {condition}", *key.values())
        if not candidates:  # The log has a blob key in base64, which no query finds.
            candidates = self._select(query)
        return next(row for row in candidates if key.items() <= row.items())

    def _select(self, query: str, *parameters: Any) -> list[dict[str, Any]]:
        rows = []
        for row in self._db.rows(query, *parameters):
            rows.append({column: _as_logged(value) for column, value in row.items()})
        return rows


def _as_logged(value: Any) -> Any:
    """Return a value of SQLite's as Seahaven's change log writes it."""
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    if value in (float("inf"), float("-inf")):
        return None
    return value


def _table_name(schema: str, name: str) -> str:
    return name if schema == "main" else f"{schema}.{name}"


def _quote(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def main() -> None:
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # What the world prints goes to the log.
    driver = WorldDriver()
    for line in sys.stdin:
        request = json.loads(line)
        try:
            operation = getattr(driver, request.pop("op"))
            answer = json.dumps({"ok": operation(**request)})
        except Exception as error:
            answer = json.dumps({"error": str(error) or type(error).__name__})
        print(answer, file=answers, flush=True)


if __name__ == "__main__":
    main()
