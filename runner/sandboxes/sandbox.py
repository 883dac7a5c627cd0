"""The way into a started sandbox: run programs, put files, and carry connections in and out."""

import asyncio
import base64
import itertools
import json
import socket
from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Protocol, runtime_checkable
from weakref import WeakSet

from mcpyard.clock import awake_timeout
from mcpyard.errors import YardError
from mcpyard.grants import LOOPBACK
from mcpyard.masking import Mask
from mcpyard.runner.sandboxes.outbound import Outbound, proxy_variables
from mcpyard.runner.sandboxes.process import ProcessBox
from mcpyard.runner.sandboxes.provider import Box, Provider, Spec
from mcpyard.runner.sandboxes.tunnel import Channel, Tunnel
from mcpyard.sandboxing import DEFAULT_MAX_LINE, START_SECONDS, ImageDefaults, Process, SandboxGone
from mcpyard.streams import ConnectionHandler, Stream

KEPT_LOG_BYTES = 2**20
FLOOD_BYTES = 64 * 2**20

ChannelHandler = Callable[[Channel], Awaitable[object]]


@runtime_checkable
class RemoteBox(Protocol):
    """A box behind a service that can keep it waiting."""

    @property
    def is_held_up(self) -> bool:
        """Whether it is waiting out a rate limit or an outage."""


@runtime_checkable
class BlameUnclearBox(Protocol):
    """A box that can't always tell a failed connection from a sandbox that was ended from inside."""

    is_blame_unclear: bool
    """Whether a program inside could have caused its `fault`."""


