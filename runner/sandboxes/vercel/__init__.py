"""Vercel Sandbox, through its own SDK. The tunnel is the streams of one command, so no port opens."""

from importlib.util import find_spec

from mcpyard.errors import PermanentError

if find_spec("vercel") is None or find_spec("vercel.sandbox") is None:
    raise PermanentError("Vercel's SDK is not installed. Install mcpyard with its `vercel` extra.")
