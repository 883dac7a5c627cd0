"""Families in Python files, and tasks in JSON Lines."""

import pickle
from pathlib import Path

import pytest

from mcpyard import Episode, InputError, TaskSet, load_task, load_tasks
from mcpyard.bundles import portable_task
from mcpyard.results import source_of
from mcpyard.runner.sandboxes.giveaways import FAMILY, kind_of_file
from mcpyard.runner.sandboxes.mount_guard import MountGuard

from written_families import only_in, task_line, write_families


def refusal(*arguments):
    with pytest.raises(InputError) as caught:
        load_tasks(arguments)
    return str(caught.value)


def test_an_instance_depends_only_on_its_name():
    tasks = load_tasks([write_families()])
    assert [task.name for task in tasks] == ["add-part-0001", "add-part-0002", "add-part-0003"]
    assert len({task.checksum for task in tasks}) == 3
    assert (tasks[0].family, tasks[0].tags) == ("add-part", ["shop", "easy"])

    write_families("other/moved.py", ("another", "add_part"), count=9)
    assert load_task("other/moved.py:add-part-0002") == tasks[1]
    assert TaskSet("other/moved.py:add-part").names[-1] == "add-part-0009"


def test_a_set_makes_only_the_instances_that_are_asked_for(capsys):
    tasks = TaskSet(write_families(count=50_000, more="print('made')")).select(["*-4999?"], ["easy"])
    assert (len(tasks), capsys.readouterr().out) == (10, "")
    assert tasks[-1].name == "add-part-49999"
    assert capsys.readouterr().out == "made\n" * 2  # The first instance says which files the family uses.


def test_a_sample_has_the_same_few_of_each_family_and_every_other_task():
    arguments = [write_families(names=("one", "two"), count=500), "demo"]
    sample = TaskSet(arguments).sample(2)
    assert [entry.family for entry in sample.entries] == ["one", "one", "two", "two", None]
    assert sample.names == TaskSet(arguments).sample(2).names


def test_paths_start_at_the_familys_file_and_its_state_can_be_queried():
    more = """
from mcpyard import starting_state
keys["seed"] = "seed.json"
keys["prompt"] = starting_state(environment="items", seed="seed.json").query("SELECT * FROM items")[0]["name"]
"""
    write_families("deep/shop.py", more=more)
    Path("deep/seed.json").write_text('{"items": ["anvil"]}')
    assert load_task("deep/shop.py:add-part-0003").prompt == "anvil"


@pytest.mark.parametrize("argument", ["shop.py:add-part-0002", "a.jsonl:second", "count-copies-0007"])
def test_one_task_of_many_can_be_found_again_pickled_and_exported(argument):
    write_families()
    Path("a.jsonl").write_text(task_line("first") + task_line("second", seed={"items": ["nut"]}))
    task = load_task(argument)
    assert load_task(source_of(task)) == task

    episode = pickle.loads(pickle.dumps(Episode(task)))
    assert episode.grade(episode.play()).passed

    portable = portable_task(task)
    assert list(portable.files) == [f"{task.name}.json"]
    Path(portable.task_file).write_bytes(portable.files[portable.task_file])
    assert load_task(portable.task_file) == task


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ("1 / 0", "shop.py:14: making add-part-0001 failed: ZeroDivisionError: division by zero."),
        ("raise SystemExit", "shop.py:14: making add-part-0001 failed: SystemExit"),
        ("keys['promt'] = 1", "shop.py:15: in 'add-part-0001': promt: unknown key. Did you mean 'prompt'?"),
        ("keys['name'] = 'x'", "shop.py:4: in 'add-part-0001': name: an instance gets this from its family."),
        ("return keys", "shop.py:4: in 'add-part-0001': the function returned {"),
        ("def", "shop.py:14: failed at import: SyntaxError"),
        (
            only_in("add-part-0003", "keys['seed'] = 's.json'"),
            "shop.py:4: in 'add-part-0003': it uses s.json",
        ),
    ],
    ids=lambda value: value[:20],
)
def test_a_wrong_family_is_refused_with_its_line(more, message):
    Path("s.json").write_text("{}")
    assert refusal(write_families(more=more)).startswith(message)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("count=3", "count=0", "shop.py:4: count: 0 won't do."),
        ('"easy"', '"eazy"', "Did you mean 'easy'?"),
        ('["shop"]', '"shop"', "Give a list of strings."),
        ("add_part", "add_2026", "a family can't be called 'add-2026'."),
        ("@family", "# @family", "shop.py: defines no family of tasks."),
    ],
)
def test_a_wrong_declaration_is_refused(old, new, message):
    file = Path(write_families())
    file.write_text(file.read_text().replace(old, new))
    assert message in refusal(file)


