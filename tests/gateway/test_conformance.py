"""The official conformance suite, against the item store and as a test of the gateway's transparency."""

import asyncio
import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
from deployments import BareEndpoint, plain_runtime

from mcpyard import Task

from support import ROOT, need, started

pytestmark = pytest.mark.e2e

OPEN_TASK = Task(prompt="Anything.", environment="items", limits={"calls": 10_000})
NODE = ROOT / ".peers/node"
FOR_ANY_SERVER = {
    "2025-11-25": ["server-initialize", "ping"],
    "2026-07-28": ["server-stateless", "http-header-validation"],
}
IN_BOTH = ["tools-list", "dns-rebinding-protection"]
# The item store keeps no sessions, which leaves these little to check.
WITH_SESSIONS = {
    "2025-11-25": ["server-session-lifecycle", "server-sse-multiple-streams"],
    "2026-07-28": ["server-sse-multiple-streams"],
}
NEED_A_STREAM = {
    "2025-11-25": ["tools-call-with-progress", "tools-call-elicitation"],
    "2026-07-28": ["tools-call-with-progress", "input-required-result-basic-elicitation"],
}


@pytest.fixture(params=FOR_ANY_SERVER)
def revision(request):
    need((NODE / ".installed").exists(), "needs the conformance suite: run .ci/setup/node.sh")
    return request.param


def checks(url, revision, folder):
    """Each scenario's checks, as (id, status). One whose fixture tool is absent is untestable."""
    found = one_run(url, revision, f"{folder}/1")
    # This scenario gives a request half a second, which a busy machine can miss. A real fault repeats.
    if "FAILURE" in dict(found.get("server-stateless", ())).values():
        return one_run(url, revision, f"{folder}/2")
    return found


def one_run(url, revision, folder):
    suite = NODE / "node_modules/.bin/conformance"
    argv = [NODE / "bin/node", suite, "server", "--url", url, "--requirements", revision, "-o", folder]
    done = subprocess.run(argv, capture_output=True, text=True, timeout=500, check=False)
    found = {
        re.fullmatch(r"server-(.*)-\d{4}-\d\d-\d\dT.*", path.parent.name)[1]: [
            (check["id"], "UNTESTABLE" if check.get("details", {}).get("untestable") else check["status"])
            for check in json.loads(path.read_text())
        ]
        for path in Path(folder).glob("*/checks.json")
    }
    assert len(found) >= 30, done.stdout + done.stderr
    return found


def faults_in(found, names):
    idle = [name for name in names if "SUCCESS" not in dict(found[name]).values()]
    return idle + [(name, check) for name in names for check, status in found[name] if status == "FAILURE"]


async def test_the_item_store_passes_what_applies_to_any_server(revision):
    async with plain_runtime() as runtime, runtime.episode(OPEN_TASK) as episode:
        found = await asyncio.to_thread(checks, await episode.url(), revision, "out")
    assert faults_in(found, FOR_ANY_SERVER[revision] + IN_BOTH) == []
    assert "FAILURE" not in [status for name in WITH_SESSIONS[revision] for _, status in found[name]]


async def test_every_check_has_the_same_status_directly_and_through_the_gateway(revision):
    with started(sys.executable, ROOT / "tests/helpers/conformance_server.py") as server:
        port = int(server.stdout.readline())
        direct = await asyncio.to_thread(checks, f"http://127.0.0.1:{port}/mcp", revision, "direct")

        deployment = BareEndpoint(port, "/mcp")
        async with plain_runtime() as runtime, runtime.episode(OPEN_TASK, deployment=deployment) as episode:
            through = await asyncio.to_thread(checks, await episode.url(), revision, "through")
    assert through == direct
    assert faults_in(through, NEED_A_STREAM[revision] + WITH_SESSIONS[revision] + IN_BOTH) == []
