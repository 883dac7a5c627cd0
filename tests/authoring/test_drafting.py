"""The expectations that `check --draft` writes."""

import json
import re
import shutil
import subprocess
import sys
import tomllib
from contextlib import nullcontext
from pathlib import Path

import jsonschema
import pytest

from mcpyard import Episode, InputError, Task, load_task
from mcpyard.authoring.checking import check_tasks, draft_tasks
from mcpyard.authoring.replay import replay_run
from mcpyard.authoring.validation import load_and_validate
from mcpyard.env_server.template import template_state
from mcpyard.reports.run_folder import RunFolder
from mcpyard.runner.sandboxes.choice import SandboxChoice
from mcpyard.shapes import Shape
from mcpyard.task_files import BUNDLED_TASKS

from checked_tasks import ADD_TWO, BOLT, DESK, FILE_TWO, ITEMS, PIN, TICKETS, checked, drafted, holes, written
from saved_runs import edit, line_of, save_notes_run, save_run
from support import PATIENCE, ROOT, agent_command, cli, json_lines, mcpyard

async def test_a_draft_leaves_out_ids_and_times_and_has_no_hole():
    written(FILE_TWO)
    text = await drafted(load_task("t.toml"))
    assert tomllib.loads(text)["expect"][0] == {"added": "notes", "row": {"ticket": {"ref": "tickets_1.id"}}}
    report = await checked(FILE_TWO + text)
    assert (report.holes, report.reorderings) == ([], 3)
    assert set(await holes(FILE_TWO + text.replace('kind = "bug", ', ""))) == {"unpinned:tickets.kind"}
    assert set(await holes(FILE_TWO + text.replace('{ ref = "tickets_1.id" }', "{ any = true }"))) == {
        "argument:3.ticket"
    }


@pytest.mark.parametrize("name", ["two-orders", "order-to-door", "close-account"])
async def test_a_draft_of_a_bundled_task_has_no_hole(name):
    task = load_task(name)
    text = Path(task.location).read_text()
    solution = text[text.index("[[solution]]") :]
    head = f'prompt = "p"\nenvironment = "warehouse"\nseed = "{task.folder / "depot"}"\n'
    assert not await holes(f"{head}{await drafted(task)}{solution}")



def test_the_command_prints_a_draft_under_the_name_of_its_task():
    done = cli("check", "--draft", written(ITEMS + ADD_TWO))
    assert (done.returncode, done.stdout.splitlines()[0]) == (0, "# t")
    assert [entry["row"] for entry in tomllib.loads(done.stdout)["expect"]] == [{"name": "bolt"}, {"name": "pin"}]


async def test_a_solution_that_stops_is_not_drafted():
    solution = 'solution = [{ tool = "items_add_item", arguments.item = 5 }]'
    with pytest.raises(InputError, match=r"t\.toml:4: solution: The script stopped"):
        await drafted(written(ITEMS + solution))