class TunnelSandbox:
    """The client of the guest in one box. It implements `mcpyard.sandboxing.Sandbox`, which documents it."""

    def __init__(self, spec: Spec, provider: Provider, box: Box, mask: Mask) -> None:
        self.spec = spec
        self.box = box
        self.isolated = provider.isolates
        self.folder = ""
        self.flooded = asyncio.Event()
        self._provider = provider
        self._env = {**spec.grants.settings, **spec.grants.env}
        self._log = bytearray()
        self._remote_box = box if isinstance(box, RemoteBox) else None
        self.is_metered = self._remote_box is not None
        self._mask = mask

        self._fd_passing = box.fd_passing if isinstance(box, ProcessBox) else None
        self._passed_connections: WeakSet[asyncio.StreamWriter] = WeakSet()
        self._listeners: dict[int, ChannelHandler] = {}
        self._listener_numbers = itertools.count()

        self._tunnel = Tunnel(box.write, self._accept, first_number=1)
        self._reading = asyncio.gather(self._tunnel.run(box.output), self._read_log())

    @property
    def facts(self) -> dict[str, Any]:
        names = {"id": self.spec.id, "provider": self._provider.name}
        return names | self.box.facts | self.spec.grants.record()

    @property
    def image_defaults(self) -> ImageDefaults | None:
        facts = self.box.facts
        if "command" not in facts and "workdir" not in facts:
            return None
        return ImageDefaults(tuple(facts.get("command") or ()), facts.get("workdir"))

    @property
    def python(self) -> str:
        return self.box.python

    @property
    def fault(self) -> str:
        return self.box.fault

    @property
    def is_blame_unclear(self) -> bool:
        return isinstance(self.box, BlameUnclearBox) and self.box.is_blame_unclear

    @property
    def log(self) -> bytes:
        """The end of what its programs wrote to standard error, with the run's secrets masked."""
        text = self._mask(self._log.decode(errors="replace"))
        if len(self._log) == KEPT_LOG_BYTES:
            text = text[self._mask.longest :]  # The log was cut, perhaps in the middle of a secret.
        return text.encode()

    @property
    def last_words(self) -> str:
        lines = self.log[-2000:].decode(errors="replace").strip().splitlines()
        return "\n".join(lines[-5:])

    @property
    def users_folder(self) -> str | None:
        if not self._provider.has_our_paths:
            return None

        folder = Path.cwd()
        if not self.isolated:
            return str(folder)
        for mount in self.spec.grants.mounts:
            if mount.is_relative_to(folder) or folder.is_relative_to(mount):
                return str(folder)
        return None

    def is_held_up(self) -> bool:
        return self._remote_box is not None and self._remote_box.is_held_up

    async def ready(self) -> None:
        """Wait for the guest's first answer, furnish it and offer the allowed hosts, or raise `YardError`."""
        try:
            async with awake_timeout(START_SECONDS, self.is_held_up):
                answer = await self._ask("hello")
        except OSError:
            await self.stop()  # Only then is its log complete.
            raise YardError(f"The {self._provider.name} sandbox did not start. {self.last_words}") from None
        self.folder = answer["folder"]

        try:
            await self._provider.furnish(self.spec, self)
        except OSError as error:
            raise YardError(f"The {self._provider.name} sandbox can't be given its files: {error}") from error

        if self.spec.grants.hosts and self.isolated:
            try:
                await self._offer_hosts()
            except OSError as error:
                raise YardError(
                    f"The {self._provider.name} sandbox can't offer its hosts: {error}"
                ) from error

    async def put(self, files: Mapping[str, bytes]) -> None:
        encoded = {name: base64.b64encode(data).decode() for name, data in files.items()}
        await self._ask("put", files=encoded)

    async def spawn(
        self,
        argv: Sequence[str],
        env: Mapping[str, str] | None = None,
        *,
        cwd: str | None = None,
        stdin: bool = True,
        max_line: int = DEFAULT_MAX_LINE,
    ) -> Process:
        variables = {**self._env, **(env or {})}
        channel, answer = await self._open("spawn", max_line, argv=argv, env=variables, cwd=cwd, stdin=stdin)
        return Process(channel, answer.get("pid", 0))

    async def wait(self, process: Process) -> int:
        answer = await self._ask("wait", pid=process.pid)
        status = answer.get("status")
        return status if isinstance(status, int) else 1

    async def cpu_wait(self) -> float:
        answer = await self._ask("cpu_wait")
        seconds = answer.get("seconds")
        return seconds if isinstance(seconds, float) else 0.0

    async def hang_up(self, process: Process, patience: float) -> None:
        await self._ask("hang_up", pid=process.pid, patience=patience)

    async def dial(self, address: str | int) -> Stream:
        connection = None
        if isinstance(address, str):
            connection = await self.direct_connection(address)
        if connection is None:
            channel, _ = await self._open("dial", address=address)
            return channel.reader, channel

        reader, writer = await asyncio.open_unix_connection(sock=connection)
        self._passed_connections.add(writer)
        return reader, writer

    async def direct_connection(self, path: str) -> socket.socket | None:
        if self._fd_passing is None:
            return None
        ticket = self._fd_passing.new_ticket()
        await self._ask("pass_connection", path=path, ticket=ticket)
        return self._fd_passing.take(ticket)

    async def listen(self, handler: ConnectionHandler) -> int:
        if self._fd_passing is None:
            return await self._listen(lambda channel: handler(channel.reader, channel))
        ticket = self._fd_passing.new_ticket()
        await self._ask("pass_listener", ticket=ticket)
        return await self._fd_passing.serve(ticket, handler)

    async def stop(self) -> None:
        for writer in self._passed_connections:
            writer.close()
        await self.box.stop()
        await asyncio.wait([self._reading], timeout=2)

    async def _listen(self, handler: ChannelHandler, port: int = 0) -> int:
        listener = next(self._listener_numbers)
        self._listeners[listener] = handler
        answer = await self._ask("listen", listener=listener, port=port)
        return int(answer["port"])

    async def _offer_hosts(self) -> None:
        """Open each allowed loopback port inside, and a proxy for the other allowed hosts."""
        allowed = self.spec.grants.addresses()
        outbound = Outbound(allowed, lambda text: self._add_to_log(f"mcpyard: {text}\n".encode()))

        loopback = {address.port: address for address in sorted(allowed) if address.host in LOOPBACK}
        for port, address in loopback.items():
            await self._listen(partial(outbound.forward, address), port)

        proxy_port = await self._listen(outbound.proxy)
        self._env |= proxy_variables(proxy_port)

    async def _open(
        self, operation: str, max_line: int = DEFAULT_MAX_LINE, **arguments: Any
    ) -> tuple[Channel, dict[str, Any]]:
        """Call one of the guest's operations, and return its channel and its answer."""
        encoded = json.dumps(arguments).encode()
        channel = self._tunnel.open(operation, max_line)
        channel.write(b"%d\n%b" % (len(encoded), encoded))

        try:
            answer = dict(json.loads(await channel.reader.readline()))
        except (ValueError, TypeError, RecursionError):
            raise SandboxGone("the sandbox has stopped") from None
        if "error" in answer:
            raise OSError(answer["error"])
        return channel, answer

    async def _ask(self, operation: str, **arguments: Any) -> dict[str, Any]:
        _, answer = await self._open(operation, **arguments)
        return answer

    async def _accept(self, channel: Channel, listener: Any) -> None:
        """Serve a connection that a program inside has made to one of our ports."""
        try:
            if isinstance(listener, int) and listener in self._listeners:
                await self._listeners[listener](channel)
        finally:
            channel.close()

    async def _read_log(self) -> None:
        total = 0
        while data := await self.box.log.read(2**16):
            self._add_to_log(data)
            total += len(data)
            if total > FLOOD_BYTES:
                self.flooded.set()

    def _add_to_log(self, data: bytes) -> None:
        self._log += data
        del self._log[:-KEPT_LOG_BYTES]
