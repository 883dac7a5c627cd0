"""Fixtures for a test that is marked `@pytest.mark.mcpyard("task.toml")`.

pytest loads this in every project where mcpyard is installed, so it imports the rest only on use.
"""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from mcpyard.authoring.background import BackgroundYard, Served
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

    marker = request.node.get_closest_marker("mcpyard")
    if not (name := getattr(request, "param", marker and marker.args and marker.args[0])):
        pytest.fail('Name a task, as in @pytest.mark.mcpyard("task.toml").', pytrace=False)
    beside = request.path.parent / name
    return load_task(beside if beside.is_file() or beside.suffix else name)


@pytest.fixture
def mcpyard_episode(mcpyard_task: "Task") -> "Episode":
    """A fresh episode in this process."""
    from mcpyard.env_server.episode import Episode

    return Episode(mcpyard_task)


@pytest.fixture
def mcpyard_server(mcpyard_task: "Task", _mcpyard_yard: "BackgroundYard") -> Iterator["Served"]:
    """A fresh episode behind the gateway, with `url`, `prompt` and `grade()`."""
    served = _mcpyard_yard.serve(mcpyard_task)
    yield served
    served.grade()


@pytest.fixture(scope="session")
def _mcpyard_yard(pytestconfig: pytest.Config) -> Iterator["BackgroundYard"]:
    from mcpyard.authoring.background import background_yard

    with background_yard(pytestconfig.getoption("--mcpyard-sandbox")) as runtime:
        yield runtime
