"""Asks the environment for its verdict on the final state. If there is none it raises, and gives no score."""

import asyncio
import json
import urllib.request
from typing import Any

SETTINGS = json.loads("{}")
MAX_REPLY = 2**20
"""A reply that the environment refused as too large would leave the episode without a score."""


async def verify(mcp_url: str, run: Any) -> list[dict[str, Any]]:
    """Return the one check that AgentEnv records."""
    params = {"key": SETTINGS["key"], "reply": _last_reply(run)}
    body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "data/get", "params": params}).encode()
    url = mcp_url.rstrip("/").removesuffix("/mcp") + "/agentenv"
    request = urllib.request.Request(url, body, {"content-type": "application/json"})
    with await asyncio.to_thread(urllib.request.urlopen, request, timeout=300) as response:
        answer = json.load(response)
    if "error" in answer:
        raise RuntimeError(answer["error"]["message"])

    verdict = answer["result"]["parts"][0]["data"]
    description = " ".join(verdict["reasons"]) or "Every check passed, and nothing else changed."
    return [
        {"id": "state", "result": verdict["passed"], "score": verdict["score"], "description": description}
    ]


def _last_reply(run: Any) -> str:
    """Return the agent's last reply, if the task's checks read it."""
    if not SETTINGS["reply"] or not run.turns:
        return ""
    reply = run.turns[-1].reply
    if not reply:
        return ""
    return str(reply.text[:MAX_REPLY])
