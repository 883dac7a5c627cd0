"""Requests that were lost on their way to the environment, for which no agent may lose its score."""

from mcpyard.errors import PermanentError
from mcpyard.interfaces import FinalState


def check_nothing_was_lost(cause: str | None, final: FinalState) -> None:
    """Raise `PermanentError` if a request was lost for this `cause`, unless a call killed the environment.

    The episode gets no second try, because a flood of the agent's own requests can cause that too.
    """
    if cause is None or final.fatal_tool is not None:
        return
    raise PermanentError(
        f"A request was lost between the gateway and the environment: {cause}. "
        "If open files ran out, lower --jobs, or allow more with `ulimit -n`."
    )
