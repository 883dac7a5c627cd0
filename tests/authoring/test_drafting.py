"""The expectations that `check --draft` writes."""

import tomllib
from pathlib import Path

import pytest

from mcpyard import InputError, load_task

from checked_tasks import ADD_TWO, FILE_TWO, ITEMS, checked, drafted, holes, written
from support import cli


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
    rows = [entry["row"] for entry in tomllib.loads(done.stdout)["expect"]]
    assert rows == [
        {"name": "bolt"},
        {"name": "pin"},
    ]


async def test_a_solution_that_stops_is_not_drafted():
    solution = 'solution = [{ tool = "items_add_item", arguments.item = 5 }]'
    with pytest.raises(InputError, match=r"t\.toml:4: solution: The script stopped"):
        await drafted(written(ITEMS + solution))
