"""A local stand-in for Vercel's Sandbox API, for the real SDK to talk to. Its commands run under bubblewrap.

The routes and fields are those that the SDK's `api_client.py` sends and requires.
It has the service's known bad habits, with shorter times: it cuts streams and then repeats them from the
start, it limits requests, and it lets leases and tokens expire. `skip` moves its clock.
"""

import asyncio
import base64
import codecs
import io
import json
import logging
import math
import os
import secrets
import shutil
import signal
import socket
import tarfile
import tempfile
import threading
import time
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path
from subprocess import DEVNULL, PIPE

import uvicorn
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse, StreamingResponse
from starlette.routing import Route

from engines import STORE, WHEELS
from support import need, need_bwrap

CLAIMS = {"owner_id": "team_1", "owner": "acme", "project_id": "prj_1", "project": "evals"}


def _token(expires):
    parts = ({"alg": "none"}, CLAIMS | {"exp": expires}, "signature")
    return ".".join(
        base64.urlsafe_b64encode(json.dumps(part).encode()).decode().rstrip("=") for part in parts
    )


TOKEN = _token(2**33)


class Cut(Exception):
    """Makes the server drop a connection in the middle of a response."""


def _is_no_cut(record):
    return not (record.exc_info and isinstance(record.exc_info[1], Cut))


class Command:
    def __init__(self, process, facts):
        self.process = process
        self.facts = facts
        self.written = 0
        self.records = []
        self.changed = asyncio.Event()
        self.ended = asyncio.create_task(self._run())

    async def _run(self):
        async def collect(name):
            # As text, like the service, which is what would break a tunnel that sent bytes.
            decoder = codecs.getincrementaldecoder("utf-8")("replace")
            while data := await getattr(self.process, name).read(50_000):
                self.records.append({"stream": name, "data": decoder.decode(data)})
                self.changed.set()

        await asyncio.gather(collect("stdout"), collect("stderr"))
        self.facts["exitCode"] = await self.process.wait()
        self.changed.set()

    async def lines(self, service):
        """Every connection gets the output from its beginning. Its time counts once it has caught up."""
        sent = 0
        old = len(self.records)
        cut_at = math.inf
        while sent < len(self.records) or "exitCode" not in self.facts:
            if sent == old:
                cut_at = min(cut_at, time.monotonic() + service.stream_seconds)
            if time.monotonic() > cut_at:
                service.cuts += 1
                raise Cut
            if sent < len(self.records):
                yield json.dumps(self.records[sent]) + "\n"
                sent += 1
            else:
                self.changed.clear()
                with suppress(TimeoutError):
                    async with asyncio.timeout(0.05):
                        await self.changed.wait()


