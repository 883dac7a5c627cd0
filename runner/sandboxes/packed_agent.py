"""Carry an agent to a Ray node, with the files of its working folder, and prove that it is the same there."""

import json
import os
import pickle
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from mcpyard.bundles import MAX_SENT_BYTES, PackedFiles, is_small_enough
from mcpyard.errors import InputError, YardError
from mcpyard.interfaces import Agent
from mcpyard.runner.sandboxes.mount_digests import shown_entries
from mcpyard.runner.sandboxes.mount_guard import MountGuard
from mcpyard.runner.sandboxes.run_inputs import checked_mounts


@dataclass(frozen=True)
class PackedAgent:
    """An agent as its user described it, and what that description must come to on a node."""

    pickled: bytes
    identity: dict[str, Any]
    working_folder: Path
    files: PackedFiles

    @classmethod
    def pack(cls, agent: Agent, guard: MountGuard) -> Self:
        return cls(pickle.dumps(agent), _identity(agent, guard), Path.cwd(), _packed_mounts(agent, guard))

    def unpack(self, root: str, guard: MountGuard) -> Agent:
        """Return the agent, and change to its working folder: this machine's own, or a copy under `root`.

        Raise `YardError` if it is the same in neither. With a file missing it could score a false 0.
        """
        with suppress(OSError, YardError):
            os.chdir(self.working_folder)
            return self._load("", guard)

        root = os.path.realpath(root)
        self.files.unpack(root)
        os.chdir(root + str(self.working_folder))
        return self._load(root, guard)

    def _load(self, root: str, guard: MountGuard) -> Agent:
        try:
            agent: Agent = pickle.loads(self.pickled)
            identity = _identity(agent, guard, root)
        except InputError as error:
            raise YardError(f"The agent can't be set up there: {error}") from None

        for key in self.identity | identity:
            if identity.get(key) != self.identity.get(key):
                raise YardError(
                    f"The agent is not the same there: {key}. Put its files at the same path on each node. "
                    f"Up to {MAX_SENT_BYTES >> 20} MiB are sent for you, if they lie in the working folder "
                    "and are named by relative paths."
                )
        return agent


def _packed_mounts(agent: Agent, guard: MountGuard) -> PackedFiles:
    """Return the mounts in the working folder, apart from a venv. If they are too large, return none."""
    working_folder = Path.cwd()
    paths = []
    for listing in guard.listings(agent.grants.mounts):
        is_part_of_venv = (listing.root.parent / "pyvenv.cfg").is_file()
        if listing.root.is_relative_to(working_folder) and not is_part_of_venv:
            paths += [Path(name) for name, _ in shown_entries(listing, frozenset())]

    files = PackedFiles(folders={working_folder})
    with suppress(OSError):  # A node that needs the copy will find that it differs.
        if is_small_enough(paths):
            for path in paths:
                files.add(path, path)
    return files


def _identity(agent: Agent, guard: MountGuard, root: str = "") -> dict[str, Any]:
    """Return what must be the same on each node, with `root` taken off each path.

    A secret variable may differ: it can be the node's own.
    """
    mounts = checked_mounts(guard, agent.grants)
    identity = agent.identity() | {name: content.secret for name, content in mounts.items()}
    root_in_json = json.dumps(root).strip('"')
    return dict(json.loads(json.dumps(identity).replace(root_in_json, "")))
