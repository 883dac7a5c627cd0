"""The example tasks, on the real servers: the solution passes, and wrong agents fail."""

import json
import os
import shutil
import subprocess
import tomllib
from pathlib import Path

import pytest

import engines
from support import PATIENCE, ROOT, cli, json_lines, mcpyard, need, need_bwrap, peer

pytestmark = pytest.mark.e2e


def example(name, **replacements):
    """Copy an example here, pointed at the software that the tests installed, and return its keys."""
    shutil.copytree(
        ROOT / "examples" / Path(name).parent,
        ".",
        dirs_exist_ok=True,
        ignore=lambda *_: ["node_modules", ".venv", "cluster.tar"],
    )
    text = Path(f"{Path(name).name}.toml").read_text()
    for old, new in replacements.items():
        text = text.replace(old, str(new))
    return tomllib.loads(text)


def npm_example(name):
    modules = peer("npm-servers").parent / "node_modules"
    return example(f"npm/{name}", **{"{here}/node_modules": modules, '"node_modules"': f'"{modules}"'})


def statuses(task, **wrong_solutions):
    """Run the task with its own solution, with none, and with each wrong one."""
    need_bwrap()
    solutions = {"right": task["solution"], "idle": [], **wrong_solutions}
    for name, solution in solutions.items():
        Path(f"{name}.json").write_text(json.dumps(task | {"solution": solution}))
    done = mcpyard(
        "run", *(f"{name}.json" for name in solutions), "--sandbox", "bwrap", "--json", "--output", "run"
    )
    lines = json_lines(done.stdout)
    assert [(line["task"], line["score"]) for line in lines] == [(n, n == "right") for n in solutions], done
    return {line["task"]: " ".join(line["reasons"]) for line in lines}


def call(tool, **arguments):
    return {"tool": tool, "arguments": arguments}


def test_the_memory_server():
    task = npm_example("memory")
    reasons = statuses(task, careless=[*task["solution"], call("delete_entities", entityNames=["Holt"])])
    assert "removed from entities" in reasons["careless"]
    assert mcpyard("replay", "run").returncode == 0


def test_the_filesystem_server():
    task = npm_example("filesystem")
    copy = call("write_file", path="archive/1041.txt", content=task["expect"][1]["row"]["text"])
    reasons = statuses(task, copies=[copy], litters=[*task["solution"], call("create_directory", path=".x")])
    assert ("inbox/1041.txt" in reasons["copies"], ".x" in reasons["litters"]) == (True, True)
    checked = mcpyard("check", "right.json", timeout=3 * PATIENCE)
    assert checked.returncode == 0, checked


def test_the_git_server():
    task = example("git/commit", **{".venv/bin": peer("servers")})
    commit = task["solution"][-1]

    def adding(*files):
        return [call("git_add", repo_path="{state}", files=files), commit]

    reasons = statuses(task, wrong_file=adding("notes.txt"), both=adding("."))
    assert ("notes.txt" in reasons["wrong_file"], "notes.txt" in reasons["both"]) == (True, True)
    checked = mcpyard("check", "right.json", timeout=10 * PATIENCE)
    assert checked.returncode == 0, checked


def test_a_server_on_postgres():
    task = example("postgres/refund", **{".venv/bin": peer("servers")})
    need_bwrap()
    need(any(Path("/usr/lib/postgresql").glob("*/bin/initdb")), "Debian's postgresql is not installed")
    not_root = ["unshare", "--map-user=nobody"] if os.geteuid() == 0 else []  # initdb refuses root.
    subprocess.run([*not_root, "sh", "database.sh", "prepare"], check=True, timeout=PATIENCE)

    reasons = statuses(
        task,
        wrong_row=[call("execute_query", query="UPDATE orders SET status = 'refunded' WHERE id = 1")],
        builds=[*task["solution"], call("execute_query", query="CREATE TABLE backup ()")],
    )
    assert ("id = 1" in reasons["wrong_row"], "backup" in reasons["builds"]) == (True, True)
    checked = mcpyard("check", "right.json", timeout=10 * PATIENCE)
    assert checked.returncode == 0, checked


def test_a_server_on_agentenvs_protocol():
    task = example("agentenv/helpdesk", **{".venv/bin": peer("agentenv")})
    assert "id = 2" in statuses(task, eager=[*task["solution"], call("close_ticket", number=2)])["eager"]
    Path("hidden.json").write_text(json.dumps(task | {"solution": [call("purge")]}))
    assert "there is no tool 'purge'" in cli("run", "hidden.json").stderr


