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


class Driver:
    def __init__(self) -> None:
        self._seahaven = importlib.import_module("seahaven")
        self._logged = 0

    def start(self, folder: str, **options: Any) -> dict[str, Any]:
        world = importlib.import_module("seahaven.cli").find_world(None, Path(folder))
        self._instance = world.instance(seed=0, clock_mode="tick", **options)
        self._db, self._tables, columns = self._instance.inspect(), {}, {}
        for row in self._db.rows("PRAGMA table_list"):
            name, schema = row["name"], row["schema"]
            untracked = schema == "main" and name in world.untracked_tables
            if row["type"] == "table" and not name.startswith("sqlite_") and not untracked:
                self._tables[_table_name(schema, name)] = f"{_quote(schema)}.{_quote(name)}"
                listed = self._db.rows("SELECT name FROM pragma_table_info(?, ?)", name, schema)
                columns[_table_name(schema, name)] = [column["name"] for column in listed]
        document = self._instance.state(format="seahaven.state/1")
        origin = {name: document[name] for name in ("composition", "fixture", "now")}
        return {"name": world.name, "tools": self._instance.tools(), "columns": columns, "origin": origin}

    def call(self, tool: str, arguments: dict[str, Any]) -> dict[str, Any]:
        try:
            return {"value": to_jsonable_python(self._instance.call(tool, **arguments))}
        except self._seahaven.ToolError as refusal:
            return {"refusal": refusal.to_dict()}
        except Exception:
            traceback.print_exc()
            return {"refusal": {"code": "internal", "message": "internal error"}}

    def log(self) -> list[dict[str, Any]]:
        """The records since the last time. An update's holds only some columns, so its rows are filled in."""
        records = [record.to_dict() for record in self._instance.change_log()[self._logged :]]
        later: dict[str, Any] = {}
        for record in reversed(records):  # From the present backwards, which is where whole rows are.
            table = record["table"] = _table_name(record["world"].replace("/", "__"), record["table"])
            identity = json.dumps([table, record["key"]])
            if record["op"] == "update":
                whole = later.get(identity) or self._row(table, record["key"])
                record["before"], record["after"] = whole | record["before"], whole | record["after"]
            later[identity] = record["before"]
        self._logged += len(records)  # Only now, so that a failure above loses none.
        return records

    def rows(self) -> dict[str, list[dict[str, Any]]]:
        return {name: self._select(f"SELECT * FROM {table}") for name, table in self._tables.items()}

    def _row(self, table: str, key: dict[str, Any]) -> dict[str, Any]:
        query = f"SELECT * FROM {self._tables[table]}"
        found = self._select(f"{query} WHERE {' AND '.join(f'{_quote(c)} = ?' for c in key)}", *key.values())
        # The log spells a blob key in base64, which no query finds.
        return next(row for row in found or self._select(query) if key.items() <= row.items())

    def _select(self, query: str, *parameters: Any) -> list[dict[str, Any]]:
        return [{c: _logged_as(v) for c, v in row.items()} for row in self._db.rows(query, *parameters)]


def _logged_as(value: Any) -> Any:
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    return None if value in (float("inf"), float("-inf")) else value


def _table_name(schema: str, name: str) -> str:
    return name if schema == "main" else f"{schema}.{name}"


def _quote(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


if __name__ == "__main__":
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # What the world prints goes to the log.
    driver = Driver()
    for line in sys.stdin:
        request = json.loads(line)
        try:
            answer = json.dumps({"ok": getattr(driver, request.pop("op"))(**request)})
        except Exception as error:
            answer = json.dumps({"error": str(error) or type(error).__name__})
        print(answer, file=answers, flush=True)