class Machine:
    def __init__(self, asked, root, now):
        self.asked = asked
        self.root = root
        self.status = "running"
        self.commands = {}
        self.began = now()
        self.ends = self.began + asked["timeout"] / 1000
        self.expiring = asyncio.create_task(self._expire(now))

    async def _expire(self, now):
        while now() < self.ends:
            await asyncio.sleep(0.05)
        self.stop()

    def stop(self):
        self.status = "stopped"
        self.expiring.cancel()
        for command in self.commands.values():
            if command.process.returncode is None:
                with suppress(ProcessLookupError):  # The group, as bwrap's child may not be tied to it yet.
                    os.killpg(command.process.pid, signal.SIGKILL)

    def facts(self):
        cpus, name = self.asked.get("resources", {}).get("vcpus", 2), self.asked["name"]
        session = {"id": f"s-{name}", "status": self.status, "vcpus": cpus, "memory": 2048 * cpus}
        sandbox = {"name": name, "currentSessionId": session["id"], "status": self.status}
        return {"sandbox": sandbox | {"tags": self.asked.get("tags")}, "session": session}

    async def run(self, asked):
        argv = ["bwrap", "--unshare-all", "--die-with-parent", "--bind", self.root, "/"]
        argv += ["--ro-bind", STORE / "usr", "/usr", "--proc", "/proc", "--dev", "/dev"]
        env = {"PATH": "/usr/bin", "HOME": "/tmp", **asked.get("env", {})}
        if self.asked["networkPolicy"]["mode"] == "allow-all":  # These wheels are its internet.
            argv += ["--ro-bind", WHEELS, "/wheels"]
            env |= {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": "/wheels"}
        if not asked["sudo"]:
            argv += ["--bind", self.root / "tmp", "/tmp", "--remount-ro", "/"]
        argv += [asked["command"], *asked["args"]]
        stdin = PIPE if asked.get("attachStdin") else DEVNULL
        process = await asyncio.create_subprocess_exec(
            *argv, env=env, stdin=stdin, stdout=PIPE, stderr=PIPE, start_new_session=True
        )
        facts = {"id": f"c-{len(self.commands)}", "name": asked["command"], "args": asked["args"], "cwd": "/"}
        facts |= {"sessionId": f"s-{self.asked['name']}", "startedAt": 0}
        return self.commands.setdefault(facts["id"], Command(process, facts))


class StandIn:
    name = "vercel"

    def __init__(self, folder, port):
        self.folder = folder
        self.machines = {}
        self.snapshots = {}
        self.bodies = []
        """All that it was sent, apart from headers."""
        self.faults = []
        """Each is (the end of a path, status, whether the request takes effect first), and is used once."""
        self.tokens = {TOKEN: 2**33}
        self.skipped = 0
        self.requests = 0
        self.writes = 0
        """How many requests have written to a command's input."""
        self.refusals = 0
        self.cuts = 0
        self.refuses_until = 0
        self.be_usual()
        self.env = {
            "MCPYARD_VERCEL_URL": f"http://127.0.0.1:{port}",
            "VERCEL_OIDC_TOKEN": TOKEN,
            "VERCEL_TELEMETRY_DISABLED": "1",
            "XDG_CACHE_HOME": str(folder / "cache"),
        }

    def be_usual(self):
        """Take the Hobby plan's limits. A stream lasts 5 seconds for 5 minutes, and a minute's refusal 1."""
        self.stream_seconds = 5
        self.longest_session = 45 * 60
        self.requests_per_minute = 1000
        self.minute = 1
        self.retry_after = 1
        self.refused_paths = {}
        """The status for every request whose path has this end."""
        self.is_silent = False
        """Whether requests get no answer, as on a network that drops them."""

    def time(self):
        return time.time() + self.skipped

    def skip(self, seconds):
        self.skipped += seconds

    def new_token(self, seconds):
        expires = self.time() + seconds
        self.tokens[_token(expires)] = expires
        return _token(expires)

    def _limit_rate(self):
        if time.monotonic() < self.refuses_until:
            self.refusals += 1
            raise HTTPException(429, "Too many requests", {"retry-after": str(self.retry_after)})
        self.requests += 1
        if self.requests % self.requests_per_minute == 0:
            self.refuses_until = time.monotonic() + self.minute

    def containers(self, *options):
        return [name for name, machine in self.machines.items() if options or machine.status == "running"]

    async def answer(self, request):
        bearer = request.headers.get("authorization")
        expires = self.tokens.get(bearer.removeprefix("Bearer "), 0)
        if expires < self.time() or request.query_params["teamId"] != CLAIMS["owner_id"]:
            raise HTTPException(403, f"{bearer} is not authorized")
        self.bodies.append(body := await request.body())
        while self.is_silent:
            await asyncio.sleep(0.05)
        self._limit_rate()
        if status := self.refused_paths.get(request.url.path.rpartition("/")[2]):
            self.refusals += 1
            raise HTTPException(status, "a planned refusal", {"retry-after": str(self.retry_after)})
        if fault := next((fault for fault in self.faults if request.url.path.endswith(fault[0])), None):
            self.faults.remove(fault)
        if not fault or fault[2]:
            answer = await self._carry_out(request.method, request.url.path.split("/")[3:], body)
        if fault:
            raise HTTPException(fault[1], "a planned fault")
        return JSONResponse(answer) if isinstance(answer, dict) else StreamingResponse(answer)

    async def _carry_out(self, method, path, body):
        match method, *path:
            case ["POST"]:
                return self._create(json.loads(body)).facts()
            case ["GET"]:
                return {"sandboxes": [machine.facts()["sandbox"] for machine in self.machines.values()]}
            case "GET", "snapshots", name:
                return {"snapshot": _found(self.snapshots, name)}
            case "GET", name:
                return _found(self.machines, name).facts()
            case "DELETE", name:
                machine = _found(self.machines, name)
                machine.stop()
                await asyncio.gather(*(command.ended for command in machine.commands.values()))
                shutil.rmtree(self.machines.pop(name).root, ignore_errors=True)
                return machine.facts()
            case _, "sessions", session, *operation:
                return await self._in_session(_found(self.machines, session[2:]), operation, body)
        raise HTTPException(404)

    def _create(self, asked):
        if asked["name"] in self.machines:
            raise HTTPException(409, "the name is taken")
        root = self.folder / secrets.token_hex(4)
        if source := asked.get("source"):
            snapshot = self.folder / _found(self.snapshots, source["snapshotId"])["id"]
            shutil.copytree(snapshot, root, symlinks=True, copy_function=lambda a, b: Path(b).hardlink_to(a))
        else:
            (root / "tmp").mkdir(parents=True)
            for name in ("bin", "lib", "lib64"):
                (root / name).symlink_to(f"usr/{name}")
        return self.machines.setdefault(asked["name"], Machine(asked, root, self.time))

    async def _in_session(self, machine, operation, body):
        if machine.status != "running":
            raise HTTPException(410, "the sandbox has stopped")
        match operation:
            case ["fs", "write"]:
                with tarfile.open(fileobj=io.BytesIO(body)) as archive:
                    archive.extractall(machine.root, filter="data")
            case ["cmd"] if not body:
                return {"commands": [command.facts for command in machine.commands.values()]}
            case ["cmd"]:
                return {"command": (await machine.run(json.loads(body))).facts}
            case ["cmd", name]:
                return {"command": machine.commands[name].facts}
            case ["cmd", name, "logs"]:
                return machine.commands[name].lines(self)
            case ["cmd", name, "stdin"]:
                self.writes += 1
                command, asked = machine.commands[name], json.loads(body)
                data = base64.b64decode(asked.get("data", ""))[command.written - asked.get("offset", 0) :]
                command.process.stdin.write(data)
                command.written += len(data)
                if asked.get("close"):
                    command.process.stdin.close()
                return {"command": command.facts, "bytesWritten": command.written}
            case ["extend-timeout"]:
                ends = machine.ends + json.loads(body)["duration"] / 1000
                if ends > machine.began + self.longest_session:
                    raise HTTPException(400, "the timeout is too long")
                machine.ends = ends
            case ["snapshot"]:
                machine.stop()
                machine.root.rename(self.folder / (name := f"snap-{secrets.token_hex(4)}"))
                now = int(time.time() * 1000)
                self.snapshots[name] = {
                    "id": name,
                    "sourceSessionId": "s",
                    "region": "here",
                    "status": "created",
                    "sizeBytes": 1,
                    "createdAt": now,
                    "updatedAt": now,
                    "expiresAt": now + json.loads(body)["expiration"],
                }
                return machine.facts() | {"snapshot": self.snapshots[name]}
            case ["stop"]:
                machine.stop()
        return machine.facts()


def _found(things, name):
    if name not in things:
        raise HTTPException(404, f"there is no {name}")
    return things[name]


@contextmanager
def serving():
    need_bwrap()
    need(find_spec("vercel"), "needs the vercel extra")
    need((STORE / "usr").exists(), "needs a base image: run .ci/setup/sandboxes.sh")
    with tempfile.TemporaryDirectory() as folder, socket.create_server(("127.0.0.1", 0)) as listener:
        stand_in = StandIn(Path(folder), listener.getsockname()[1])
        app = Starlette(routes=[Route("/{path:path}", stand_in.answer, methods=["GET", "POST", "DELETE"])])
        server = uvicorn.Server(
            uvicorn.Config(
                app, log_config=None, ws="none", timeout_graceful_shutdown=1, timeout_keep_alive=10**6
            )
        )

        logging.getLogger("uvicorn.error").addFilter(_is_no_cut)

        async def serve():
            await server.serve([listener])
            for name in list(stand_in.machines):
                await stand_in._carry_out("DELETE", [name], b"")

        thread = threading.Thread(target=lambda: asyncio.run(serve()))
        thread.start()
        try:
            yield stand_in
        finally:
            server.should_exit = True
            thread.join()