MORE_TOOLS = '''
@world.tool
def rename(ctx: seahaven.Ctx, name: str, to: str) -> None:
    """Rename items."""
    ctx.db.execute("UPDATE items SET name = ? WHERE name = ?", to, name)


@world.tool
def drop(ctx: seahaven.Ctx, name: str) -> None:
    """Remove items."""
    ctx.db.execute("DELETE FROM items WHERE name = ?", name)
'''
FREEZE = """
import shop
with shop.world.instance(now="2026-06-01T00:00:00Z", clock_mode="fixed") as instance:
    instance.call("create_item", name="screw")
    instance.freeze("stock", "One screw.")
"""


@pytest.fixture
def world():
    subprocess.run([peer("seahaven") / "seahaven", "new", "shop"], check=True, timeout=PATIENCE)
    return example("seahaven/world", **{".venv/bin": peer("seahaven")})


def test_a_world_made_by_seahaven_new(world):
    assert "one more than" in statuses(world, twice=world["solution"] * 2)["twice"]
    assert mcpyard("replay", "run").returncode == 0


def test_a_worlds_log_is_folded_into_whole_rows(world):
    with Path("shop/src/shop/tools/items.py").open("a") as file:
        file.write(MORE_TOOLS)
    subprocess.run([peer("seahaven") / "python", "-c", FREEZE], cwd="shop/src", check=True, timeout=PATIENCE)
    world["environment"]["seed"]["fixture"] = "stock"
    world["expect"] = [
        {
            "changed": "items",
            "where": {"name": "screw", "created_at": "2026-06-01T00:00:00.000Z"},
            "to": {"name": "c"},
        },
    ]
    world["solution"] = [
        *(
            call("rename", name=old, to=new)
            for old, new in [("screw", "b"), ("b", "c"), ("nut", "d"), ("d", "nut")]
        ),
        *(call("create_item", name="passing"), call("drop", name="passing")),
        call("get_item", item_id="nope") | {"may_fail": True},
    ]
    reasons = statuses(
        world, drops=[*world["solution"], call("rename", name="nut", to="e"), call("drop", name="e")]
    )
    assert '"nut"' in reasons["drops"]
    world["environment"]["seed"]["fixture"] = "stok"
    Path("wrong.json").write_text(json.dumps(world))
    refused = cli("run", "wrong.json")
    assert (refused.returncode, "stok" in refused.stderr) == (2, True)


@pytest.mark.parametrize(("transport", "path"), [("streamable-http", "mcp"), ("sse", "sse")])
def test_a_server_over_http(transport, path):
    program = str(ROOT / "tests/helpers/servers/over_http.py")
    server = {
        "command": [str(peer("mcp1") / "python"), shutil.copy(program, Path.cwd()), transport, "{port}"],
        "mounts": ["over_http.py"],
        "url": f"http://127.0.0.1:{{port}}/{path}",
        "state": {"files": "."},
    }
    expect = [{"added": "files", "row": {"path": "a", "text": "é"}}]
    statuses(
        {
            "prompt": "p",
            "environment": server,
            "expect": expect,
            "solution": [call("write", path="a", text="é")],
        }
    )


def test_a_server_in_an_image():
    Path("image").mkdir()
    shutil.copy(ROOT / "tests/helpers/servers/ledger.py", "image")
    Path("image/Dockerfile").write_text(
        f"FROM {engines.BASE}\nCOPY ledger.py /app/\nWORKDIR /app\n"
        'ENTRYPOINT ["sh", "-c"]\nCMD ["server=$PWD/ledger.py; cd $DATA && exec python3 $server"]\n'
    )
    server = {"image": "ledger:test", "env": {"DATA": "{state}"}, "state": {"sqlite": "ledger.db"}}
    solution = [call("sql", query="INSERT INTO notes (body) VALUES ('a')")]
    with engines.docker() as engine, pytest.MonkeyPatch.context() as patch:
        engine("build", "--tag=ledger:test", "image")
        for name, value in engine.env.items():
            patch.setenv(name, value)
        task = {"prompt": "p", "environment": server, "expect": [{"added": "notes"}], "solution": solution}
        assert "(server)" in statuses(task, crashes=[*solution, call("crash")])["crashes"]
