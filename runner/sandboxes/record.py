"""resources.json: the list of a run's sandboxes, in which each is written before it exists."""

import os
import secrets
from collections import deque
from contextlib import suppress
from pathlib import Path
from typing import Any

from mcpyard.documents import Document
from mcpyard.errors import InputError
from mcpyard.files import append_json_line, write_json

MAX_LISTED_REMOVED = 20
"""Older ones move to a file that only grows, so that a change costs the same however long the job is."""


class SandboxRecord:
    """The state of each sandbox that may still exist, and of the last few that are gone."""

    def __init__(self, folder: Path | None = None) -> None:
        """Keep the record in `folder`, carrying on from an earlier run's, or else only in memory."""
        self.run_id = secrets.token_hex(4)
        self.entries: dict[str, dict[str, Any]] = {}
        self._folder = folder
        self._gone: deque[str] = deque()

        if folder is not None:
            # A power cut can empty the file. That loses nothing: `clean` goes by the marks on the sandboxes.
            with suppress(InputError, LookupError, TypeError):
                self._take_over(Document.read(folder / "resources.json").data["sandboxes"])

    def update(self, name: str, **facts: Any) -> None:
        """Add facts about a sandbox, which must include its `state`, and save the record."""
        self.entries.setdefault(name, {"id": name}).update(facts)
        if facts["state"] in ("removed", "failed") and name not in self._gone:
            self._gone.append(name)

        while len(self._gone) > MAX_LISTED_REMOVED:
            self._archive(self.entries.pop(self._gone.popleft()))
        self._save()

    def _take_over(self, earlier: list[dict[str, Any]]) -> None:
        for entry in earlier:
            if entry["state"] in ("creating", "running"):
                entry["state"] = "abandoned"
            elif entry["state"] == "removed":
                self._gone.append(entry["id"])
            self.entries[entry["id"]] = entry

    def _archive(self, entry: dict[str, Any]) -> None:
        if self._folder is not None:
            append_json_line(self._folder / "resources-removed.jsonl", {"format": 1, **entry})

    def _save(self) -> None:
        if self._folder is not None:
            sandboxes = list(self.entries.values())
            record = {"format": 1, "run": self.run_id, "pid": os.getpid(), "sandboxes": sandboxes}
            write_json(self._folder / "resources.json", record)