def test_a_wrong_name_gets_a_short_hint():
    write_families(count=500)
    assert refusal("shop.py:add-part-0501").endswith("tasks are add-part-0001 to add-part-0500.")
    assert refusal("shop.py:add-prat").endswith("Did you mean 'add-part'?")
    assert refusal("count-copys").endswith("Did you mean 'count-copies'?")


def test_two_families_may_not_share_a_name_but_one_may_be_named_twice():
    assert len(TaskSet([write_families(), "./shop.py:add-part-0001", Path("shop.py").absolute()])) == 3
    assert refusal("shop.py", write_families("b.py")) == (
        "b.py:add-part: has the same name as shop.py:add-part. Rename one of them."
    )


def test_a_familys_file_and_its_helpers_are_hidden_from_agents():
    write_families("tasks/shop.py", top="import words")
    Path("tasks/words.py").write_text("ANSWER = 1")
    guard = MountGuard(TaskSet(["tasks/shop.py", "demo"]).select(["demo"]).to_hide)
    for name in ("shop.py", "words.py"):
        with pytest.raises(InputError, match="can't be shown to the agent"):
            guard.check([Path("tasks", name)])


def test_a_family_that_is_not_loaded_is_known_by_its_content():
    source = Path(write_families()).read_text()
    Path("guide.md").write_text(f"# How to\n```python\n{source}```")
    Path("quote.py").write_text(f"EXAMPLE = '''\n{source}'''")
    assert [kind_of_file(name) for name in ("shop.py", "guide.md", "quote.py")] == [FAMILY, None, None]


def test_a_family_stays_out_of_the_sandbox_of_the_environment_beside_it():
    Path("store.py").write_text("from mcpyard.env_server.bundled.items import env")
    task = load_task(write_families(more="keys['environment'] = 'store.py'") + ":add-part-0002")
    assert list(task.manifest.environments["store.py"].sandbox_files()) == ["store.py"]


def test_json_lines_hold_a_task_on_each_line():
    lines = task_line("a", family="f", prompt="One\u2028line") + "\n" + task_line("b", family="f")
    Path("t.jsonl").write_text(lines + task_line("c"), newline="\r\n")
    _, with_family, without = load_tasks(["t.jsonl"])
    assert with_family.checksum == without.checksum
    assert TaskSet("t.jsonl:f").names == ["a", "b"]


def test_each_wrong_line_is_reported_with_its_number():
    lines = [task_line("a"), "{oops\n", "[]\n", task_line(None), task_line("b", sede={}), task_line("a")]
    Path("t.jsonl").write_text("".join(lines))
    problems = refusal("t.jsonl").splitlines()
    assert problems[0].startswith("t.jsonl:2: not valid JSON")
    assert problems[1:] == [
        "t.jsonl:3: not a task. Write one JSON object on each line.",
        't.jsonl:4: the task has no name. Add "name": "...".',
        "t.jsonl:5: in 'b': sede: unknown key. Did you mean 'seed'?",
        "t.jsonl:6: 'a' is also the name of the task on line 1. Rename one of them.",
    ]
