"""The sandboxes of one run: written down before they exist, stopped however the run ends."""

import asyncio
import itertools
import os
import secrets
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from mcpyard.documents import Document
from mcpyard.errors import InputError, PermanentError, YardError
from mcpyard.files import RUNS, append_json_line, write_bytes, write_json
from mcpyard.grants import NO_GRANTS, Grants
from mcpyard.images.context import requirements_beside
from mcpyard.masking import Mask
from mcpyard.runner.sandboxes.choice import Providers, for_image
from mcpyard.runner.sandboxes.host_files import answers_in, unnamed
from mcpyard.runner.sandboxes.provider import Provider, Spec
from mcpyard.runner.sandboxes.sandbox import TunnelSandbox
from mcpyard.sandboxing import Role, Sandbox
from mcpyard.task import Task

MAX_KEPT = 5
"""How many stopped sandboxes a failed run keeps. They are its last ones."""
MAX_LISTED_REMOVED = 20
"""Older ones move to a file that only grows, so that a change costs the same however long the job is."""


def files_to_hide(tasks: Sequence[Task]) -> list[Path]:
    """Return the tasks' files, and the bytecode that Python may have written for them."""
    paths = []
    for task in tasks:
        paths += task.manifest.hidden
    return list(dict.fromkeys(paths))


