"""The error with which the server refuses a client's message."""

from mcpyard.errors import McpyardError


class RefusedMessage(McpyardError):
    """A message that is answered with one of OpenEnv's error codes. The session goes on."""

    def __init__(self, message: str, code: str = "VALIDATION_ERROR") -> None:
        super().__init__(message)
        self.code = code
