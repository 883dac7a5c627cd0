"""`mcpyard new`."""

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
from saved_runs import FAULT, save_notes_run_with_a_fault, edit, line_of, save_notes_run, save_run
from support import PATIENCE, ROOT, agent_command, cli, json_lines, mcpyard


def test_the_scaffold_passes_check():
    done = cli("new", "notes")
    assert (done.returncode, done.stdout.splitlines()[0]) == (0, "Wrote notes/errands.toml")
    assert cli("check", "notes").returncode == 0


def test_nothing_is_written_if_one_file_exists():
    Path("notes").mkdir()
    Path("notes/seed.json").write_text("mine")
    done = cli("new", "notes")
    assert (done.returncode, done.stderr) == (2, "notes/seed.json: already exists. Name another folder.\n")
    assert [file.read_text() for file in Path("notes").iterdir()] == ["mine"]
