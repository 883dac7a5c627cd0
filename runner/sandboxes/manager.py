"""The sandboxes of one run: written down before they exist, stopped however the run ends."""

import asyncio
import itertools
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from mcpyard.errors import PermanentError, YardError
from mcpyard.files import write_bytes
from mcpyard.grants import NO_GRANTS, Grants
from mcpyard.images.context import requirements_beside
from mcpyard.masking import Mask
from mcpyard.runner.sandboxes.choice import Providers, for_image
from mcpyard.runner.sandboxes.mount_guard import MountGuard
from mcpyard.runner.sandboxes.provider import Provider, Spec, notes_going_to
from mcpyard.runner.sandboxes.record import SandboxRecord
from mcpyard.runner.sandboxes.sandbox import TunnelSandbox
from mcpyard.sandboxing import Role, Sandbox
from mcpyard.task import Task

MAX_KEPT = 5
"""How many stopped sandboxes a failed run keeps. They are its last ones."""

_AGENT_ROLES = ("agent", "scripted-agent")


class SandboxManager:
    """Starts a run's sandboxes on the right provider, and keeps the record of them in its folder."""

    def __init__(
        self, providers: Providers, folder: Path | None = None, guard: MountGuard | None = None
    ) -> None:
        self.providers = providers
        self.mask = Mask()
        """Pass all that is saved or shown through it. It knows each value that a sandbox was granted."""
        self._folder = folder
        self._guard = guard or MountGuard(output=folder)
        self._record = SandboxRecord(folder)
        self._numbers = itertools.count(1)

        self._starting: set[asyncio.Task[TunnelSandbox]] = set()
        self._live: dict[str, TunnelSandbox] = {}
        self._kept: deque[TunnelSandbox] = deque()
        self._keeps_at_close = False
        self._is_closed = False

    @property
    def entries(self) -> dict[str, dict[str, Any]]:
        """What resources.json says about each sandbox, by id."""
        return self._record.entries

    def hide(self, task: Task) -> None:
        """Keep a task's files out of every sandbox that starts from now on."""
        self._guard.hide(task)

    def keep_for_diagnosis(self) -> None:
        """Leave the run's last sandboxes stopped when it ends, and don't remove them."""
        self._keeps_at_close = True

    async def start(
        self, role: Role, grants: Grants = NO_GRANTS, *, environment_file: Path | None = None
    ) -> TunnelSandbox:
        """Start a sandbox, or raise `YardError`. An image gets the requirements of `environment_file`."""
        provider = await self._provider_for(role, grants)
        self.mask.add(grants.env)

        name = f"mcpyard-{self._record.run_id}-{role}-{next(self._numbers)}"
        requirements = requirements_beside(environment_file) if provider.runs_images else ()
        sees_all_our_files = provider.has_our_paths and not provider.isolates
        hidden = () if sees_all_our_files else self._guard.hidden_from(role, grants.mounts)
        spec = Spec(name, role, grants, hidden, requirements)
        with notes_going_to(self._record):
            await provider.prepare(spec)
        if self._is_closed:
            raise YardError("The run has ended.")

        self._record.update(name, role=role, provider=provider.name, state="creating")
        creating = asyncio.create_task(self._create(provider, spec))
        self._starting.add(creating)
        creating.add_done_callback(self._starting.discard)
        # Shielded, because a box that is given up half made is a box that nobody stops.
        sandbox = await asyncio.shield(creating)

        try:
            await sandbox.ready()
        except YardError:
            await self.release(sandbox, keep=True)
            raise
        return sandbox

    def is_environment_held_up(self) -> bool:
        return any(each.is_held_up() for each in self._live.values() if each.spec.role not in _AGENT_ROLES)

    async def release(self, sandbox: Sandbox, *, keep: bool = False) -> None:
        """Stop a sandbox and save its log. Remove it too, unless it is to be kept for diagnosis."""
        assert isinstance(sandbox, TunnelSandbox), "only a sandbox that `start` gave can be released"
        name = sandbox.spec.id
        is_kept = keep and self._folder is not None

        await sandbox.stop()
        if not is_kept:
            await self._remove(sandbox)

        was_live = self._live.pop(name, None) is not None
        if was_live and is_kept:
            self._kept.append(sandbox)
            self._record.update(name, state="stopped")

        log = sandbox.log
        if self._folder is not None and (log or is_kept):
            write_bytes(self._folder / "logs" / f"{name}.log", log)

        if len(self._kept) > MAX_KEPT:
            await self._remove(self._kept.popleft())

    async def close(self) -> None:
        """Stop every sandbox, and remove them all unless `keep_for_diagnosis` was called."""
        self._is_closed = True
        await asyncio.gather(*self._starting, return_exceptions=True)

        endings = [self.release(sandbox, keep=self._keeps_at_close) for sandbox in self._live.values()]
        if not self._keeps_at_close:
            endings += [self._remove(sandbox) for sandbox in self._kept]
            self._kept.clear()

        # One that fails must not leave the others running, so its error waits for them.
        for error in await asyncio.gather(*endings, return_exceptions=True):
            if error is not None:
                raise error

    def advice(self) -> Iterator[str]:
        """Yield lines that say how to look at what this run has kept, and how to remove it."""
        inspectable = [sandbox for sandbox in self._kept if "inspect" in sandbox.facts]
        for sandbox in inspectable:
            yield f"Kept a stopped sandbox. To look at it: {sandbox.facts['inspect']}"

        has_logs = any(sandbox.log for sandbox in self._kept)
        if self._folder is not None and (inspectable or has_logs):
            yield f"The sandboxes' logs are in {self._folder / 'logs'}"

        has_leftovers = any(entry["state"] == "left" for entry in self.entries.values())
        if inspectable or has_leftovers:
            yield "`mcpyard clean` removes the sandboxes that are left."

    async def _provider_for(self, role: Role, grants: Grants) -> Provider:
        provider = self.providers.agent if role in _AGENT_ROLES else self.providers.environment
        if not grants.image or provider.runs_images:
            return provider
        if role == "server":
            return await for_image(provider)
        raise PermanentError(f"A {provider.name} sandbox can't start from the image {grants.image}.")

    async def _create(self, provider: Provider, spec: Spec) -> TunnelSandbox:
        try:
            with notes_going_to(self._record):
                box = await provider.start(spec)
        except (OSError, YardError) as error:
            self._record.update(spec.id, state="failed")
            error_class = PermanentError if isinstance(error, PermanentError) else YardError
            raise error_class(f"The {provider.name} sandbox did not start: {error}") from error

        sandbox = TunnelSandbox(spec, provider, box, self.mask)
        self._live[spec.id] = sandbox
        self._record.update(spec.id, state="running", **box.facts)
        return sandbox

    async def _remove(self, sandbox: TunnelSandbox) -> None:
        """Remove a stopped sandbox, and record whether it is really gone."""
        state = "left"
        with suppress(YardError, OSError):  # No score depends on its removal.
            await sandbox.box.remove()
            if await sandbox.box.is_gone():
                state = "removed"

        if sandbox.spec.id in self.entries:
            self._record.update(sandbox.spec.id, state=state)
