"""The way into a started sandbox: run programs, put files, and carry connections in and out."""

import asyncio
import base64
import itertools
import json
from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any
from weakref import WeakSet

from mcpyard.errors import YardError
from mcpyard.grants import LOOPBACK
from mcpyard.masking import Mask
from mcpyard.runner.sandboxes.outbound import Outbound, proxy_variables
from mcpyard.runner.sandboxes.process import ProcessBox
from mcpyard.runner.sandboxes.provider import Box, Provider, Spec
from mcpyard.runner.sandboxes.tunnel import FRAME_BYTES, Channel, Tunnel
from mcpyard.sandboxing import START_SECONDS, ImageDefaults, Process, SandboxGone
from mcpyard.streams import ConnectionHandler, Stream
from mcpyard.waiting import within

KEPT_LOG_BYTES = 2**20
FLOOD_BYTES = 64 * 2**20


class TunnelSandbox:
    def __init__(self, spec: Spec, provider: Provider, box: Box) -> None:
        self.spec, self.provider, self.box = spec, provider.name, box
        self.isolated = provider.isolates
        self.folder = ""
        """The scratch folder inside, where programs start."""
        self._log = bytearray()
        self._env = dict(spec.grants.env)
        self.flooded = asyncio.Event()
        self._handlers: dict[int, Callable[[Channel], Awaitable[object]]] = {}
        self._handed_over: WeakSet[asyncio.StreamWriter] = WeakSet()
        self._names = itertools.count()
        self._tunnel = Tunnel(box.write, self._accept, first_number=1)
        self._running = asyncio.gather(self._tunnel.run(box.output), self._keep_log())

    @property
    def facts(self) -> dict[str, Any]:
        return {"id": self.spec.id, "provider": self.provider, **self.box.facts, **self.spec.grants.record()}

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
    def log(self) -> bytes:
        """The end of what its programs wrote to standard error, with granted values masked."""
        mask = Mask(self.spec.grants.env)
        cut_secret = mask.longest if len(self._log) == KEPT_LOG_BYTES else 0
        return mask(self._log.decode(errors="replace"))[cut_secret:].encode()

    @property
    def last_words(self) -> str:
        return "\n".join(self.log[-2000:].decode(errors="replace").strip().splitlines()[-5:])

    @property
    def users_folder(self) -> str | None:
        """The user's working folder, if it exists inside, so that a command's relative paths work."""
        here = Path.cwd()
        near = (mount.is_relative_to(here) or here.is_relative_to(mount) for mount in self.spec.grants.mounts)
        return str(here) if not self.isolated or any(near) else None

    async def ready(self) -> None:
        try:
            self.folder = (await within(START_SECONDS, self._ask("hello")))["folder"]
        except OSError:
            await self.stop()  # Only then is its log complete.
            raise YardError(f"The {self.provider} sandbox did not start. {self.last_words}") from None
        if self.spec.grants.hosts and self.isolated:
            try:
                await self._open_ways_out()
            except OSError as error:
                raise YardError(f"The {self.provider} sandbox can't offer its hosts: {error}") from error

    async def put(self, files: Mapping[str, bytes]) -> None:
        """Write files, named from the scratch folder."""
        await self._ask("put", files={name: base64.b64encode(data).decode() for name, data in files.items()})

    async def spawn(
        self,
        argv: Sequence[str],
        env: Mapping[str, str] | None = None,
        *,
        cwd: str | None = None,
        stdin: bool = True,
        max_line: int = FRAME_BYTES,
    ) -> Process:
        """Raise `OSError` if the program can't be started."""
        env = {**self._env, **(env or {})}
        channel, answer = await self._open("spawn", max_line, argv=argv, env=env, cwd=cwd, stdin=stdin)
        return Process(channel, answer.get("pid", 0))

    async def wait(self, process: Process) -> int:
        """The exit status, or minus the signal that killed it."""
        status = (await self._ask("wait", pid=process.pid)).get("status")
        return status if isinstance(status, int) else 1

    async def hang_up(self, process: Process, patience: float) -> None:
        """End a program gently: close its input, send SIGTERM after `patience` and SIGKILL 5 s later."""
        await self._ask("hang_up", pid=process.pid, patience=patience)

    async def dial(self, address: str | int) -> Stream:
        """Connect to a Unix socket or a loopback port inside."""
        if isinstance(address, str) and isinstance(self.box, ProcessBox) and (hatch := self.box.hatch):
            ticket = next(hatch.tickets)
            await self._ask("hand_over", address=address, ticket=ticket)
            reader, writer = await asyncio.open_unix_connection(sock=hatch.take(ticket))
            self._handed_over.add(writer)
            return reader, writer
        channel, _ = await self._open("dial", address=address)
        return channel.reader, channel

    async def listen(self, handler: ConnectionHandler) -> int:
        """Open a loopback port inside whose connections are served out here."""
        return await self._listen(lambda channel: handler(channel.reader, channel))

    async def stop(self) -> None:
        for writer in self._handed_over:
            writer.close()
        await self.box.stop()
        await asyncio.wait([self._running], timeout=2)

    async def _listen(self, handler: Callable[[Channel], Awaitable[object]], port: int = 0) -> int:
        self._handlers[name := next(self._names)] = handler
        return int((await self._ask("listen", name=name, port=port))["port"])

    async def _open_ways_out(self) -> None:
        allowed = self.spec.grants.addresses()
        outbound = Outbound(allowed, lambda text: self._add_to_log(f"mcpyard: {text}\n".encode()))
        for port, address in {each.port: each for each in sorted(allowed) if each.host in LOOPBACK}.items():
            await self._listen(partial(outbound.forward, address), port)
        self._env |= proxy_variables(await self._listen(outbound.proxy))

    async def _open(
        self, operation: str, limit: int = FRAME_BYTES, **arguments: Any
    ) -> tuple[Channel, dict[str, Any]]:
        channel, encoded = self._tunnel.open(operation, limit), json.dumps(arguments).encode()
        channel.write(b"%d\n%b" % (len(encoded), encoded))
        try:
            answer = dict(json.loads(await channel.reader.readline()))
        except (ValueError, TypeError, RecursionError):
            raise SandboxGone("the sandbox has stopped") from None
        if "error" in answer:
            raise OSError(answer["error"])
        return channel, answer

    async def _ask(self, operation: str, **arguments: Any) -> dict[str, Any]:
        return (await self._open(operation, **arguments))[1]

    async def _accept(self, channel: Channel, name: Any) -> None:
        try:
            if isinstance(name, int) and name in self._handlers:
                await self._handlers[name](channel)
        finally:
            channel.close()

    async def _keep_log(self) -> None:
        total = 0
        while data := await self.box.log.read(2**16):
            self._add_to_log(data)
            if (total := total + len(data)) > FLOOD_BYTES:
                self.flooded.set()

    def _add_to_log(self, data: bytes) -> None:
        self._log += data
        del self._log[:-KEPT_LOG_BYTES]