class SandboxManager:
    """Starts a run's sandboxes on the right provider, and keeps the record of them in its folder."""

    def __init__(self, providers: Providers, folder: Path | None = None, hidden: Iterable[Path] = ()) -> None:
        self.providers = providers
        self.run_id = secrets.token_hex(4)
        self.entries: dict[str, dict[str, Any]] = {}
        """What resources.json lists: all that may still exist, and the last few that are gone."""
        self.mask = Mask()
        """Pass all that is saved or shown through it. It knows each value that a sandbox was granted."""
        self._folder = folder
        self._hidden = dict.fromkeys([RUNS, *hidden, *filter(None, [folder])])
        self._hidden_tasks: set[tuple[str, str]] = set()
        self._servers: set[Path] = set()
        """Foreign servers' files, which are hidden only from an agent that doesn't mount them by name."""
        self._answers_in = cache(lambda mounts: tuple(answers_in(mounts, self._hidden)))
        self._keeps = False
        self._is_closed = False
        self._numbers = itertools.count(1)
        self._live: dict[str, TunnelSandbox] = {}
        self._kept: deque[TunnelSandbox] = deque()
        self._gone: deque[str] = deque()
        self._starting: set[asyncio.Task[TunnelSandbox]] = set()
        if folder:
            # A power cut can empty it. That loses nothing: `clean` goes by the marks on the sandboxes.
            with suppress(InputError, LookupError, TypeError):
                self._take_over(Document.read(folder / "resources.json").data["sandboxes"])

    def _take_over(self, earlier: list[dict[str, Any]]) -> None:
        for entry in earlier:
            was_in_use = entry["state"] in ("creating", "running")
            self.entries[entry["id"]] = entry | {"state": "abandoned"} if was_in_use else entry
            if entry["state"] == "removed":
                self._gone.append(entry["id"])

    def hide(self, task: Task) -> None:
        """Keep a task's files out of every sandbox that starts from now on."""
        if (task.location, task.checksum) not in self._hidden_tasks:
            self._hidden_tasks.add((task.location, task.checksum))
            self._hidden |= dict.fromkeys(files_to_hide([task]))
            self._servers.update(task.manifest.server_paths)
            self._answers_in.cache_clear()

    def keep_for_diagnosis(self) -> None:
        """Leave the run's last sandboxes stopped when it ends, and don't remove them."""
        self._keeps = True

    async def start(
        self, role: Role, grants: Grants = NO_GRANTS, *, environment_file: Path | None = None
    ) -> TunnelSandbox:
        provider = self.providers.agent if role in ("agent", "scripted-agent") else self.providers.environment
        if role == "server" and grants.image:
            provider = await for_image(provider)
        requirements: tuple[str, ...] = ()
        if environment_file and provider.runs_images:
            requirements = requirements_beside(environment_file)
        if grants.image and not provider.runs_images:
            raise PermanentError(f"A {provider.name} sandbox can't start from the image {grants.image}.")
        self.mask.add(grants.env)
        # What a task hides from its agent may be just what its server needs.
        needed = grants.mounts if role == "server" else ()
        hidden = tuple(path for path in self._hidden if not needed or path.resolve() not in needed)
        if role == "agent" and grants.mounts:
            hidden += (*self._answers_in(grants.mounts), *unnamed(self._servers, set(grants.mounts)))
        spec = Spec(f"mcpyard-{self.run_id}-{role}-{next(self._numbers)}", role, grants, hidden, requirements)
        provider.note = self._note
        await provider.prepare(spec)
        if self._is_closed:
            raise YardError("The run has ended.")
        self._note(spec.id, role=role, provider=provider.name, state="creating")
        # Shielded, because a box that is given up half made is a box that nobody stops.
        self._starting.add(creating := asyncio.create_task(self._create(provider, spec)))
        creating.add_done_callback(self._starting.discard)
        sandbox = await asyncio.shield(creating)
        try:
            await sandbox.ready()
        except YardError:
            await self.release(sandbox, keep=True)
            raise
        return sandbox

    async def _create(self, provider: Provider, spec: Spec) -> TunnelSandbox:
        try:
            box = await provider.start(spec)
        except (OSError, YardError) as error:
            self._note(spec.id, state="failed")
            kind = PermanentError if isinstance(error, PermanentError) else YardError
            raise kind(f"The {provider.name} sandbox did not start: {error}") from error
        sandbox = self._live[spec.id] = TunnelSandbox(spec, provider, box)
        self._note(spec.id, state="running", **box.facts)
        return sandbox

    async def release(self, sandbox: Sandbox, *, keep: bool = False) -> None:
        """Stop a sandbox and save its log. Unless it is kept for diagnosis, remove it and check that."""
        assert isinstance(sandbox, TunnelSandbox)
        name = sandbox.spec.id
        await sandbox.stop()
        keep = keep and self._folder is not None
        if not keep:
            await self._remove(sandbox)
        if self._live.pop(name, None) and keep:
            self._kept.append(sandbox)
            self._note(name, state="stopped")
        if self._folder and ((log := sandbox.log) or keep):
            write_bytes(self._folder / "logs" / f"{name}.log", log)
        if len(self._kept) > MAX_KEPT:
            await self._remove(self._kept.popleft())

    async def _remove(self, sandbox: TunnelSandbox) -> None:
        state = "left"
        with suppress(YardError, OSError):  # It is stopped, and no score depends on its removal.
            await sandbox.box.remove()
            state = "removed" if await sandbox.box.is_gone() else "left"
        if sandbox.spec.id in self.entries:
            self._note(sandbox.spec.id, state=state)

    async def close(self) -> None:
        self._is_closed = True
        keep = self._keeps
        await asyncio.gather(*self._starting, return_exceptions=True)
        endings = [self.release(sandbox, keep=keep) for sandbox in list(self._live.values())]
        while self._kept and not keep:
            endings.append(self._remove(self._kept.pop()))
        for outcome in await asyncio.gather(*endings, return_exceptions=True):
            if outcome is not None:
                raise outcome

    def advice(self) -> Iterator[str]:
        """How to look at what this run has kept, and how to be rid of it."""
        standing = [sandbox for sandbox in self._kept if "inspect" in sandbox.facts]
        for sandbox in standing:
            yield f"Kept a stopped sandbox. To look at it: {sandbox.facts['inspect']}"
        if self._folder and (standing or any(sandbox.log for sandbox in self._kept)):
            yield f"The sandboxes' logs are in {self._folder / 'logs'}"
        if standing or any(entry["state"] == "left" for entry in self.entries.values()):
            yield "`mcpyard clean` removes the sandboxes that are left."

    def _note(self, name: str, **facts: Any) -> None:
        self.entries.setdefault(name, {"id": name}).update(facts)
        if facts["state"] in ("removed", "failed") and name not in self._gone:
            self._gone.append(name)
        while len(self._gone) > MAX_LISTED_REMOVED:
            entry = self.entries.pop(self._gone.popleft())
            if self._folder:
                append_json_line(self._folder / "resources-removed.jsonl", {"format": 1, **entry})
        if self._folder:
            record = {
                "format": 1,
                "run": self.run_id,
                "pid": os.getpid(),
                "sandboxes": [*self.entries.values()],
            }
            write_json(self._folder / "resources.json", record)
