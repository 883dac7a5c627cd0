"""Fixtures that run a test on each kind of sandbox. A module takes them with `pytest_plugins`.

PYTEST_DONT_REWRITE, because such a module has imported this one by then.
"""

import os
from pathlib import Path

import pytest

import engines
import vercel_stand_in
from support import need_bwrap

_STARTERS = {"docker": engines.docker, "podman": engines.podman, "vercel": vercel_stand_in.serving}


def on(*names):
    """Mark a test to run on just these kinds of sandbox."""
    return pytest.mark.parametrize("place", names, indirect=True)


@pytest.fixture(scope="module", params=[*_STARTERS, "bwrap", "process"])
def place(request):
    """One kind of sandbox, with its engine or service running."""
    if request.param == "bwrap":
        need_bwrap()
    if request.param not in _STARTERS:
        yield engines.Engine(request.param, {})
        return
    with _STARTERS[request.param]() as started:
        yield started


@pytest.fixture
def here(place, monkeypatch):
    """The place, with this test's environment pointed at it."""
    for name, value in place.env.items():
        monkeypatch.setenv(name, value)
    return place


@pytest.fixture
def configure(here, monkeypatch):
    """Add to the config that the place needs."""

    def add(text):
        needed = os.environ.get("MCPYARD_CONFIG")
        Path("mcpyard.toml").write_text((Path(needed).read_text() if needed else "") + text)
        monkeypatch.delenv("MCPYARD_CONFIG", raising=False)

    return add
