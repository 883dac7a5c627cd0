"""The `vercel` provider. Its images are snapshots of a builder sandbox, so it needs no Docker or registry."""

import asyncio
import hashlib
import io
import math
import os
import secrets
import stat
import tarfile
import tempfile
import time
from contextlib import AbstractAsyncContextManager, aclosing, suppress
from datetime import timedelta
from functools import partial
from pathlib import Path
from subprocess import PIPE
from typing import Any

from vercel.sandbox import (
    NetworkPolicy,
    SandboxQueryByName,
    SandboxResources,
    SandboxRuntimeSession,
    Snapshot,
    SnapshotSource,
)

from mcpyard.errors import Notify, PermanentError, YardError
from mcpyard.files import write_bytes
from mcpyard.images.context import Recipe
from mcpyard.runner.sandboxes import host_files
from mcpyard.runner.sandboxes.config import Config, SandboxLimits
from mcpyard.runner.sandboxes.provider import (
    Found,
    ImageProvider,
    Spec,
    describe_missing_limits,
    guest_source,
    ignore_message,
)
from mcpyard.runner.sandboxes.vercel.box import VercelBox
from mcpyard.runner.sandboxes.vercel.command import Command
from mcpyard.runner.sandboxes.vercel.lease import Lease
from mcpyard.runner.sandboxes.vercel.login import Login
from mcpyard.runner.sandboxes.vercel.service import FAILURES, OWNER_TAG, VercelApi, retried, unless_missing

HANDOVER_BYTES = 2**20
"""About the most output that a reconnection fetches again."""
MAX_MOUNT_BYTES = 256 * 2**20
MEMORY_MB_PER_CPU = 2048
SNAPSHOT_LIFE = timedelta(days=7)

_UNPACK = "tar --no-same-owner -xzf /tmp/upload.tgz -C / && rm /tmp/upload.tgz"
_INSTALL = """
python3 -m pip install --quiet --no-cache-dir --target /opt/mcpyard -r /opt/context/requirements.txt
mv /opt/context/mcpyard /opt/mcpyard/mcpyard
rm -r /opt/context
python3 -m compileall -q /opt/mcpyard/mcpyard
"""


class Vercel(ImageProvider):
    """Runs each sandbox in a virtual machine of Vercel's, with all network traffic denied."""

    name = "vercel"

    def __init__(self, config: Config | None = None, notify: Notify = ignore_message) -> None:
        super().__init__(config, notify)
        self.base = self.config.vercel.base
        self._login = Login(self.config.vercel)

    async def unavailable(self) -> str | None:
        try:
            await self._login()
        except YardError as error:
            return str(error)
        return None

    async def missing_limits(self) -> str | None:
        return describe_missing_limits(self.name, ("memory_mb", "cpus"), "Each sandbox is its own machine.")

    async def find_image(self, tag: str) -> str | None:
        cache_file = await self._cache_file(tag)
        if not cache_file.exists():
            return None

        async with self._open_api() as api:
            snapshot = await unless_missing(
                partial(api.client.get_snapshot, snapshot_id=cache_file.read_text())
            )
        if snapshot is None or snapshot.status != "created":
            return None

        tomorrow_ms = (time.time() + 86400) * 1000  # A long run starts sandboxes from it to the end.
        if snapshot.expires_at and snapshot.expires_at <= tomorrow_ms:
            return None
        return snapshot.id

    async def build_image(self, recipe: Recipe, tag: str) -> str:
        with tempfile.TemporaryDirectory(prefix="mcpyard-build-") as folder:
            recipe.write(Path(folder))
            context = _archive({Path(folder): "/opt/context"}, set())

        name = f"mcpyard-{secrets.token_hex(4)}-builder"
        self.note(name, role="builder", provider=self.name, state="creating")
        async with self._open_api() as api:
            try:
                session = await api.create(name, image=self.base, network_policy=NetworkPolicy.allow_all())
                self.note(name, state="running")
                self.notify("  Installing the dependencies in a builder sandbox")
                snapshot = await _build(api, session, context)
            finally:
                is_removed = await _try_to_destroy(api, name)
                self.note(name, state="removed" if is_removed else "left")

        with suppress(YardError):  # Without a cache folder, the next run builds again.
            write_bytes(await self._cache_file(tag), snapshot.id.encode())
        return snapshot.id

    async def start(self, spec: Spec) -> VercelBox:
        image = spec.grants.image or await self.image(spec)
        settings: dict[str, Any] = {
            "resources": SandboxResources(vcpus=_vcpus(self.limits(spec))),
            "network_policy": NetworkPolicy.deny_all(),
        }
        if spec.grants.image:
            settings["image"] = image
        else:
            settings["source"] = SnapshotSource(snapshot_id=image)
        mounts = await asyncio.to_thread(_archive_mounts, spec) if spec.grants.mounts else None

        api = VercelApi(self._login, self.notify)
        lease = None
        try:
            with api.translated_errors():
                session = await api.create(spec.id, **settings)
                lease = Lease(api, session)
                if mounts is not None:
                    await _unpack(session, mounts)
                relay = await _start_relay(session, spec)
        except YardError:
            if lease is not None:
                await lease.aclose()
                await _try_to_destroy(api, spec.id)
            await api.client.aclose()
            raise
        api.outlast_outages(True)

        facts: dict[str, Any] = {
            "image": image,
            "limits": {"memory_mb": session.memory, "processes": None, "cpus": session.vcpus},
            "inspect": f"Vercel's dashboard, under {spec.id}",
        }
        if spec.grants.image:  # The API doesn't tell an image's own command.
            facts |= {"command": [], "workdir": session.cwd}
        return VercelBox(spec.id, facts, self._open_api, api, session, lease, relay)

    async def found(self) -> list[Found]:
        async with self._open_api() as api:
            return await retried(partial(_list_sandboxes, api))

    async def discard(self, name: str) -> None:
        async with self._open_api() as api:
            await api.destroy(name)

    def _open_api(self) -> AbstractAsyncContextManager[VercelApi]:
        return VercelApi.opened(self._login, self.notify)

    async def _cache_file(self, tag: str) -> Path:
        """Return the file that holds the id of a tag's snapshot, since a snapshot has no name."""
        credentials = await self._login()
        key = hashlib.sha256(f"{credentials.project_id} {tag}".encode()).hexdigest()[:24]
        cache_home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        return cache_home / "mcpyard/vercel-1" / key


