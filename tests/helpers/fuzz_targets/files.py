"""Prices, configs, baselines, and the folders of runs."""

import json
import math
import re
import shutil
from pathlib import Path
from unittest.mock import patch

from fuzz_targets import check_refusal, refuse_constant, target
from mcpyard import InputError, Result
from mcpyard.files import write_bytes
from mcpyard.interop.baseline import load_baseline, save_baseline
from mcpyard.model_log import Message
from mcpyard.reports.cost import Prices
from mcpyard.reports.interop_results import ScenarioResult
from mcpyard.reports.viewer.page import page_for
from mcpyard.runner.sandboxes.config import Config, load_config

from support import cli

TIME = "2026-01-01T09:00:00Z"
CHANGE = {
    "kind": "added",
    "table": "items",
    "key": {"id": 1},
    "before": None,
    "after": {"id": 1, "name": "a"},
}
CALL = {
    "number": 1,
    "tool": "add",
    "arguments": {"item": "a"},
    "result": {"content": [{"type": "text", "text": "1"}], "isError": False},
    "outcome": "ok",
    "step": 1,
    "changes": [CHANGE],
}
RESULT = {
    "task": "a",
    "attempt": 1,
    "status": "failed",
    "score": 0.5,
    "scores": {"s": 1},
    "reasons": ["No."],
    "reply": "Done.",
    "started": TIME,
    "seconds": 1.5,
    "changes": [CHANGE],
    "calls": [CALL],
    "transcript": [
        {"by": "user", "turn": 0, "after": 0, "text": "Add a.", "cause": "prompt"},
        {"by": "world", "turn": 0, "after": 1, "call": CALL, "cause": "event e"},
        {"by": "agent", "turn": 0, "after": 1, "text": "Done."},
    ],
    "sandboxes": {"agent": {"provider": "bwrap"}},
    "tool_definitions": [{"type": "function", "function": {"name": "add"}}],
    "messages": [
        {
            "requests": [{"id": "c", "tool": "add", "arguments": "{}", "answer": "1", "call": 1}],
            "input_tokens": 9,
            "output_tokens": 5,
            "cached_tokens": 2,
            "model": "m",
            "calls_before": 0,
        }
    ],
    "repeated_tokens": {"input": 1, "output": 1},
}
PLAN = {
    "format": 2,
    "started": TIME,
    "versions": {},
    "agent": "model:m",
    "agent_settings": {},
    "attempts": 2,
    "tasks": {"a": "", "b": ""},
    "families": {"b": "f"},
    "suites": [{"name": "s", "version": "1", "digest": "00"}],
}
PRICES = b'currency = "EUR"\n[models]\nm = { input = 1.5, output = 2, cached = 0.1 }\n'
SCENARIO = {"scenario": "plain", "group": "g", "summary": "", "level": "must", "verdict": "failed"}


@target(PRICES)
def prices(data):
    Path("prices.toml").write_bytes(data)
    message = Message(input_tokens=9, output_tokens=5, cached_tokens=2, cache_write_tokens=1, model="m")
    try:
        cost = Prices.read(Path("prices.toml")).of_episode(Result(task="a", messages=[message]))
    except InputError as error:
        check_refusal(error)
        return False
    assert 0 <= cost < math.inf
    return True


@target(
    b'[sandbox]\ndefault = "command"\n[command]\npython = ["ssh", "host", "python3"]\nisolates = true\n',
    b'[images]\nwheels = "wheels"\n[limits.agent]\ncpus = 0.5\n[vercel]\nscope = "a"\n[providers.p]\nk = 1\n',
)
def config(data):
    """A config must read back as it was. Its command is never started."""
    write_bytes(Path("wheels/a.whl"), b"")
    Path("config.toml").write_bytes(data)
    try:
        with patch.dict("os.environ", MCPYARD_CONFIG="config.toml"):
            loaded = load_config()
    except InputError as error:
        check_refusal(error)
        return False
    assert Config.model_validate(loaded.model_dump()) == loaded
    return True


@target(b'format = 2\nfailures = ["pages", "plain@2025-11-25"]\n', b'failures = ["plain"]\n')
def baseline(data):
    """Each failure that a baseline lists must count as known, also once the baseline is written again."""
    file = Path("baseline.toml")
    file.write_bytes(data)
    try:
        loaded = load_baseline(file)
    except InputError as error:
        check_refusal(error)
        return False

    for entry in loaded.failures:
        name, _, revision = entry.partition("@")
        revisions = {"other": "passed", revision: "failed"} if revision else {}
        result = ScenarioResult(**SCENARIO | {"scenario": name, "revisions": revisions})
        assert loaded.applied_to(result, None).known
        save_baseline(file, [result])
        assert load_baseline(file).failures == [entry]
    return True


@target(b"\x1e".join([json.dumps(PLAN).encode(), json.dumps(RESULT).encode()]))
def run_folder(data):
    """A plan, a separator and a result. `report`, its exports and the viewer must read or refuse them."""
    plan, _, result = data.partition(b"\x1e")
    shutil.rmtree("out", ignore_errors=True)
    write_bytes(Path("out/run.json"), plan)
    write_bytes(Path("out/episodes/a/1/result.json"), result)
    Path("prices.toml").write_bytes(PRICES)

    exports = ["--csv", "a.csv", "--sft", "a.jsonl"]
    if not re.search(rb"[0-9]{5}|[0-9][eE]", plan):  # JUnit has a test case for each planned attempt.
        exports += ["--junit", "a.xml"]
    done = cli("report", "out", "--prices", "prices.toml", "--json", *exports)
    assert "Traceback" not in done.stderr, done.stderr[-700:]
    for line in done.stdout.splitlines():
        json.loads(line, parse_constant=refuse_constant)
    try:
        page_for([Path("out")], whole=True)
    except InputError as error:
        check_refusal(error)
        return False
    return done.returncode != 2


@target({"started": TIME, "clients": [{"name": "c", "command": [], "seconds": 1, "scenarios": [SCENARIO]}]})
def interop_folder(data):
    write_bytes(Path("interop/interop.json"), data)
    try:
        page_for([Path("interop")], whole=True)
    except InputError as error:
        check_refusal(error)
        return False
    return True
