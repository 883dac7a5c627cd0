"""A task can't be changed in place, at any depth."""

import copy
import pickle

import pytest

from mcpyard import load_task


@pytest.mark.parametrize(
    "copied", [lambda task: task, copy.copy, copy.deepcopy, lambda task: pickle.loads(pickle.dumps(task))]
)
@pytest.mark.parametrize(
    "change",
    [
        lambda task: task.expect.clear(),
        lambda task: task.seed["items"].append("anvil"),
        lambda task: task.expect[0].row.update(name="other"),
        lambda task: task.solution[0].arguments.pop("item"),
    ],
)
def test_neither_a_task_nor_its_copy_can_be_changed(copied, change):
    with pytest.raises(TypeError, match="model_copy"):
        change(copied(load_task("demo")))


def test_a_copy_can_be_made_from_a_tasks_own_values():
    task = load_task("demo")
    longer = task.model_copy(update={"seed": task.seed | {"items": [*task.seed["items"], "anvil"]}})
    assert longer.seed == {"items": ["starting-item", "anvil"]}
    assert longer.checksum != task.checksum
