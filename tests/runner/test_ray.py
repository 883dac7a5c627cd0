"""`mcpyard run --ray`, on two real nodes that share no network stack and no folder."""

import json
import os
import signal
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from mcpyard import __version__
from mcpyard.agent.registry import named_agent
from mcpyard.reports.run_folder import RunFolder
from mcpyard.runner.sandboxes.choice import SandboxChoice
from mcpyard.runner.sandboxes.mount_guard import MountGuard
from mcpyard.runner.sandboxes.process import Processes
from mcpyard.task_set import TaskSet

from ray_cluster import ADDRESS, can_make_hosts, two_hosts
from support import MCPYARD, ROOT, json_lines, mcpyard, need, started
from written_families import only_in, write_families

ENVIRONMENT = """
from pathlib import Path

from mcpyard import Context, Environment

env = Environment("shop", schema="CREATE TABLE items (id INTEGER PRIMARY KEY, name TEXT NOT NULL)")

@env.tool
def items_add_item(ctx: Context, item: str) -> None:
    "Add an item."
    ctx.insert("items", name=item + (Path(__file__).parent / "data" / "suffix.txt").read_text())
"""
TASK = """
prompt = "bolt"
environment = "shop.py"
seed = "seed.json"
expect = [{ added = "items", row.name = "bolts" }]
python = [{ file = "checks.py", function = "has_both", query = "SELECT name FROM items ORDER BY id" }]
solution = [{ tool = "items_add_item", arguments.item = "bolt" }]
"""
CHECK = """
def has_both(evidence, rows):
    return [row["name"] for row in rows] == ["nuts", "bolts"]
"""
AGENT = """
import time
from helpers.prelude import PROMPT, call, os

call("items_add_item", item=PROMPT)
time.sleep(0.5)
print(len(os.environ["KEY"]), os.getcwd())
"""
# With this, four instances are a large set, so each is sent to a node on demand.
MANY = "import mcpyard.task_set; mcpyard.task_set.MAX_SMALL_SET = 2"


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    need(find_spec("ray"), "needs the ray extra")
    need(can_make_hosts(), "needs namespaces and iproute2")
    with two_hosts(tmp_path_factory.getbasetemp(), {"KEY": "the-nodes"}) as hosts:
        yield hosts


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


def write_own_task():
    write({"tasks/own.toml": TASK, "tasks/shop.py": ENVIRONMENT, "tasks/checks.py": CHECK})
    write({"tasks/seed.json": '{"items": ["nuts"]}', "tasks/data/suffix.txt": "s"})


def run_on(cluster, *arguments, address=ADDRESS, variables=()):
    argv = cluster.on_head(*variables, MCPYARD, "run", *arguments, "--ray", address)
    return subprocess.run(argv, capture_output=True, text=True, check=False)


def verdicts(text):
    keys = ("task", "attempt", "status", "score", "reasons", "reply", "state_hash", "calls")
    return sorted([line[key] for key in keys] for line in json_lines(text))


def results_of(node):
    results = RunFolder.open(Path("out")).results()
    return [result for result in results if result.sandboxes["environment"]["node"] == node]


@pytest.mark.e2e
def test_each_kind_of_task_gets_its_local_result_on_a_node_that_has_none_of_its_files(cluster):
    write_own_task()
    write({"start/go.sh": "", "ledger.py": (ROOT / "tests/helpers/servers/ledger.py").read_text()})
    Path("start/go.sh").chmod(0o755)
    Path("start/empty").mkdir()
    server = {"command": [sys.executable, "-S", "{here}/ledger.py"], "mounts": ["ledger.py"]}
    server |= {"seed": {"folder": "start"}, "state": {"files": ".", "sqlite": "ledger.db"}}
    write({"foreign.json": json.dumps({"prompt": "p", "environment": server, "solution": []})})
    wrong_seed = only_in("add-part-0003", "keys['seed'] = {'itmes': []}")
    write_families("many/shop.py", count=4, more=f"keys['environment'] = 'own.py'\n{wrong_seed}", top=MANY)
    write({"many/own.py": ENVIRONMENT, "many/data/suffix.txt": ""})

    # All start at once, so they go to the nodes in turn. With 7 tasks, each has an attempt on both.
    tasks = ["tasks", "tidy", "foreign.json", "many/shop.py"]
    done = run_on(cluster, *tasks, "--attempts", 2, "--jobs", 14, "--json", "--output", "out", address="auto")
    local = mcpyard("run", *tasks, "--attempts", 2, "--sandbox", "process", "--json", timeout=500)

    found = [line[:4] + line[5:] for line in verdicts(done.stdout)]  # The reasons name paths in full.
    assert found == [line[:4] + line[5:] for line in verdicts(local.stdout)], done.stderr
    assert [line[0] for line in found if line[2] != "passed"] == ["add-part-0003"] * 2
    assert done.returncode == local.returncode
    passed = [result for result in RunFolder.open(Path("out")).results() if result.status == "passed"]
    assert len({(result.task, result.sandboxes["environment"]["node"]) for result in passed}) == 12


