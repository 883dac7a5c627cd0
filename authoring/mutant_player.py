"""Play mutants. In this process, each starts from a fork of the calls that it shares with the solution."""

from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import Any, NamedTuple

from mcpyard.authoring.equivalence import ComparableState
from mcpyard.authoring.mutants import Mutant
from mcpyard.authoring.playing import effective_call, graded, only_messages, repeating_reply, script_of
from mcpyard.authoring.solution import PlayedSolution
from mcpyard.authoring.tracers import mutant_state
from mcpyard.calls import Reply
from mcpyard.env_server.episode import Episode
from mcpyard.env_server.in_process import InProcessEnvironment, InProcessState
from mcpyard.env_server.judging import judged_again
from mcpyard.results import Result
from mcpyard.runner.running_episode import RunningEpisode
from mcpyard.runner.runtime import Runtime
from mcpyard.script import Step, play_async
from mcpyard.task import Task
from mcpyard.transcript import MESSAGE_TOOL
from mcpyard.verdict import Verdict

MAX_CHECKPOINTS = 64

WriteListener = Callable[[RunningEpisode, list[Step]], Awaitable[None]]
"""Is given the open episode and its mutant's steps, after each call that may have changed the state."""


class Fork(NamedTuple):
    """An episode that has made a mutant's first calls, and their replies."""

    episode: Episode
    replies: list[Reply]


class MutantPlayer:
    """Plays the mutants of one solution, each in an episode of its own."""

    def __init__(
        self, runtime: Runtime, solution: PlayedSolution, after_write: WriteListener | None = None
    ) -> None:
        self._runtime = runtime
        self._solution = solution
        self._after_write = after_write
        self._checkpoints = Checkpoints(solution)
        # Mutants move and drop the solution's messages, but never copy one, so its identity names it.
        self._turn_after = dict(zip(map(id, solution.steps), solution.turn_after, strict=True))

    async def play(self, mutant: Mutant) -> Result:
        """Return a mutant's graded result."""
        if not self._solution.can_fork:
            return await self._play_from(None, mutant)
        shared_calls = self._calls_in(self._shared_steps(mutant))
        return await self._play_from(self._checkpoints.fork_after(shared_calls), mutant)

    async def play_if_guess_works(self, mutant: Mutant) -> Result | None:
        """Return a mutant's graded result, or None if its guessed step changes nothing."""
        index = mutant.guessed_step
        if index is None:
            return await self.play(mutant)
        if not self._solution.can_fork:
            result = await self.play(mutant)
            return result if effective_call(mutant.steps, index, result) else None

        # Tools refuse most guesses. In this process, a fork shows that for the price of one call.
        fork = self._checkpoints.fork_after(self._calls_in(index))
        guess = mutant.steps[index]
        arguments: Any = guess.arguments["$literal"]
        reply = fork.episode.call(guess.tool, arguments)
        if not reply.changes:
            return None
        fork.replies.append(reply)
        return await self._play_from(fork, mutant, has_guessed=True)

    async def passes_judges(self, result: Result) -> bool:
        """Return whether the task's judges pass a played mutant. They are asked only here."""
        verdict = await judged_again(self._runtime, self._solution.task, result, Verdict(1, []))
        return verdict.passed

    async def state_of(self, mutant: Mutant, result: Result) -> ComparableState:
        """Return the state in which a played mutant ended, to compare with the solution's."""
        solution = self._solution
        if result.state_hash == solution.result.state_hash:
            return solution.state
        return await mutant_state(self._runtime, solution.task, solution.state, mutant.steps, result)

    async def _play_from(self, fork: Fork | None, mutant: Mutant, *, has_guessed: bool = False) -> Result:
        """Play the rest of a mutant on a fork, or all of it from the seed if there is no fork.

        `has_guessed` says that the fork's last call was the guessed write, which `after_write` has not seen.
        """
        task = self._solution.task
        reply = self._solution.result.reply if mutant.reply is None else mutant.reply
        turns_due = deque(self._turn_after.get(id(step), 0) for step in only_messages(mutant.steps))

        # The script still runs from its start, because a later step may use an earlier one's result.
        known_replies: deque[Reply] = deque()
        deployment = None
        if fork is not None:
            known_replies.extend(fork.replies)
            deployment = ForkedEnvironment(fork.episode)

        async with self._runtime.episode(task, agent_name="script", deployment=deployment) as episode:
            if has_guessed and self._after_write is not None:
                await self._after_write(episode, mutant.steps)

            async def call(tool: str, arguments: dict[str, Any]) -> Reply:
                if known_replies:
                    return known_replies.popleft()
                if tool == MESSAGE_TOOL and task.has_user:
                    return await _say_until_turn(episode, arguments, turns_due.popleft())
                return await self._call(episode, mutant, tool, arguments)

            playing = play_async(script_of(mutant.steps, reply), task.full_prompt, call)
            return await graded(episode, repeating_reply(episode, playing))

    async def _call(
        self, episode: RunningEpisode, mutant: Mutant, tool: str, arguments: dict[str, Any]
    ) -> Reply:
        reply = await episode.call(tool, arguments)
        # A reply that came through the gateway doesn't say what the call changed.
        may_have_written = bool(reply.changes) or not self._solution.in_process
        if may_have_written and self._after_write is not None:
            await self._after_write(episode, mutant.steps)
        return reply

    def _shared_steps(self, mutant: Mutant) -> int:
        """Return how many of a mutant's first steps are the solution's own."""
        count = 0
        for step, original in zip(mutant.steps, self._solution.steps, strict=False):
            if step is not original:
                break
            count += 1
        return count

    def _calls_in(self, step_count: int) -> int:
        """Return how many calls the solution's first steps make. A step makes one for each page."""
        if step_count < len(self._solution.calls):
            return self._solution.calls[step_count].number - 1
        return len(self._solution.result.calls)