def _vcpus(limits: SandboxLimits) -> int:
    """Return enough vCPUs for the limits on CPU and memory. Vercel takes one, or an even number."""
    vcpus = math.ceil(max(limits.cpus, limits.memory_mb / MEMORY_MB_PER_CPU))
    if vcpus > 1 and vcpus % 2 == 1:
        return vcpus + 1
    return vcpus


async def _build(api: VercelApi, session: SandboxRuntimeSession, context: bytes) -> Snapshot:
    """Install a build context in a builder, however long that takes, and return its snapshot."""
    api.outlast_outages(True)
    try:
        async with aclosing(Lease(api, session)) as lease:
            await _unpack(session, context, _INSTALL)
            return await session.snapshot(expiration=SNAPSHOT_LIFE)
    except FAILURES:
        if lease.why_lapsed:
            raise YardError(f"The builder sandbox was lost. {lease.why_lapsed}") from None
        raise
    finally:
        api.outlast_outages(False)


async def _start_relay(session: SandboxRuntimeSession, spec: Spec) -> Command:
    relay_source = Path(__file__).with_name("relay.py").read_text("utf-8")
    # An agent's relay never hands over: the agent could open the new pipe, and it runs only one episode.
    handover_bytes = math.inf if spec.role == "agent" else HANDOVER_BYTES
    arguments = ["-I", "-S", "-c", relay_source, guest_source(), str(handover_bytes)]
    env = {} if spec.grants.image else {"PYTHONPATH": "/opt/mcpyard"}
    return await Command.start(session, "python3", arguments, env=env, stdin=PIPE)


async def _list_sandboxes(api: VercelApi) -> list[Found]:
    found = []
    async for sandbox in api.client.query_sandboxes(query=SandboxQueryByName(name_prefix="mcpyard-")):
        if sandbox.tags and OWNER_TAG in sandbox.tags:
            stopped = sandbox.status in ("stopped", "failed", "aborted")
            found.append(Found(sandbox.name, sandbox.tags[OWNER_TAG], stopped))
    return found


async def _try_to_destroy(api: VercelApi, name: str) -> bool:
    """Remove a sandbox and return whether that worked. A failure must not hide an earlier error."""
    try:
        await api.destroy(name)
    except (YardError, *FAILURES):
        return False
    return True


async def _unpack(session: SandboxRuntimeSession, archive: bytes, then: str = "") -> None:
    """Unpack an archive and `then` run a script, as root, so that other programs can only read the files."""
    await retried(partial(session.fs.write_bytes, "/tmp/upload.tgz", archive))
    script = f"{_UNPACK} || exit\n{then}"
    command = await Command.start(session, "sh", ["-ec", script], sudo=True)
    while await command.read(2**16):
        pass
    if command.returncode:
        stderr = await command.read_errors()
        raise PermanentError(f"Setting up a Vercel sandbox failed:\n{stderr[-1500:].strip()}")


def _archive_mounts(spec: Spec) -> bytes:
    shown = host_files.outermost(spec.grants.mounts)
    covered = host_files.paths_to_cover(shown, spec.hidden)
    return _archive({path: str(path) for path in shown}, set(covered))


def _archive(places: dict[Path, str], left_out: set[Path]) -> bytes:
    """Return a tarball with each path at its place. Links stay links, so nothing else leaves this machine."""
    total_bytes = 0

    def checked(entry: tarfile.TarInfo) -> tarfile.TarInfo | None:
        nonlocal total_bytes
        if Path("/", entry.name) in left_out or entry.isdev():
            return None

        total_bytes += entry.size
        if total_bytes > MAX_MOUNT_BYTES:
            raise PermanentError(f"Mounts are copied to Vercel, and these pass {MAX_MOUNT_BYTES >> 20} MiB.")

        is_executable = entry.mode & stat.S_IXUSR
        entry.mode = 0o755 if is_executable else 0o644
        return entry

    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz", compresslevel=1) as archive:
        for path, place in places.items():
            archive.add(path, place, filter=checked)
    return packed.getvalue()
