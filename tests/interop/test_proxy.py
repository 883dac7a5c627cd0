"""`mcpyard interop --proxy`. Real proxies are in test_drivers.py."""

import shlex
import sys

import pytest

from mcpyard.interop.revisions import LAST_LEGACY as OLD

from compatibility import AGENTS, preloaded

pytestmark = [pytest.mark.e2e, pytest.mark.asyncio(loop_scope="module")]


@pytest.fixture(scope="module")
def relay():
    """The shell command of a good proxy."""
    script = AGENTS / "stdio_relay.py"
    with preloaded(sys.executable, script) as python:
        yield shlex.join(map(str, [*python, script])) + ' "$0"'


@pytest.mark.parametrize(
    ("pipeline", "name", "says"),
    [
        ("{relay} | sed -u /list_changed/d", "list-changed", "to reach the caller"),
        ("{relay} | sed -u /notifications.progress/d", "progress", "reported []"),
        ("sed -u s/roots/routes/ | {relay}", "roots", "the proxy drops that"),
        ("sed -u s/9007199254740993/9007199254740992/ | {relay}", "big-integers", "in the store"),
        ("true", "plain", "The client sent no request"),
    ],
)
async def test_what_a_proxy_loses_is_its_failure(run, relay, pipeline, name, says):
    command = ["sh", "-c", pipeline.format(relay=relay)]
    result = (await run(command, [name], revisions=[OLD], is_proxy=True))[name]
    assert result.verdict == "failed" and says in " ".join(result.reasons)
    assert f"--revision {OLD} --proxy" in result.rerun and "behind_proxy" not in result.rerun


async def test_a_proxy_is_not_held_to_the_duties_of_the_client_behind_it(run, relay):
    results = await run(["sh", "-c", relay], ["output-mismatch", "oauth"], revisions=[OLD], is_proxy=True)
    assert [result.verdict for result in results.values()] == ["skipped", "skipped"]
