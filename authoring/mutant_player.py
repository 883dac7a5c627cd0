"""Play mutants, and skip those whose guessed call changes nothing."""

from mcpyard.authoring.mutants import Mutant
from mcpyard.authoring.playing import first_calls, play_script, script_of
from mcpyard.authoring.solution import PlayedSolution
from mcpyard.env_server.episode import Episode
from mcpyard.results import Result
from mcpyard.runner.runtime import Runtime


class MutantPlayer:
    """Plays the mutants of one solution, each in a fresh episode."""

    def __init__(self, runtime: Runtime, solution: PlayedSolution) -> None:
        self._runtime = runtime
        self._solution = solution
        self._prefixes: dict[int, Episode] = {}

    async def play(self, mutant: Mutant) -> Result:
        """Return a mutant's graded result."""
        reply = self._solution.result.reply if mutant.reply is None else mutant.reply
        return await play_script(self._runtime, self._solution.task, script_of(mutant.steps, reply))

    async def play_if_guess_works(self, mutant: Mutant) -> Result | None:
        """Return a mutant's graded result, or None if its guessed step changes nothing."""
        index = mutant.guessed_step
        if index is None:
            return await self.play(mutant)

        # Tools refuse most guesses. In this process, a fork shows that for the price of one call.
        if self._solution.in_process:
            fork = self._episode_after(index).fork()
            fork.play(script_of([mutant.steps[index]]))
            if not fork.calls[-1].changes:
                return None

        result = await self.play(mutant)
        calls = first_calls(mutant.steps, result.calls)
        if index < len(calls) and calls[index].changes:
            return result
        return None

    def _episode_after(self, step_count: int) -> Episode:
        """Return a cached episode in which the solution's first steps have been played."""
        if step_count not in self._prefixes:
            episode = Episode(self._solution.task)
            episode.play(script_of(self._solution.steps[:step_count]))
            self._prefixes[step_count] = episode
        return self._prefixes[step_count]
