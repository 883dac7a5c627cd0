"""Fixtures for a test that is marked `@pytest.mark.mcpyard("task.toml")`.

pytest loads this in every project where mcpyard is installed, so it imports the rest only on use.
"""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from mcpyard.authoring.pytest_server import BackgroundRuntime, ServerFixture
    from mcpyard.env_server.episode import Episode
    from mcpyard.task import Task


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--mcpyard-sandbox", default="auto", metavar="NAME", help="where `mcpyard_server` runs")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "mcpyard(task): a task file beside the test, or a bundled name")


@pytest.fixture
def mcpyard_task(request: pytest.FixtureRequest) -> "Task":
    """The task that the test is marked with, or parametrized with indirectly."""
    from mcpyard.task_files import load_task

    name = getattr(request, "param", None)
    marker = request.node.get_closest_marker("mcpyard")
    if name is None and marker is not None and marker.args:
        name = marker.args[0]
    if not name:
        pytest.fail('Name a task, as in @pytest.mark.mcpyard("task.toml").', pytrace=False)

    beside_test = request.path.parent / name
    if beside_test.is_file() or beside_test.suffix:
        return load_task(beside_test)
    return load_task(name)


@pytest.fixture
def mcpyard_episode(mcpyard_task: "Task") -> "Episode":
    """A fresh episode in this process."""
    from mcpyard.env_server.episode import Episode

    return Episode(mcpyard_task)


@pytest.fixture
def mcpyard_server(mcpyard_task: "Task", _mcpyard_runtime: "BackgroundRuntime") -> Iterator["ServerFixture"]:
    """A fresh episode behind the gateway, with `url`, `prompt` and `grade()`."""
    with _mcpyard_runtime.serve(mcpyard_task) as server:
        yield server


@pytest.fixture(scope="session")
def _mcpyard_runtime(pytestconfig: pytest.Config) -> Iterator["BackgroundRuntime"]:
    """The runtime whose sandboxes the whole session shares."""
    from mcpyard.authoring.pytest_server import background_runtime

    with background_runtime(pytestconfig.getoption("--mcpyard-sandbox")) as runtime:
        yield runtime
