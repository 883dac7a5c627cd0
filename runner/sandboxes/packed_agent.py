"""Carry an agent to a Ray node, with the files of its working folder, and prove that it is the same there."""

import json
import os
import pickle
import re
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
    """An agent's options and files, and the identity that it must have once a node has set it up."""

    pickled: bytes
    identity: dict[str, Any]
    working_folder: Path
    files: PackedFiles

    @classmethod
    def pack(cls, agent: Agent, guard: MountGuard) -> Self:
        return cls(pickle.dumps(agent), _identity(agent, guard), Path.cwd(), _packed_mounts(agent, guard))

    def unpack(self, root: str, guard: MountGuard) -> Agent:
        """Change to the agent's working folder on this node, and return the agent.

        The node's own folder serves if it has the same files. Otherwise the sent ones go under `root`.
        Raise `YardError` if the agent still differs, because a missing file could give it a false 0.
        """
        with suppress(OSError, YardError):
            os.chdir(self.working_folder)
            return self._load("", guard)

        root = os.path.realpath(root)
        self.files.unpack(root)
        os.chdir(root + str(self.working_folder))
        agent = self._load(root, guard)
        self._refuse_full_paths(agent)
        return agent

    def _refuse_full_paths(self, agent: Agent) -> None:
        """Raise `YardError` if the command, a variable or a link names a sent path as it used to be."""
        grants = agent.grants
        texts = [agent.name, *grants.settings.values(), *grants.env.values(), *self.files.links.values()]
        all_text = "\n".join(texts)
        for place in self._moved_places():
            # A path below the working folder may lead to something that isn't sent, such as a venv.
            if _is_named(place, all_text, or_below=place != self.working_folder):
                raise YardError(
                    f"The agent's command, a variable or a link names {place} by its full path, but the "
                    "files that are sent go to another folder. Use a relative path."
                )

    def _moved_places(self) -> list[Path]:
        """Return each sent path, and the folders above it up to the working folder."""
        sent = {*self.files.files, *self.files.folders, *self.files.links}
        places = set(sent)
        for path in sent:
            places.update(folder for folder in path.parents if folder.is_relative_to(self.working_folder))
        return sorted(places, reverse=True)

    def _load(self, root: str, guard: MountGuard) -> Agent:
        """Set the agent up in the current folder, or raise `YardError` if it isn't the same agent here."""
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


def _is_named(path: Path, text: str, *, or_below: bool) -> bool:
    """Return whether a text names a path, and not just a longer one that starts the same way."""
    if str(path) not in text:  # This saves compiling a pattern for each of thousands of files.
        return False
    ending = r"(?![\w.-])" if or_below else r"/?(?![\w./-])"
    return re.search(re.escape(str(path)) + ending, text) is not None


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

    The values of secret variables are left out, because each node may have its own key.
    """
    mounts = checked_mounts(guard, agent.grants)
    identity = agent.identity() | {name: content.secret for name, content in mounts.items()}
    root_in_json = json.dumps(root).strip('"')
    return dict(json.loads(json.dumps(identity).replace(root_in_json, "")))