async def _say_until_turn(episode: RunningEpisode, arguments: dict[str, Any], turn: int) -> Reply:
    """Send a message, and again until the user opens the turn that they opened for the solution.

    Otherwise one extra remark of theirs would put all later work in the wrong turn, and hide a hole there.
    """
    progress = episode.dialogue.progress
    while True:
        reply = await episode.call(MESSAGE_TOOL, arguments)
        if reply.failed or progress.is_over or progress.transcript[-1].turn >= turn:
            return reply


class Checkpoints:
    """A cache of episodes that have made the solution's first calls."""

    def __init__(self, solution: PlayedSolution) -> None:
        self._solution = solution
        self._episodes: dict[int, Episode] = {}
        self._replies: list[Reply] = []  # To the solution's calls, as far as any checkpoint has gone.

    def fork_after(self, call_count: int) -> Fork:
        """Return a new episode that has made this many of the solution's calls."""
        if call_count not in self._episodes:
            self._episodes[call_count] = self._played_to(call_count)
            if len(self._episodes) > MAX_CHECKPOINTS:
                oldest = next(iter(self._episodes))
                del self._episodes[oldest]
        episode = self._episodes[call_count].fork(share_calls=True)
        return Fork(episode, self._replies[:call_count])

    def _played_to(self, call_count: int) -> Episode:
        """Return a new episode, played on from the nearest earlier checkpoint."""
        start = max((count for count in self._episodes if count < call_count), default=0)
        episode = self._episodes[start].fork() if start > 0 else Episode(self._solution.task)

        for call in self._solution.result.calls[start:call_count]:
            reply = episode.call(call.tool, call.arguments)
            if call.number > len(self._replies):
                self._replies.append(reply)
        return episode


class ForkedEnvironment(InProcessEnvironment):
    """A deployment whose episodes start from a fork, and not from the seed."""

    def __init__(self, fork: Episode) -> None:
        super().__init__(fork.task)
        self._fork = fork

    @asynccontextmanager
    async def start(self, task: Task, token: str) -> AsyncIterator[InProcessState]:
        yield InProcessState(self._fork.fork(share_calls=True))
