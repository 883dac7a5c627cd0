"""The files that an environment or a check names are part of its task, and no others are."""

from pathlib import Path

import pytest

from mcpyard import load_task
from mcpyard.bundles import TaskBundle, portable_task

from support import cli, run_one

FILES = ["policy.md", "README.md", ".env", "data/a.json", "data/deep/b.json", "data/.key", "items/items.csv"]
TASK = """
prompt = "p"
environment = "e.py"
expect = [{ added = "items", row.name = "bolt" }]
python = [{ file = "c.py", function = "ok" }]
solution = [{ tool = "items_add_item", arguments.item = "bolt" }]
"""


def write(environment="", check=""):
    for name in FILES:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text("text")
    header = "import os\nfrom pathlib import Path\n"
    Path("e.py").write_text(f"{header}from mcpyard.env_server.bundled.items import env\n{environment}")
    Path("c.py").write_text(f"{header}def ok(evidence):\n    {check}\n    return True")
    Path("t.toml").write_text(TASK)
    return load_task("t.toml")


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("Path(__file__).with_name('policy.md')", ["policy.md"]),
        ("DATA = Path(__file__).parent / 'data'; DATA / 'a.json'", ["data/a.json"]),
        ("os.path.join(os.path.dirname(__file__), 'data/deep', 'b.json')", ["data/deep/b.json"]),
        ("Path(__file__).parent / f'data/{os.name}.json'", ["data/a.json", "data/deep/b.json"]),
        (
            "__file__, 'items', 'A README.md', '.env', './', '/', '', 'data/../README.md', '\\0', 'x' * 999",
            [],
        ),
        ("'README.md'", []),
        ("__file__ 'policy.md'", []),
    ],
)
def test_a_data_file_is_one_whose_name_the_code_writes_out(code, expected):
    program = write(code).manifest.environments["e.py"]
    assert sorted(program.sandbox_files()) == sorted(["c.py", "e.py", *expected])


def test_data_files_are_hashed_hidden_and_carried_along(tmp_path):
    task = write("Path(__file__).with_name('policy.md')", "Path(__file__).parent / 'data/'")
    assert {Path("policy.md").resolve(), Path("data/a.json").resolve()} <= set(task.manifest.hidden)
    assert {"policy.md", "data/a.json"} <= portable_task(task).files.keys()
    assert TaskBundle.pack([task]).unpack(str(tmp_path / "node"))[0].checksum == task.checksum

    def changed_by(edit, *arguments):
        before = load_task("t.toml")
        checksums = (before.checksum, before.setup_checksum)
        edit(*arguments)
        after = load_task("t.toml")
        return (after.checksum != checksums[0], after.setup_checksum != checksums[1])

    assert changed_by(Path("README.md").write_text, "new") == (False, False)
    assert changed_by(Path("policy.md").write_text, "new") == (True, True)
    assert changed_by(Path("data/a.json").rename, "data/c.json") == (True, False)


@pytest.mark.e2e
def test_data_files_reach_the_sandboxes():
    write(
        "Path(__file__).with_name('policy.md').read_text()", "(Path(__file__).parent / 'data/a.json').stat()"
    )
    assert run_one("t.toml")["status"] == "passed"


@pytest.mark.parametrize(
    "code",
    [
        "READ",
        "@env.tool\ndef rules(ctx) -> str:\n    'Give the rules.'\n    return READ",
    ],
    ids=["at import", "in a tool that the solution doesn't use"],
)
def test_check_refuses_a_file_whose_name_is_computed(code):
    write(code.replace("READ", "Path(__file__).with_name('POLICY.MD'.lower()).read_text()"))
    done = cli("check", "t.toml")
    assert done.returncode == 1
    assert "write its name out" in done.stdout
