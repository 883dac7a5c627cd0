"""Saved runs for the tests of `replay` and `regrade`, made in this process."""

import asyncio
import json
from pathlib import Path

from mcpyard import load_task
from mcpyard.authoring.playing import play_script
from mcpyard.authoring.scaffold import write_scaffold
from mcpyard.reports.run_folder import RunFolder
from mcpyard.runner.runtime import Runtime
from mcpyard.runner.sandboxes.choice import SandboxChoice
from mcpyard.script import Script

from support import cli, json_lines

FAULT = '[[faults]]\nkind = "tool_error"\ncall = 3\n'
SCRIPT = {
    "calls": [
        {"tool": "find_notes"},
        {"tool": "add_note", "arguments": {"body": {"$literal": {"$from": "nowhere"}}}, "may_fail": True},
        {"tool": "add_note", "arguments": {"body": "Call the electrician"}, "may_fail": True},
        {"tool": "add_note", "arguments": {"body": "Call the electrician"}},
        {"tool": "finish_note", "arguments": {"note_id": 2}},
    ],
    "reply": "All done.\nAnswer: 2",
}


def save_run(task, script):
    """Play a script, and save its result in the folder `out`."""

    async def play():
        async with await Runtime.without_agents([task], SandboxChoice(), print) as runtime:
            return await play_script(runtime, task, script)

    Path("out").mkdir()
    with RunFolder(Path("out")).locked() as folder:
        folder.save(asyncio.run(play()))


def save_notes_run():
    """Write the scaffold to `notes`, and save a failed episode of it, with no fault, in `out`."""
    write_scaffold(Path("notes"))
    calls = [call for number, call in enumerate(SCRIPT["calls"], 1) if number != 3]
    save_run(load_task("notes"), Script.model_validate(SCRIPT | {"calls": calls}))


def save_notes_run_with_a_fault():
    """Do the same with `mcpyard run`, and a fault that stops the third call."""
    write_scaffold(Path("notes"))
    with Path("notes/errands.toml").open("a") as task:
        task.write(FAULT)
    Path("s.json").write_text(json.dumps(SCRIPT))
    done = cli("run", "notes", "--agent", "script:s.json", "--output", "out")
    assert done.returncode == 1, done.stderr


def line_of(command):
    """Return the JSON line of `replay` or `regrade` on `out`, with the exit status, or else the error."""
    done = cli(command, "out", "--task", "notes", "--json")
    if not done.stdout:
        return done.stderr
    return json_lines(done.stdout)[0] | {"exit": done.returncode}


def edit(file, old, new):
    text = Path("notes", file).read_text()
    assert old in text
    Path("notes", file).write_text(text.replace(old, new))
