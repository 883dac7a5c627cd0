import os
import signal
import subprocess
import time

import pytest
from hypothesis import HealthCheck, settings

from support import ROOT, need_bwrap

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

# No test may find this machine's own engines, config or Vercel account. engines.py starts private ones.
os.environ |= {"DOCKER_HOST": "unix:///nonexistent", "CONTAINERS_CONF": "/nonexistent"}
os.environ["XDG_CONFIG_HOME"] = str(ROOT / ".peers/config")
os.environ["XDG_STATE_HOME"] = str(ROOT / ".peers/state")
for name in list(os.environ):
    if name.startswith(("VERCEL_", "MCPYARD_CONFIG", "DOCKER_CONTEXT", "CONTAINER_")):
        del os.environ[name]

# Nor its agent harnesses, their settings or a model's key. The programs in this folder only fail.
os.environ["PATH"] = f"{ROOT / 'tests/helpers/no_harnesses'}{os.pathsep}{os.environ['PATH']}"
for name in list(os.environ):
    if name.startswith(("ANTHROPIC_", "OPENAI_", "CLAUDE", "CODEX_", "OPENCODE_")):
        del os.environ[name]


def pytest_addoption(parser):
    parser.addoption("--e2e", action="store_true", help="also run the tests that start sandboxes or peers")


def pytest_collection_modifyitems(config, items):
    if config.getoption("--e2e") or os.environ.get("MCPYARD_TEST_EVERYTHING"):
        return
    for item in items:
        if item.get_closest_marker("e2e"):
            item.add_marker(pytest.mark.skip(reason="end to end: run `make test ARGS=--e2e`"))


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def _with_own_alarm_and_time_zone(monkeypatch):
    """Undo `interrupt_slow_tools` and `use_utc`, which a command calls even when it runs in this process."""
    monkeypatch.setattr("mcpyard.deadline._threads_with_alarm", set())
    alarm_handler = signal.getsignal(signal.SIGALRM)
    time_zone = os.environ.get("TZ")
    yield
    signal.signal(signal.SIGALRM, alarm_handler)
    os.environ.pop("TZ", None)
    if time_zone is not None:
        os.environ["TZ"] = time_zone
    time.tzset()


@pytest.fixture(params=["process", "bwrap"])
def local_sandbox(request):
    if request.param == "bwrap":
        need_bwrap()
    return request.param


@pytest.fixture
def sources(tmp_path):
    """A copy of the tracked and new files, so that building leaves the checkout alone."""
    names = subprocess.check_output(["git", "ls-files", "-co", "--exclude-standard"], cwd=ROOT, text=True)
    for name in filter(lambda name: (ROOT / name).is_file(), names.splitlines()):
        (copy := tmp_path / "sources" / name).parent.mkdir(parents=True, exist_ok=True)
        copy.write_bytes((ROOT / name).read_bytes())
    return tmp_path / "sources"
