"""The error for a request that a live environment never answered. The agent must not be scored for that."""

from mcpyard.errors import PermanentError


def lost_request_error(cause: str) -> PermanentError:
    """Return the episode's error. It gets no second try, because an agent's flood can lose requests too."""
    return PermanentError(
        f"A request was lost between the gateway and the environment: {cause}. "
        "If open files ran out, lower --jobs, or allow more with `ulimit -n`."
    )