@pytest.mark.e2e
async def test_a_node_reports_the_limits_that_do_not_hold_there(monkeypatch):
    need(find_spec("ray"), "needs the ray extra")
    from mcpyard.runner.cluster import Node, NodeSetup

    monkeypatch.setattr(Processes, "isolates", True)  # Or no limit would be expected of it.
    setup = NodeSetup.of(TaskSet.of(["demo"]), named_agent("nop"), SandboxChoice("process"), MountGuard())
    node = Node()
    report = await node.open(__version__, setup)
    await node.close()
    assert "These limits don't hold in process here" in report[-1]


@pytest.mark.e2e
def test_a_job_is_refused_if_a_node_would_lack_a_file_of_the_agent(cluster):
    write({"notes.txt": "For the agent."})
    done = run_on(cluster, "demo", "--json", "--agent-cmd", f"cat {Path.cwd()}/notes.txt")
    assert (done.returncode, done.stdout) == (3, "")
    assert f"{cluster.worker[:8]} can't take part. The agent is not the same there" in done.stderr


@pytest.mark.e2e
@pytest.mark.parametrize(
    ("address", "variables", "cause"),
    [("127.0.0.1:1", [], "Connect"), (ADDRESS, ["RAY_AUTH_TOKEN=mistyped"], "token")],
)
def test_a_cluster_that_cannot_be_joined_is_an_error(cluster, address, variables, cause):
    done = run_on(cluster, "demo", address=address, variables=variables)
    assert done.returncode == 3
    assert cause in done.stderr.partition("Can't join the Ray cluster")[2]


@pytest.mark.e2e
def test_a_node_that_is_cut_off_costs_retries_and_no_score_and_works_again_if_it_comes_back(cluster):
    """This one is last, because it leaves the cluster without its worker."""
    write_own_task()
    write({"agent.py": AGENT, "helpers/prelude.py": (ROOT / "tests/helpers/agents/prelude.py").read_text()})
    agent = ["--agent-cmd", "python agent.py", "--mount", "helpers", "--agent-env", "KEY"]
    options = ["--ray", ADDRESS, "--attempts", 10_000, "--jobs", 2, "--retries", 0, "--output", "out"]
    argv = cluster.on_head("KEY=the-drivers", MCPYARD, "run", "tasks", *agent, *options)

    with started(*argv, stderr=subprocess.STDOUT, process_group=0) as job:

        def next_line():
            line = job.stdout.readline()
            print(line, end="")
            assert line, "the job has ended"
            return line

        def wait_for_a_result_of(node):
            count = len(results_of(node))
            while len(results_of(node)) == count:
                next_line()

        while "Ray nodes: 2" not in next_line():
            pass
        wait_for_a_result_of(cluster.worker)

        while "is out of reach" not in next_line():
            cluster.reset_connections_to_actors()
        while "is back" not in next_line():
            pass
        wait_for_a_result_of(cluster.worker)

        cluster.pull_the_cable()
        while "is lost" not in next_line():
            pass
        while sum(bool(result.retried) for result in RunFolder.open(Path("out")).results()) < 2:
            next_line()
        os.killpg(job.pid, signal.SIGINT)
        job.stdout.read()

    folder = RunFolder.open(Path("out"))
    for result in folder.results():
        assert result.score == 1
        assert result.reply.startswith(f"{len('the-nodes')} ")
        earlier = folder.earlier(result.task, result.attempt)
        assert [each.score for each in earlier] == [None] * len(result.retried)
        assert all(cluster.worker[:8] in error for error in result.retried)
    assert {result.reply.split()[1] for result in results_of(cluster.head)} == {str(Path.cwd())}
    assert all("/mcpyard-agent-" in result.reply for result in results_of(cluster.worker))


@pytest.mark.parametrize("address", ["local", ""])
def test_no_address_makes_it_start_a_cluster(address, monkeypatch, capsys):
    from mcpyard.cli.main import main

    monkeypatch.setitem(sys.modules, "ray", None)  # Should the guard fail, Ray still can't start.
    assert main(["run", "demo", "--ray", address]) == 2
    assert "joins a cluster that is running" in capsys.readouterr().err
