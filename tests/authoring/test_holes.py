"""A hole's fix, and accepting a hole."""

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

async def test_a_hole_comes_with_the_expectation_that_closes_it_or_can_be_accepted():
    weak = f'{ITEMS}{ADD_TWO}[[expect]]\nadded = "items"\nrow.name = "bolt"\n'
    hole = (await holes(weak + '[[expect]]\nadded = "items"'))["argument:2.item"]
    assert hole.where == ("expect", 1)
    assert not await holes(weak + hole.expectation)
    report = await checked(
        weak + '[[expect]]\nadded = "items"\n[[accept]]\nhole = "argument:*"\nbecause = "any"'
    )
    assert ([left.name for left in report.holes], report.accepted) == (["extra:items_rename_item"], [hole])


