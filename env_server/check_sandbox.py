"""Inspect a sandboxed episode. The task's Python checks run in a sandbox of their own."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TypeVar

from anyio import from_thread, to_thread

from mcpyard.calls import Call
from mcpyard.checks import PythonCheck
from mcpyard.conversation_keys import UserFunction
from mcpyard.env_server.control_client import ControlClient, put_code
from mcpyard.env_server.sandboxed_state import SandboxedState
from mcpyard.errors import YardError
from mcpyard.grader.benchmark_verdict import BenchmarkState
from mcpyard.interfaces import EpisodeState, Inspector, RunContext
from mcpyard.task import Task
from mcpyard.verdict import Evidence, Finding

T = TypeVar("T")


@dataclass(frozen=True)
class SandboxInspector:
    """An `Inspector` for one of anyio's worker threads. It waits there while the event loop does the I/O."""

    run: RunContext
    task: Task
    state: EpisodeState

    async def result_of(self, work: Callable[[Inspector], T], *, is_quick: bool) -> T:
        """Call `work` with this inspector in a thread, so that the gateway goes on serving other episodes.

        Quick work is called on the event loop, to save the thread's cost. It must not use the inspector.
        """
        if is_quick:
            return work(self)
        return await to_thread.run_sync(work, self, abandon_on_cancel=True)

    def query(self, sql: str) -> Finding:
        return from_thread.run(self.state.query, sql)

    def run_check(self, check: PythonCheck, evidence: Evidence) -> Finding:
        return from_thread.run(self._run_check, check, evidence.as_json())

    def counterfactual(self, statement: str) -> Callable[[Call], bool]:
        state = self.state
        assert isinstance(state, SandboxedState)  # Other environments' tasks can have no SQL.
        from_thread.run(state.start_counterfactual, statement)
        return lambda call: from_thread.run(state.differs, call)

    def ask_benchmark(self, evidence: Evidence) -> Finding:
        assert isinstance(self.state, BenchmarkState)
        return from_thread.run(self.state.ask_benchmark, self.task, evidence)

    async def _run_check(self, check: PythonCheck, evidence: str) -> Finding:
        """Run a check in the process that checks with the same folder and data files share."""
        file = (self.task.folder / check.file).resolve()
        request = {
            "file": f"code/{file.name}",
            "function": check.function,
            "query": check.query,
            "evidence": evidence,
            "seconds": self.task.limits.check_seconds,
            "is_user": isinstance(check, UserFunction),
        }
        key = ("checks", file.parent, self.task.manifest.checks[check.file].data)
        shared = await self.run.shared(key, partial(self._start_process, file))
        with suppress(YardError):
            return Finding(**await shared.ask("check", **request))

        # Another episode's evidence may have killed that process. Only a private one can show whose did.
        private = await self._start_process(file)
        try:
            return Finding(**await private.ask("check", **request))
        except YardError as error:
            return Finding(crash=str(error))
        finally:
            await self.run.sandboxes.release(private.sandbox)

    async def _start_process(self, file: Path) -> ControlClient:
        """Start the program that runs checks. Its own sandbox keeps a slow check from holding up tools."""
        sandbox = await self.run.sandboxes.start("environment")
        try:
            await put_code(sandbox, file)
            return await ControlClient.start(sandbox, "mcpyard.env_server.python_checks", noun="Python check")
        except OSError as error:
            await self.run.sandboxes.release(sandbox, keep=True)
            raise YardError(f"The sandbox for Python checks did not start: {error}") from error
