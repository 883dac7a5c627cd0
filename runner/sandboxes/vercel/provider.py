"""Images are snapshots of a builder sandbox, so nothing needs Docker or a registry."""

import asyncio
import hashlib
import io
import math
import os
import secrets
import tarfile
import tempfile
import time
from contextlib import suppress
from datetime import timedelta
from functools import partial
from pathlib import Path
from subprocess import PIPE, STDOUT
from typing import Any

from vercel.sandbox import (
    NetworkPolicy,
    SandboxQueryByName,
    SandboxResources,
    SandboxRuntimeSession,
    SnapshotSource,
)

from mcpyard.errors import PermanentError, YardError
from mcpyard.files import write_bytes
from mcpyard.images.context import Recipe
from mcpyard.runner.sandboxes import host_files
from mcpyard.runner.sandboxes.provider import Found, ImageProvider, Spec, guest_source
from mcpyard.runner.sandboxes.vercel.box import VercelBox
from mcpyard.runner.sandboxes.vercel.login import Login
from mcpyard.runner.sandboxes.vercel.service import OWNER_TAG, Service, retried, unless_missing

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
    name = "vercel"

    def __init__(self, *settings: Any) -> None:
        super().__init__(*settings)
        self.base, self._login = self.config.vercel.base, Login(self.config.vercel)

    async def unavailable(self) -> str | None:
        try:
            await self._login()
        except YardError as error:
            return str(error)
        return None

    async def find_image(self, tag: str) -> str | None:
        if not (memo := await self._memo(tag)).exists():
            return None
        async with Service.opened(self._login) as api:
            snapshot = await unless_missing(partial(api.client.get_snapshot, snapshot_id=memo.read_text()))
        tomorrow_ms = (time.time() + 86400) * 1000  # A long run starts sandboxes from it to the end.
        usable = snapshot and snapshot.status == "created" and (snapshot.expires_at or math.inf) > tomorrow_ms
        return snapshot.id if snapshot and usable else None

    async def _memo(self, tag: str) -> Path:
        """Where this machine notes the snapshot of a tag, since a snapshot has no name."""
        key = hashlib.sha256(f"{(await self._login()).project_id} {tag}".encode()).hexdigest()[:24]
        return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "mcpyard/vercel-1" / key

    async def build_image(self, recipe: Recipe, tag: str) -> str:
        with tempfile.TemporaryDirectory(prefix="mcpyard-build-") as folder:
            recipe.write(Path(folder))
            context = _archive({Path(folder): "/opt/context"}, set())
        name, ending = f"mcpyard-{secrets.token_hex(4)}-builder", "left"
        self.note(name, role="builder", provider=self.name, state="creating")
        async with Service.opened(self._login) as api:
            try:
                session = await api.create(name, image=self.base, network_policy=NetworkPolicy.allow_all())
                self.note(name, state="running")
                self.notify("  Installing the dependencies in a builder sandbox")
                await _unpack(session, context, _INSTALL)
                snapshot = await session.snapshot(expiration=SNAPSHOT_LIFE)
            finally:
                with suppress(YardError), api.explained():
                    await api.destroy(name)
                    ending = "removed"
                self.note(name, state=ending)
        with suppress(YardError):  # Without a cache folder, the next run builds again.
            write_bytes(await self._memo(tag), snapshot.id.encode())
        return snapshot.id

    async def start(self, spec: Spec) -> VercelBox:
        image = spec.grants.image or await self.image(spec)
        origin = {"image": image} if spec.grants.image else {"source": SnapshotSource(snapshot_id=image)}
        mounts = await asyncio.to_thread(_mounts, spec) if spec.grants.mounts else None
        limits, api = self.limits(spec), Service(self._login)
        cpus = math.ceil(max(limits.cpus, limits.memory_mb / MEMORY_MB_PER_CPU))
        size = SandboxResources(vcpus=cpus + (cpus > 1 and cpus % 2))  # One, or an even number.
        session = None
        try:
            with api.explained():
                session = await api.create(
                    spec.id, resources=size, network_policy=NetworkPolicy.deny_all(), **origin
                )
                if mounts:
                    await _unpack(session, mounts)
                relay = await session.create_process(
                    "python3",
                    [
                        "-I",
                        "-S",
                        "-c",
                        Path(__file__).with_name("relay.py").read_text("utf-8"),
                        guest_source(),
                    ],
                    env={} if spec.grants.image else {"PYTHONPATH": "/opt/mcpyard"},
                    stdin=PIPE,
                    stderr=STDOUT,
                )
        except YardError:
            with suppress(YardError), api.explained():
                if session:
                    await api.destroy(spec.id)
            await api.client.aclose()
            raise
        box = VercelBox(spec.id, self._login, api, session, relay)
        held = {"memory_mb": session.memory, "processes": None, "cpus": session.vcpus}
        box.facts = {"image": image, "limits": held, "inspect": f"Vercel's dashboard, under {spec.id}"}
        if spec.grants.image:  # The API doesn't tell an image's own command.
            box.facts |= {"command": [], "workdir": session.cwd}
        return box

    async def found(self) -> list[Found]:
        async def listing() -> list[Found]:
            return [
                Found(each.name, each.tags[OWNER_TAG], each.status in ("stopped", "failed", "aborted"))
                async for each in api.client.query_sandboxes(query=SandboxQueryByName(name_prefix="mcpyard-"))
                if each.tags and OWNER_TAG in each.tags
            ]

        async with Service.opened(self._login) as api:
            return await retried(listing)

    async def discard(self, name: str) -> None:
        async with Service.opened(self._login) as api:
            await api.destroy(name)


async def _unpack(session: SandboxRuntimeSession, archive: bytes, then: str = "") -> None:
    """As root, so that the sandbox's programs can only read what it holds."""
    await retried(partial(session.fs.write_bytes, "/tmp/upload.tgz", archive))
    done = await session.run_process(
        "sh", ["-ec", f"{_UNPACK} || exit\n{then}"], sudo=True, capture_output=True
    )
    if done.returncode:
        raise PermanentError(f"Setting up a Vercel sandbox failed:\n{(done.stderr or '')[-1500:].strip()}")


def _mounts(spec: Spec) -> bytes:
    shown = host_files.outermost(spec.grants.mounts)
    covered = host_files.covers(shown, [*spec.hidden, *host_files.installed_copies()])
    return _archive({path: str(path) for path in shown}, set(covered))


def _archive(places: dict[Path, str], left_out: set[Path]) -> bytes:
    """Links stay links, so nothing outside the named paths leaves this machine."""
    packed, size = io.BytesIO(), 0

    def readable(entry: tarfile.TarInfo) -> tarfile.TarInfo | None:
        nonlocal size
        if Path("/", entry.name) in left_out or entry.isdev():
            return None
        if (size := size + entry.size) > MAX_MOUNT_BYTES:
            raise PermanentError(f"Mounts are copied to Vercel, and these pass {MAX_MOUNT_BYTES >> 20} MiB.")
        entry.mode = 0o755 if entry.mode & 0o100 else 0o644
        return entry

    with tarfile.open(fileobj=packed, mode="w:gz", compresslevel=1) as archive:
        for path, place in places.items():
            archive.add(path, place, filter=readable)
    return packed.getvalue()
