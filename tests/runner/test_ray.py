"""`mcpyard run --ray`, on two real nodes."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

import pytest

from mcpyard.reports.run_folder import RunFolder
from mcpyard.task_files import BUNDLED_TASKS

from support import MCPYARD, ROOT, agent_command, json_lines, mcpyard, need
from written_families import only_in, write_families

# Each job sees its tasks, and writes its folder, on a disk that the nodes don't have.
JOBS = r"""
job() {
    name=$1; shift
    unshare --mount sh -c '
        mount -t tmpfs none private && cp tasks/* private
        name=$1; shift
        "$MCPYARD" run private tidy --ray "$CLUSTER" --jobs 4 --json --output private/out "$@"
        echo $? >$name.exit; [ ! -d private/out ] || cp -r private/out $name
    ' sh $name "$@" >$name.out 2>$name.err
}
job whole --attempts 4
job absent --agent-cmd "cat $PWD/private/notes.txt"
"$MCPYARD" run tasks --ray "$CLUSTER" --json --agent-cmd "cat tasks/notes.txt" >mounted.out
"$MCPYARD" run tasks --ray "$CLUSTER" --mount tasks --agent-cmd true 2>refused.err
KEY=the-drivers "$MCPYARD" run demo --ray "$CLUSTER" --json --agent-env KEY \
    --agent-cmd "sh -c 'echo \${#KEY}'" >variable.out
"$MCPYARD" run foreign.json --ray "$CLUSTER" --json --agent nop >foreign.out
"$MCPYARD" run many/shop.py --ray "$CLUSTER" --json --jobs 4 >family.out
(CLUSTER=127.0.0.1:1; job nobody)
touch killed.out
job killed --attempts 8 --agent-cmd "$AGENT" &
until [ "$(wc -l <killed.out)" -ge 6 ] || [ -e killed.exit ]; do sleep 0.05; done
kill -9 "$SECOND_RAYLET" $(ps -o pid= --ppid "$SECOND_RAYLET")
wait
"""
SHOP = '''
from mcpyard import Context, Environment

env = Environment("shop", schema="CREATE TABLE items (id INTEGER PRIMARY KEY, name TEXT NOT NULL)")

@env.tool
def items_add_item(ctx: Context, item: str) -> None:
    """Add an item."""
    ctx.insert("items", name=item)

@env.tool
def list_items(ctx: Context) -> None:
    """Do nothing."""
'''
# With this, four instances are a large set, so each is sent to a node on demand.
MANY = "import mcpyard.task_set; mcpyard.task_set.MAX_SMALL_SET = 2"
AGENT = agent_command("import time; call('items_add_item', item=PROMPT); time.sleep(0.5)")


def verdicts(text):
    keys = ("task", "attempt", "status", "score", "reasons", "reply", "state_hash", "calls")
    return sorted([line[key] for key in keys] for line in json_lines(text))


@pytest.mark.e2e
def test_two_nodes_give_the_local_results_even_when_one_is_killed():
    need(find_spec("ray"), "needs the ray extra")
    probe = ["unshare", "--net", "--mount", "--map-root-user", "ip", "link", "set", "lo", "up"]
    need(shutil.which("unshare") and subprocess.call(probe) == 0, "needs namespaces and iproute2")
    Path("private").mkdir()
    Path("tasks").mkdir()
    Path("tasks/notes.txt").write_text("For the agent.")
    Path("tasks/shop.py").write_text(SHOP)
    Path("tasks/seed.json").write_text('{"items": ["starting-item"]}')
    demo = (BUNDLED_TASKS / "items/demo.toml").read_text().replace('[seed]\nitems = ["starting-item"]', "")
    Path("tasks/own.toml").write_text(demo.replace('ment = "items"', 'ment = "shop.py"\nseed = "seed.json"'))
    Path("start/empty").mkdir(parents=True)
    Path("start/go.sh").touch(0o755)
    ledger = str(ROOT / "tests/helpers/servers/ledger.py")
    server = {"command": [sys.executable, "-S", ledger], "mounts": [ledger], "seed": {"folder": "start"}}
    server["state"] = {"files": ".", "sqlite": "ledger.db"}
    Path("foreign.json").write_text(json.dumps({"prompt": "p", "environment": server}))
    wrong_seed = only_in("add-part-0003", "keys['seed'] = {'itmes': []}")
    write_families("many/shop.py", count=4, more=f"keys['environment'] = 'own.py'\n{wrong_seed}", top=MANY)
    Path("many/own.py").write_text(SHOP)

    with tempfile.TemporaryDirectory(dir="/tmp") as scratch:  # Ray's sockets need short paths.
        argv = [sys.executable, ROOT / "tests/helpers/ray_cluster.py", scratch, "sh", "-c", JOBS]
        env = os.environ | {"MCPYARD": MCPYARD, "AGENT": AGENT, "KEY": "the-nodes"}
        subprocess.run(argv, env=env, timeout=500, check=True)

    for name, arguments in {
        "whole": ["--attempts", 4],
        "killed": ["--attempts", 8, "--agent-cmd", AGENT],
    }.items():
        sandbox = ["--sandbox", "process", "--jobs", 4]
        local = mcpyard("run", "tasks", "tidy", *arguments, *sandbox, "--json")
        assert verdicts(Path(f"{name}.out").read_text()) == verdicts(local.stdout), Path(
            f"{name}.err"
        ).read_text()
        assert int(Path(f"{name}.exit").read_text()) == local.returncode
        saved = list(RunFolder.open(Path(name)).results())
        assert len(saved) == 2 * arguments[1]
        assert len({result.sandboxes["environment"]["node"] for result in saved}) == 2
    foreign = mcpyard("run", "foreign.json", "--agent", "nop", "--json")
    assert (foreign.returncode, verdicts(Path("foreign.out").read_text())) == (0, verdicts(foreign.stdout))
    instances = [status for _, _, status, *_ in verdicts(Path("family.out").read_text())]
    assert instances == ["passed", "passed", "error", "passed"]
    assert "Can't join the Ray cluster" in Path("nobody.err").read_text()
    assert json_lines(Path("mounted.out").read_text())[0]["reply"] == "For the agent."
    assert "can't be shown to the agent" in Path("refused.err").read_text()
    assert json_lines(Path("variable.out").read_text())[0]["reply"] == str(len("the-nodes"))
    assert "is lost" in Path("killed.err").read_text()
    assert "The agent is not the same there" in Path("absent.err").read_text()
    assert (Path("absent.out").read_text(), Path("absent.exit").read_text()) == ("", "3\n")


@pytest.mark.parametrize("address", ["local", ""])
def test_no_address_makes_it_start_a_cluster(address, monkeypatch, capsys):
    from mcpyard.cli.main import main

    monkeypatch.setitem(sys.modules, "ray", None)  # Should the guard fail, Ray still can't start.
    assert main(["run", "demo", "--ray", address]) == 2
    assert "joins a cluster that is running" in capsys.readouterr().err
