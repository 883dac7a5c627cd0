"""A user who is not root: on bubblewrap, on rootless podman, and on that podman installed as `docker`."""

import json
import shutil
import subprocess

import pytest

import engines
from support import PATIENCE, agent_command, need, need_bwrap

pytestmark = pytest.mark.e2e

NO_LIMITS = "These limits don't hold in {} here: memory_mb, processes, cpus. A rootless engine needs systemd"
# Debian's podman-docker installs such a script, which also writes a notice each time.
DOCKER_ALIAS = '#!/bin/sh\necho "This is podman." >&2\nexec podman "$@"\n'
CONTRACT = """
import pytest
from mcpyard.runner.sandboxes.choice import load_provider
from mcpyard.runner.sandboxes.config import load_config
from mcpyard.runner.sandboxes.contract import ProviderContract

class TestContract(ProviderContract):
    @pytest.fixture(params=["podman", "docker"])
    def provider(self, request):
        return load_provider(request.param, load_config())
"""
READ_MOUNT = """
call('items_add_item', item=PROMPT)
print(open('private/note').read(), os.listdir('private/.git'), os.access('private/note', os.W_OK))
print(*(line.split()[1] for line in open('/proc/self/status') if line.startswith('CapBnd')))
"""


def run(login, *argv, **options):
    return subprocess.run(
        [*login, *argv], capture_output=True, text=True, timeout=5 * PATIENCE, check=False, **options
    )


def write(login, path, text):
    """Write a file of the user's, which nobody else may read."""
    script = 'umask 077 && mkdir -p "$(dirname "$0")" && cat > "$0" && chmod 700 "$0"'
    assert run(login, "sh", "-c", script, path, input=text).returncode == 0


@pytest.fixture(scope="module")
def podman():
    with engines.rootless_podman() as engine:
        assert engine("info", "--format={{.Host.Security.Rootless}}") == "true"
        write(engine.login, "bin/docker", DOCKER_ALIAS)
        yield engine


def test_on_bubblewrap_the_demo_passes_and_a_run_names_the_limits_that_do_not_hold():
    need_bwrap()
    with engines.logged_in("nobody") as login:
        demo = run(login, "mcpyard", "demo", "--sandbox", "bwrap")
        done = run(login, "mcpyard", "run", "demo", "--agent-cmd", "id -u", "--sandbox", "bwrap", "--json")
    assert demo.stdout.endswith("PASSED: score 1\n"), demo.stdout + demo.stderr
    assert json.loads(done.stdout)["reply"] == "1000"
    assert done.stderr.count("These limits don't hold in bwrap here: memory_mb, cpus.") == 1


def test_doctor_says_that_podman_needs_subordinate_ids():
    need(shutil.which("podman"), "needs podman")
    with engines.logged_in("nobody") as login:
        report = run(login, "mcpyard", "doctor").stdout
        run(login, "podman", "system", "migrate")
    assert "podman has no subordinate ids for your user" in report


def test_doctor_names_the_limits_that_rootless_podman_does_not_hold(podman):
    report = run(podman.login, "mcpyard", "doctor").stdout
    for name in ("docker", "podman"):
        assert f"{name}   works\n         {NO_LIMITS.format(name)}" in report


def test_the_demo_passes_on_rootless_podman(podman):
    demo = run(podman.login, "mcpyard", "demo", "--sandbox", "podman")
    assert demo.stdout.endswith("PASSED: score 1\n"), demo.stdout + demo.stderr
    assert podman.containers("--all") == []


@pytest.mark.parametrize("name", ["podman", "docker"])
def test_an_agent_reads_a_private_mount_but_not_its_history(podman, name):
    write(podman.login, "private/note", "mine")
    write(podman.login, "private/.git/HEAD", "hidden")
    agent = ["--agent-cmd", agent_command(READ_MOUNT), "--mount", "private"]
    done = run(podman.login, "mcpyard", "run", "demo", *agent, "--sandbox", name, "--output", name)
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.count(NO_LIMITS.format(name)) == 1

    result = json.loads(run(podman.login, "cat", f"{name}/episodes/demo/1/result.json").stdout)
    assert result["reply"] == f"mine [] False\n{'0' * 16}"
    assert result["sandboxes"]["agent"]["limits"] == {"memory_mb": None, "processes": None, "cpus": None}


def test_rootless_podman_keeps_the_contract_under_both_names(podman):
    write(podman.login, "contract/test_contract.py", CONTRACT)
    done = run(podman.login, "python", "-m", "pytest", "--quiet", "--basetemp=contract/tmp", "contract")
    assert "\n8 passed" in done.stdout, done.stdout + done.stderr
