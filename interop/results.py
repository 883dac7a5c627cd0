"""The versioned record of an interop run."""

from datetime import UTC, datetime
from typing import Literal

from pydantic import BaseModel, Field

from mcpyard import __version__

FILE = "interop.json"

Level = Literal["must", "should", "robustness"]
Verdict = Literal["passed", "failed", "skipped"]


class ScenarioResult(BaseModel):
    """How one client did in one scenario."""

    scenario: str
    group: str
    summary: str
    level: Level
    verdict: Verdict
    reasons: list[str] = []
    spec: str | None = None
    """The revision and the section that ask for it."""
    known: bool = False
    """Whether the baseline expects it to fail."""
    seconds: float = 0.0
    rerun: str = ""
    exchange: list[str] = []
    """What went over the wire, if it failed."""


class ClientReport(BaseModel):
    name: str
    command: list[str]
    revision: str | None = None
    """The one that it chose when the server offered all."""
    seconds: float = 0.0
    scenarios: list[ScenarioResult] = []


class InteropReport(BaseModel):
    format: Literal[1] = 1
    mcpyard_version: str = __version__
    started: datetime = Field(default_factory=lambda: datetime.now(UTC))
    clients: list[ClientReport] = []
