"""Before a run starts: check the agent's mounts, and take stock of all that its sandboxes will be given."""

import hashlib
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache, partial
from importlib.metadata import distributions
from pathlib import Path

from anyio import to_thread

from mcpyard.env_server.task_models import checked_services
from mcpyard.errors import InputError, YardError
from mcpyard.grants import Grants
from mcpyard.interfaces import Agent
from mcpyard.masking import Mask
from mcpyard.reports.inputs import Input, RunInputs
from mcpyard.runner.sandboxes.choice import SandboxChoice, for_image
from mcpyard.runner.sandboxes.host_files import site_folders
from mcpyard.runner.sandboxes.mount_digests import changed_since, mount_digest
from mcpyard.runner.sandboxes.mount_guard import MountGuard
from mcpyard.runner.sandboxes.provider import ignore_message
from mcpyard.server_files import foreign_servers, server_grants
from mcpyard.task import Task


async def checked_inputs(
    guard: MountGuard, agent: Agent, tasks: Sequence[Task], sandbox: SandboxChoice
) -> RunInputs:
    """Return a run's inputs, or raise `InputError` for a forbidden mount or a model with no service."""
    is_oracle = agent.name == "oracle"  # It talks to the user's facts and rules, and not to its model.
    services = checked_services(tasks, with_user=not is_oracle)

    grants = agent.grants
    # In a thread, so that Ctrl-C needn't wait for a large mount.
    agent_inputs = await to_thread.run_sync(checked_mounts, guard, grants, abandon_on_cancel=True)
    servers = await to_thread.run_sync(_server_inputs, guard, tasks, abandon_on_cancel=True)
    for name, value in grants.env.items():
        agent_inputs[f"the value of {name}"] = Input(value)

    images = {grants.image}
    for task in tasks:
        images.update(server.image for server in foreign_servers(task.environment))
    image_ids = await _image_ids(filter(None, images), sandbox)

    packages = {}
    if not agent.trusted and grants.image is None:
        packages = _package_hashes()
    return RunInputs(agent_inputs, servers, image_ids, packages, services)


def checked_mounts(guard: MountGuard, grants: Grants) -> dict[str, Input]:
    """Return the content of each of an agent's mounts, or raise `InputError` for one that it may not see."""
    guard.check(grants.mounts)
    inputs = {}
    mask = Mask(grants.env)
    for listing in guard.listings(grants.mounts):
        name = mask(f"the mount {listing.root}")
        digest = mount_digest(listing, frozenset())
        inputs[name] = Input(digest, partial(changed_since, listing, frozenset()))
    return inputs


def _server_inputs(guard: MountGuard, tasks: Sequence[Task]) -> dict[str, Input]:
    """Return the content of what each task's servers mount, apart from what is covered there."""
    digest_of = cache(mount_digest)

    @cache
    def content(mounts: tuple[Path, ...]) -> Input:
        hidden = frozenset(str(path.resolve()) for path in guard.hidden_from("server", mounts))
        shown = [(listing, hidden.intersection(listing.entries)) for listing in guard.listings(mounts)]
        digests = sorted(digest_of(listing, covered) for listing, covered in shown)

        def changed_files(moment: float) -> list[Path]:
            return [file for listing, covered in shown for file in changed_since(listing, covered, moment)]

        return Input(hashlib.sha256(" ".join(digests).encode()).hexdigest(), changed_files)

    inputs = {}
    for task in tasks:
        mounts: list[Path] = []
        for server in foreign_servers(task.environment):
            with suppress(InputError):  # Starting the server reports a wrong mount.
                mounts += server_grants(server, task.folder.resolve()).mounts
        if mounts:
            inputs[task.name] = content(tuple(mounts))
    return inputs


def _package_hashes() -> dict[str, str]:
    """Return a hash of each package that is installed beside mcpyard, which a local sandbox shows too.

    An installer lists the hash of each of a package's files in RECORD, so the files need not be read.
    """
    hashes: dict[str, str] = {}
    for package in distributions(path=[str(folder) for folder in site_folders()]):
        record = package.read_text("RECORD")
        if record is not None and package.name != "mcpyard":  # A sandbox doesn't show mcpyard itself.
            hashes.setdefault(package.name, hashlib.sha256(record.encode()).hexdigest())
    return hashes


async def _image_ids(names: Iterable[str], sandbox: SandboxChoice) -> dict[str, str]:
    """Return the id of each image that is known on this machine. Starting a sandbox reports the others."""
    ids = {}
    for name in sorted(names):
        with suppress(InputError, YardError):
            providers = await sandbox.providers(trusted=True, notify=ignore_message)
            provider = await for_image(providers.agent)
            if image_id := await provider.image_id(name):
                ids[name] = image_id
    return ids
