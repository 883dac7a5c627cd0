"""The users whom an agent talks to."""


class PromptUser:
    """The default `User`, who says the task's prompt once."""

    def __init__(self, prompt: str) -> None:
        self._unsaid = iter([prompt])

    async def next_message(self) -> str | None:
        return next(self._unsaid, None)
