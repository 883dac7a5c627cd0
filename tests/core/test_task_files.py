from pathlib import Path

import pytest

from mcpyard import InputError, load_task
from mcpyard.task_files import BUNDLED_TASKS, load_script, load_tasks

from support import mcpyard

TIDY = (BUNDLED_TASKS / "items/tidy.toml").read_text()


def problems(text):
    Path("t.toml").write_text(text)
    with pytest.raises(InputError) as caught:
        load_task("t.toml")
    return str(caught.value).splitlines()


def test_all_misspelt_keys_come_together_with_line_and_fix():
    assert problems(TIDY.replace("to = {", "too = {").replace("[seed]", "[sede]")) == [
        "t.toml:14: expect[2].too: unknown key. Did you mean 'to'?",
        "t.toml:4: sede: unknown key. Did you mean 'seed'?",
    ]


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ('row = { name = "bolt" }', 'where = { name = "bolt" }', "t.toml:7: expect[1]: `where` doesn't go"),
        ('environment = "items"', 'environment = "Items"', "Did you mean 'items'?"),
        ('environment = "items"', 'environment = "shop.py"', "there is no 'shop.py' beside"),
        ('environment = "items"', "environment = items", "t.toml:2: not valid TOML"),
        ('environment = "items"', 'environment = "items"\nformat = 2', "t.toml:3: format"),
        ('{ item = "bolt" }', '{ item = { "$from" = "promt" } }', "Did you mean 'prompt'?"),
        ('{ item = "bolt" }', "{ item = " + "[" * 5000 + "]" * 5000 + " }", "nested more than"),
    ],
    ids=lambda value: value[:30],
)
def test_a_wrong_task_is_refused(old, new, words):
    assert words in problems(TIDY.replace(old, new))[0]


@pytest.mark.e2e
def test_unknown_names_stop_the_run_before_any_agent_does_anything():
    wrong = TIDY.replace('removed = "items"', 'removed = "item"').replace("row = { name", "row = { nmae")
    wrong = wrong.replace("items_remove_item", "remove_item").replace(
        '{ name = "scrap" }]', '\n{ nam = "scrap" }]'
    )
    Path("t.toml").write_text(wrong)
    done = mcpyard("run", "t.toml", "--agent-cmd", "touch ran", "--sandbox", "process", "--output", "out")
    assert done.stderr.splitlines() == [
        "t.toml:10: expect[1].row.nmae: there is no column 'nmae'. Did you mean 'name'?",
        "t.toml:18: expect[3].removed: there is no table 'item'. Did you mean 'items'?",
        "t.toml:30: solution[3].tool: there is no tool 'remove_item'. Did you mean 'items_remove_item'?",
        "t.toml:6: seed.items[2].nam: there is no column 'nam'. Did you mean 'name'?",
    ]
    assert (done.returncode, Path("ran").exists(), Path("out").exists()) == (2, False, False)


def test_a_file_saved_on_windows_means_the_same():
    Path("tidy.toml").write_bytes(b"\xef\xbb\xbf" + TIDY.replace("\n", "\r\n").encode())
    assert load_task("tidy.toml").checksum == load_task("tidy").checksum
    Path("tidy.toml").write_text(TIDY, "utf-16")
    with pytest.raises(InputError, match="Save it as UTF-8"):
        load_task("tidy.toml")


def test_a_folder_holds_tasks_beside_their_seeds():
    Path("stock.toml").write_text('items = ["nut"]')
    Path("pyproject.toml").write_text("")
    Path("one.toml").write_text('prompt = "p"\nenvironment = "items"\nseed = "stock.toml"')
    [task] = load_tasks(["."])
    assert (task.name, task.seed_data.tables) == ("one", {"items": ["nut"]})


def test_two_tasks_may_not_share_a_name():
    Path("tidy.toml").write_text(TIDY)
    with pytest.raises(InputError, match="same name"):
        load_tasks(["tidy", "tidy.toml"])


@pytest.mark.parametrize(
    ("more", "words"),
    [
        ('[[reply]]\ncontans = "x"', "reply[1].contans: unknown key. Did you mean 'contains'?"),
        ("[[reply]]\nweight = 2", "it asks for nothing"),
        ('[[reply]]\npattern = "(?=a)"', "look-around"),
        ("[[reply]]\nnear = 2", "`near` and `within` go together"),
        ("[[reply]]\nnumber = { min = 2, max = 1 }", "nothing lies between"),
        ('[[reply]]\ncontains = "x"\nweight = 2', "Add `partial_credit = true`"),
        ('[[reply]]\nref = "a.id"', "only rows can refer"),
        ('[[allow]]\nadded = "items"\nrow = { id = { ref = "a.id" } }', "no expectation is named 'a'"),
        ('[[allow]]\nadded = "items"\nrow = { id = { by = 1 } }', "only a column in `to`"),
        (
            '[[allow]]\nadded = "items"\nrow = { name = { one_of = [{ mn = 1 }] } }',
            "one_of[1].mn: unknown key",
        ),
        ('[[allow]]\nadded = "items"\nrow = { name = 2026-01-01 }', "Quote a date"),
        ('[[expect]]\nadded = "items"\ncount = 0', "at least 1"),
        ('[[sql]]\nquery = "SELECT 1"', "either `returns`"),
        ('[[python]]\nfile = "c.py"\nfunction = "f"', "there is no 'c.py'"),
    ],
    ids=lambda value: value[-30:],
)
def test_a_check_that_could_not_mean_what_it_says_is_refused(more, words):
    [problem] = problems(f"{TIDY}\n{more}")
    assert words in problem


def test_the_checksum_and_the_hidden_files_cover_all_that_a_score_depends_on():
    Path("t.toml").write_text(TIDY + '[[python]]\nfile = "c.py"\nfunction = "f"')
    files = {"c.py": "import helper\ndef f(evidence): ...", "helper.py": "", "agent.py": ""}
    for name, text in files.items():
        Path(name).write_text(text)
    assert {path.name for path in load_task("t.toml").files} == {"t.toml", "c.py", "helper.py"}
    before = load_task("t.toml").checksum
    Path("agent.py").write_text("x = 1")
    assert load_task("t.toml").checksum == before
    Path("helper.py").write_text("x = 1")
    assert load_task("t.toml").checksum != before


def test_an_empty_script_is_refused_and_not_scored_as_doing_nothing():
    Path("script.toml").touch()
    with pytest.raises(InputError, match="is empty"):
        load_script(Path("script.toml"))
