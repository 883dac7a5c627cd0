"""Play the moves in a fresh episode. Each request does that, so undoing a move is just leaving it out."""

from dataclasses import dataclass, field

from mcpyard.authoring.play.playthrough import CallMove, Playthrough, ReplyMove
from mcpyard.authoring.play.start import PlayStart
from mcpyard.calls import Reply
from mcpyard.errors import InputError, Problem
from mcpyard.interfaces import AgentAnswer
from mcpyard.results import Result
from mcpyard.runner.running_episode import RunningEpisode
from mcpyard.task import Task


@dataclass(frozen=True)
class PlayedCall:
    move: CallMove
    reply: Reply


@dataclass
class PlayedMoves:
    """The agent's moves in each turn that the conversation has reached."""

    turns: list[list[PlayedCall | ReplyMove]] = field(default_factory=lambda: [[]])
    last_reply: ReplyMove | None = None
    """The reply that ended the episode, if one has."""


def played_task(start: PlayStart, playthrough: Playthrough) -> Task:
    """Return the start's task, with the prompt and the turns that have been typed since."""
    task = start.task
    if playthrough.prompt.strip() and playthrough.prompt != task.prompt:
        task = task.model_copy(update={"prompt": playthrough.prompt})
    if playthrough.added_turns:
        task = task.model_copy(update={"turn": [*task.turn, *playthrough.added_turns]})
    return task


async def play_moves(episode: RunningEpisode, playthrough: Playthrough) -> PlayedMoves:
    """Make the moves in an episode. No model is asked, as the user or as a judge."""
    episode.rehearse()
    episode.asks_judges = False

    played = PlayedMoves()
    for move in playthrough.moves:
        if played.last_reply is not None:
            raise InputError(Problem("The user has left, so the episode is over.", "Undo the last reply."))
        if isinstance(move, CallMove):
            reply = await episode.call(move.tool, move.model_copy(deep=True).arguments)
            played.turns[-1].append(PlayedCall(move, reply))
        elif isinstance(move, ReplyMove):
            await _reply(episode, move, played)
    return played


async def _reply(episode: RunningEpisode, move: ReplyMove, played: PlayedMoves) -> None:
    played.turns[-1].append(move)
    if await episode.respond(move.message) is None:
        played.last_reply = move
        return

    turn = episode.dialogue.progress.transcript[-1].turn
    if turn == len(played.turns):
        played.turns.append([])


async def result_so_far(episode: RunningEpisode, played: PlayedMoves) -> Result:
    """Finish the episode, and return the result of an agent that does nothing more."""
    if played.last_reply is None:  # An empty reply would move the conversation on.
        episode.record(episode.prompt, AgentAnswer(ending="stopped"))
    return await episode.finish()
