"""The scripted agent, which plays a script file or, as the oracle, each task's own solution."""

import hashlib
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, aclosing, asynccontextmanager, suppress
from pathlib import Path
from typing import Any

from mcpyard.agent.messages import MessageStream
from mcpyard.agent.worker_client import AgentWorker, agent_worker
from mcpyard.changes import canonical
from mcpyard.documents import Document
from mcpyard.errors import InputError, Problem, YardError
from mcpyard.grants import NO_GRANTS
from mcpyard.interfaces import AgentAnswer, Conversation, OpenEpisode, RunContext
from mcpyard.script import Script
from mcpyard.task import Task
from mcpyard.task_files import load_script


class ScriptedAgent:
    """Plays the script in a file. With no file, it is the oracle."""

    trusted = True
    one_at_a_time = False
    grants = NO_GRANTS

    def __init__(self, file: Path | None = None) -> None:
        self.name = f"script:{file}" if file else "oracle"
        self._script = load_script(file) if file else None
        self._document = Document.read(file) if file else None  # A Ray node doesn't have the file.

    def identity(self) -> dict[str, Any]:
        if self._script is None:
            return {}
        script = self._script.model_dump(mode="json", exclude_defaults=True)
        return {"script": hashlib.sha256(canonical(script)).hexdigest()}

    async def prepare(self, run: RunContext, tasks: Sequence[Task]) -> None:
        if self._script is None:
            _require_solutions(tasks)
        with suppress(YardError):  # Each episode will report it.
            await agent_worker(run)
            await self._check_names(run, tasks)

    @asynccontextmanager
    async def start(self, episode: OpenEpisode) -> AsyncIterator[Conversation]:
        worker = await agent_worker(episode.run)
        episode.record_agent_sandbox(worker.sandbox)
        episode.knows_tools = not episode.catalog.has_header_arguments
        if self._script is None:
            episode.rehearse()
        script = self._script or episode.task.script or Script()
        async with aclosing(ScriptedConversation(worker, episode, script)) as conversation:
            yield conversation

    async def _check_names(self, run: RunContext, tasks: Sequence[Task]) -> None:
        """Refuse a script that fits none of the run's environments, with its mistakes in the nearest one."""
        if self._document is None or self._script is None:
            return
        mistakes_by_task = []
        for task in tasks:
            deployment = await run.deployment(task)
            catalog = deployment.catalog.with_conversation_tools(task)
            mistakes_by_task.append(list(catalog.call_mistakes(self._script.calls, "calls")))
        fewest = min(mistakes_by_task, key=len)
        if fewest:
            raise self._document.error(fewest)


class ScriptedConversation:
    """Has the worker play one script in one episode. Each step of `message_user` ends a reply."""

    def __init__(self, worker: AgentWorker, episode: OpenEpisode, script: Script) -> None:
        self._worker = worker
        self._episode = episode
        self._script = script
        self._stack = AsyncExitStack()
        self._stream: MessageStream | None = None
        self._is_waiting = False

    async def aclose(self) -> None:
        """Stop the script."""
        await self._stack.aclose()

    async def reply(self, message: str) -> AgentAnswer:
        if self._stream is not None and not self._is_waiting:
            return AgentAnswer()  # The script has ended.

        self._is_waiting = False
        # A script takes no time of its own. Only the task's delays are charged to it.
        with self._episode.clock.paused():
            answer = await self._episode.supervise(self._play(message), self._episode.time_limit)
        if not self._is_waiting:
            await self.aclose()
        return answer

    async def _play(self, message: str) -> AgentAnswer:
        async with self._stack as stack:  # An error on the connection passes through it, and closes it.
            if self._stream is None:
                self._stream = await stack.enter_async_context(self._worker.connection())
                self._stream.send(
                    op="play",
                    script=self._script.model_dump(mode="json"),
                    prompt=message,
                    url=self._worker.url(self._episode),
                    talks=self._episode.task.has_user,
                    lists_tools=not self._episode.knows_tools,
                )
            else:
                self._stream.send(op="hear", message=message)
            answer = await self._stream.receive()
            self._stack = stack.pop_all()

        self._is_waiting = answer["op"] == "said"
        if answer["op"] == "failed":
            return AgentAnswer("", "crashed", f"The script stopped: {answer['reason']}")
        return AgentAnswer(answer["reply"])


def _require_solutions(tasks: Sequence[Task]) -> None:
    what = "has no solution for the oracle."
    fix = "Add [[solution]] entries, or choose another agent."
    problems = [Problem(what, fix, task.location) for task in tasks if task.solution is None]
    if problems:
        raise InputError(*problems)
