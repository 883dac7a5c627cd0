"""Serve tasks to a client that the user runs, outside any sandbox. This is `mcpyard serve`."""

import asyncio
import signal
import sys
import threading
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Protocol

from mcpyard.calls import Call
from mcpyard.env_server.task_models import checked_services
from mcpyard.errors import InputError, Problem, YardError
from mcpyard.faults import Fault
from mcpyard.gateway.server import Gateway
from mcpyard.gateway.stdio import relay_stdio
from mcpyard.interfaces import AgentAnswer
from mcpyard.interop.extra_faults import check_fault_tools, with_faults
from mcpyard.jsonrpc import Json
from mcpyard.results import Result
from mcpyard.runner.runtime import Runtime
from mcpyard.runner.sandboxes.choice import SandboxChoice
from mcpyard.server_files import running_servers
from mcpyard.task import Task
from mcpyard.waiting import cancel_all, race

MAX_LINE_BYTES = 2**26
REPLY_ADVICE = "This task checks the reply, which MCP doesn't carry. Give it in a file, with --reply FILE."


class ServeListener(Protocol):
    """Hears what happens while episodes are served."""

    def warn(self, text: str) -> None: ...

    def ready(self, task: Task, server_entry: Json) -> None:
        """An episode is open. `server_entry` is what a client's MCP settings need to reach it."""

    def call(self, task_name: str, call: Call) -> None: ...

    def result(self, result: Result) -> None: ...


@dataclass(frozen=True)
class ServeSettings:
    """How episodes are offered to the user's client."""

    sandbox: SandboxChoice
    port: int = 0
    stdio: bool = False
    faults: Sequence[Fault] = ()
    """Added to each task's own."""
    reply_file: Path | None = None
    """`{task}` in it stands for each task's name."""

    def reply_file_of(self, task: Task) -> Path | None:
        if self.reply_file is None:
            return None
        return Path(str(self.reply_file).replace("{task}", task.name))

    async def runtime(self, listener: ServeListener) -> Runtime:
        """Return a runtime whose gateway listens on the chosen port."""
        providers = await self.sandbox.providers(trusted=True, notify=listener.warn)
        return Runtime(providers, gateway=Gateway(self.port))


async def serve_tasks(
    tasks: Sequence[Task], settings: ServeSettings, listener: ServeListener
) -> list[Result]:
    """Hold an episode of each task open until Ctrl-C, or the end of stdin over stdio. Then grade it."""
    _check_reply_files(tasks, settings)
    checked_services(tasks)
    _check_running_servers(tasks)
    if settings.stdio and len(tasks) > 1:
        raise InputError(Problem(f"--stdio serves one task, and these are {len(tasks)}.", "Name one."))

    async with await settings.runtime(listener) as runtime:
        await runtime.prepare(tasks)
        await check_fault_tools(runtime, tasks, settings.faults)
        for task in tasks:
            if task.checks_reply and not task.has_user and not settings.reply_file:
                listener.warn(f"{task.name}: {REPLY_ADVICE}")

        interrupted = catch_interrupts()
        serve = partial(_serve_task, runtime, settings, listener, interrupted)
        episodes = [asyncio.create_task(serve(task)) for task in tasks]
        try:
            return await asyncio.gather(*episodes)
        finally:
            await cancel_all(episodes)


def catch_interrupts() -> asyncio.Event:
    """Return an event that Ctrl-C and SIGTERM set from now on, in place of stopping the program."""
    interrupted = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, interrupted.set)
    return interrupted


async def _serve_task(
    runtime: Runtime, settings: ServeSettings, listener: ServeListener, interrupted: asyncio.Event, task: Task
) -> Result:
    """Serve one episode, and report its result."""
    task = with_faults(task, settings.faults)
    episode = runtime.episode(task, agent_name="outside", on_call=partial(listener.call, task.name))
    try:
        async with episode:
            episode.offer_message_tool()
            url = await episode.url()
            if settings.stdio:
                relay = relay_stdio(url, _stdin_lines(), _write_stdout)
                await race(interrupted.wait(), episode.until_over(), relay)
            else:
                listener.ready(task, {"type": "http", "url": url})
                await race(interrupted.wait(), episode.until_over())
            episode.record(task.full_prompt, _read_answer(task, settings.reply_file_of(task)))
            result = await episode.finish()
    except YardError as error:
        result = episode.error_result(error)

    listener.result(result)
    return result


def _check_running_servers(tasks: Sequence[Task]) -> None:
    """Refuse two tasks on one running server. The second would wait for ever."""
    taken = set()
    for task in tasks:
        for address in running_servers(task.environment):
            if address in taken:
                what = f"The server at {address} takes one episode at a time."
                raise InputError(Problem(what, "Serve only one of its tasks."))
            taken.add(address)


def _check_reply_files(tasks: Sequence[Task], settings: ServeSettings) -> None:
    """Refuse a file that holds an earlier reply, or that would have to hold two tasks' typed answers."""
    files_for_answers = set()
    for task in tasks:
        file = settings.reply_file_of(task)
        if file is None:
            continue
        if file.is_file() and file.stat().st_size > 0:
            raise InputError(Problem("holds an earlier reply.", "Empty it, or name a new file.", str(file)))
        if task.answer is None:
            continue

        if file in files_for_answers:
            fix = 'Give each task a file of its own, as in --reply "{task}.txt".'
            raise InputError(Problem("can't hold the answers of several tasks.", fix, str(file)))
        files_for_answers.add(file)


def _read_answer(task: Task, reply_file: Path | None) -> AgentAnswer:
    """Return the client's answer, whose text can only come from the reply file."""
    if reply_file is None:
        return AgentAnswer("", "stopped", REPLY_ADVICE if task.checks_reply and not task.has_user else "")
    try:
        text = reply_file.read_text("utf-8-sig", "replace")
    except OSError as error:
        detail = f"There is no reply, as {reply_file} can't be read: {error.strerror}."
        return AgentAnswer("", "stopped", detail)
    return AgentAnswer(text.strip(), "stopped")


async def _stdin_lines() -> AsyncIterator[bytes]:
    """Yield the lines of stdin. A thread reads them, which works for a file, a pipe and a terminal."""
    loop = asyncio.get_running_loop()
    lines = asyncio.Queue[bytes](1)

    def read() -> None:
        with open(0, "rb", closefd=False) as stdin:
            while True:
                line = stdin.readline(MAX_LINE_BYTES)
                asyncio.run_coroutine_threadsafe(lines.put(line), loop).result()
                if not line:
                    return

    threading.Thread(target=read, daemon=True).start()
    while line := await lines.get():
        yield line


def _write_stdout(line: bytes) -> None:
    sys.stdout.buffer.write(line)
    sys.stdout.buffer.flush()
