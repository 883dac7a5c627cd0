"""Tasks, what a stand-in model does in each, and the rewards that every trainer must then get."""

import json
import os
import subprocess
from contextlib import contextmanager
from pathlib import Path

from mcpyard.reports.run_folder import RunFolder

from model_endpoint import http_server
from support import PATIENCE, ROOT, peer

BOLT = {"environment": "items", "expect": [{"added": "items", "row": {"name": "bolt"}}]}
ADD_BOLT = ("items_add_item", {"item": "bolt"})
ADD_NUT = ("items_add_item", {"item": "nut"})
ORDER = {"customer_id": 1, "lines": [{"sku": "BLT-M6", "quantity": 2}]}
OUTAGE = None

TASKS = {
    "right": BOLT,
    "wrong": BOLT,
    "unknown-uses-the-budget": BOLT | {"limits": {"calls": 1}},
    "unknown-within-budget": BOLT | {"limits": {"calls": 2}},
    "broken": BOLT
    | {
        "python": [{"file": "broken.py", "function": "check"}],
        "solution": [{"tool": "items_add_item", "arguments": {"item": "bolt"}}],
    },
    "nested": {
        "environment": "warehouse",
        "tools": ["create_order"],
        "seed": {
            "customers": [{"id": 1, "name": "Ann"}],
            "products": [{"sku": "BLT-M6", "name": "Bolt", "category": "fasteners", "price_cents": 5}],
        },
        "expect": [{"added": "orders"}, {"added": "order_lines", "row": {"quantity": 2}}],
    },
    "talk": BOLT | {"turn": [{"say": "A nut too.", "expect": [{"added": "items", "row": {"name": "nut"}}]}]},
    "outage": BOLT,
    "cut-off": BOLT,
}
PLAYS = {
    "right": [ADD_BOLT, "Done."],
    "wrong": [ADD_NUT, "Done."],
    "unknown-uses-the-budget": [("add", {}), ADD_BOLT, "Done."],
    "unknown-within-budget": [("end_turn", {}), ADD_BOLT, "Done."],
    "broken": [ADD_BOLT, "Done."],
    "nested": [("create_order", ORDER), "Done."],
    "talk": [ADD_BOLT, "Anything else?", ADD_NUT, "Done."],
    "outage": [ADD_BOLT, OUTAGE],
    "cut-off": [ADD_BOLT, *[("list_items", {})] * 8, ADD_NUT],
}
"""By task, the model's messages. Each is a call or a reply."""
REWARDS = {
    "right": 1,
    "wrong": 0,
    "unknown-uses-the-budget": 0,
    "unknown-within-budget": 1,
    "broken": None,
    "nested": 1,
    "talk": 1,
    "outage": None,
    "cut-off": 1,
}


def write_tasks(names=TASKS):
    """Write the tasks to a folder. Each one's prompt is its name."""
    folder = Path("cases")
    folder.mkdir()
    (folder / "broken.py").write_text("def check(evidence):\n    return 1 / 0\n")
    lines = [json.dumps({"name": name, "prompt": name, **TASKS[name]}) for name in names]
    (folder / "tasks.jsonl").write_text("\n".join(lines))
    return str(folder / "tasks.jsonl")


def saved_results(path="run"):
    return {result.task: result for result in RunFolder.open(Path(path)).results()}


@contextmanager
def stand_in_model():
    """Yield the URL of a chat service that follows `PLAYS`, and by task the last request that it got."""
    requests = {}

    def answer(path, headers, body):
        if body is None:
            return 404, {}
        messages = body["messages"]
        name = next(message["content"] for message in messages if message["role"] == "user")
        requests[name] = body
        number = sum(message["role"] == "assistant" for message in messages)
        move = PLAYS[name][number]
        if move is OUTAGE:
            return 401, {"error": {"message": "The key has been revoked."}}

        choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": move}}
        if not isinstance(move, str):
            function = {"name": move[0], "arguments": json.dumps(move[1])}
            call = {"index": 0, "id": f"call{number}", "type": "function", "function": function}
            choice["message"] |= {"content": None, "tool_calls": [call]}
            choice["finish_reason"] = "tool_calls"
        usage = {"prompt_tokens": 10 + number, "completion_tokens": 2, "total_tokens": 12 + number}
        envelope = {"id": "1", "object": "chat.completion", "created": 0, "model": "stand-in"}
        if not body.get("stream"):
            return 200, envelope | {"choices": [choice], "usage": usage}

        choice["delta"] = choice.pop("message")
        chunk = envelope | {"object": "chat.completion.chunk", "choices": [choice], "usage": usage}
        return 200, f"data: {json.dumps(chunk)}\n\ndata: [DONE]\n\n".encode()

    with http_server(answer) as url:
        yield f"{url}/v1", requests


def run_in_peer(name, program, *arguments, **variables):
    """Run a program of a peer, with a home of its own, and with nothing uploaded or reported."""
    passed_on = ("SSL_", "UV_")
    env = {key: value for key, value in os.environ.items() if key.startswith(passed_on)}
    env |= {
        "PATH": f"{peer(name)}:{ROOT / '.venv/bin'}:{os.defpath}",
        "HOME": str(Path.cwd()),
        "TMPDIR": str(Path.cwd()),
        "HF_HUB_OFFLINE": "1",
        "HF_HUB_DISABLE_TELEMETRY": "1",
        "DO_NOT_TRACK": "1",
        "OMP_NUM_THREADS": "1",
    }
    argv = [peer(name) / program, *map(str, arguments)]
    done = subprocess.run(
        argv, env=env | variables, capture_output=True, text=True, timeout=4 * PATIENCE, check=False
    )
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-4000:]
    return done.stdout
