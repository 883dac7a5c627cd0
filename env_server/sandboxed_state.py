"""One episode's state in a sandboxed environment, and who pays when that environment dies.

The process announces each operation before it runs, so the runner knows whose work ran last and has each
episode's calls in order. The same calls give the same state, so a fresh process can repeat them.
"""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from typing import Any

from pydantic import TypeAdapter

from mcpyard.calls import Call, Effect, Reply
from mcpyard.env_server.control_client import ProcessLost
from mcpyard.env_server.worker_channel import Operation, WorkerChannel
from mcpyard.errors import Interruption, YardError
from mcpyard.interfaces import FinalState
from mcpyard.verdict import Finding

_EFFECTS = TypeAdapter(list[Effect])
_REPLY = TypeAdapter(Reply)
_FINAL_STATE = TypeAdapter(FinalState)


class _FatalOperation(YardError):
    """An operation on an episode's state has killed a process that held no other episode."""


class SandboxedState:
    """The `EpisodeState` of one episode in a `SandboxedEnvironment`.

    `start_private` starts the episode again from its seed, in a process of its own.
    """

    def __init__(
        self,
        worker: WorkerChannel,
        token: str,
        seed_hash: str,
        start_private: Callable[[], Awaitable[WorkerChannel]],
    ) -> None:
        self.tools = worker.endpoint(token)
        self.seed_hash = seed_hash
        self.lost = worker.lost
        self.facts = worker.sandbox.facts
        self._worker = worker
        self._token = token
        self._start_private = start_private
        self._last_step_read = 0
        self._is_finished = False
        self._has_called_aside = False

    async def effects(self) -> list[Effect]:
        if self._is_finished:  # `finish` has brought the last ones.
            return []
        return self._unread(_EFFECTS.validate_python(await self._ask("effects")))

    async def finish(self) -> FinalState:
        """Take no more calls, and return the changes.

        If the process has died, raise `Interruption` if another episode's work ran last, and `ProcessLost`
        if this episode's calls don't kill a fresh one. If one does, return the state before that call.
        """
        fatal = None
        try:
            reply = await self._ask("finish")
        except ProcessLost as loss:
            fatal = await self._restore()
            if fatal is None or self._is_aside(fatal):
                raise
            reply = await self._ask("finish")
            last_words = str(loss)
        self._is_finished = True

        final = _FINAL_STATE.validate_python(reply)
        final = replace(final, effects=self._unread(final.effects))
        if fatal is None:
            return final
        effect = Effect(fatal.arguments["number"], self._last_step_read + 1, [], last_words)
        return FinalState(final.changes, [*final.effects, effect], fatal_tool=fatal.arguments["tool"])

    async def call_aside(self, tool: str, arguments: dict[str, Any]) -> Reply:
        self._has_called_aside = True
        return _REPLY.validate_python(await self._ask("call", number=None, tool=tool, arguments=arguments))

    async def rows(self) -> dict[str, Sequence[Any]]:
        return dict(await self._ask("state"))

    async def query(self, sql: str) -> Finding:
        try:
            return Finding(**await self._ask("query", sql=sql))
        except _FatalOperation as error:
            return Finding(crash=str(error))

    async def statement_failure(self, statement: str) -> str | None:
        """Return why a statement can't alter the seed, or None if it can."""
        failure: str | None = await self._ask("statement_failure", statement=statement)
        return failure

    async def start_counterfactual(self, statement: str) -> None:
        """Start a `Counterfactual` beside the episode, in place of any earlier one."""
        await self._ask("counterfactual", statement=statement)

    async def differs(self, call: Call) -> bool:
        """Make the counterfactual's next call. One request for each lets other episodes' calls in between."""
        try:
            return bool(await self._ask("differs", tool=call.tool, arguments=call.arguments))
        except _FatalOperation:
            return False  # The call has no result, so it has shown nothing.

    async def _ask(self, operation: str, **arguments: Any) -> Any:
        """Return an operation's result. Once the agent has finished, a lost state is restored unnoticed."""
        try:
            return await self._worker.ask(operation, self._token, **arguments)
        except (ProcessLost, Interruption):
            if not self._is_finished:
                raise

        fatal = await self._restore()
        if fatal is not None and fatal.name == "call":
            raise YardError("The environment died, and the episode's calls did not restore its state.")
        try:
            return await self._worker.ask(operation, self._token, **arguments)
        except ProcessLost as loss:
            raise _FatalOperation(str(loss)) from None

    async def _restore(self) -> Operation | None:
        """Repeat the episode in a private process. Stop before an operation that kills one, and return it."""
        operations = self._worker.journal(self._token)
        fatal = None
        while (index := await self._replay(operations)) is not None:
            fatal = operations[index]
            operations = operations[:index]
        return fatal

    async def _replay(self, operations: list[Operation]) -> int | None:
        """Move to a fresh process and run operations there. Return the index of one that kills it."""
        self._worker = await self._start_private()
        for index, operation in enumerate(operations):
            try:
                await self._worker.ask(operation.name, self._token, **operation.arguments)
            except ProcessLost:
                return index
        return None

    def _is_aside(self, operation: Operation) -> bool:
        """Return whether an operation is a call of the user's or the world's.

        Those have no number. Nor have the agent's calls to a member of a composite, which gets no others.
        """
        return self._has_called_aside and operation.name == "call" and operation.arguments["number"] is None

    def _unread(self, effects: list[Effect]) -> list[Effect]:
        """Return the effects that are new. After a replay, the process reports all of them again."""
        unread = [effect for effect in effects if effect.step > self._last_step_read]
        if unread:
            self._last_step_read = unread[-1].step
        return unread
