"""The versioned record of an interop run."""

from datetime import UTC, datetime
from typing import Literal

from pydantic import BaseModel, Field

from mcpyard import __version__

FILE = "interop.json"

Level = Literal["must", "should", "robustness"]
ScenarioVerdict = Literal["passed", "failed", "skipped"]


class ScenarioResult(BaseModel):
    """How one client did in one scenario."""

    scenario: str
    group: str
    summary: str
    level: Level
    verdict: ScenarioVerdict
    reasons: list[str] = []
    spec: str | None = None
    """The revision and the section of the specification that the scenario rests on."""
    revisions: dict[str, ScenarioVerdict] = {}
    """The verdict in each of the client's revisions that has the scenario. The worst is `verdict`."""
    known: bool = False
    """Whether the baseline expects the scenario to fail."""
    mended: list[str] = []
    """The baseline's entries for this scenario that pass now."""
    uncovered: bool = False
    """Whether the failure counts as known only because the baseline is older than the test."""
    seconds: float = 0.0
    rerun: str = ""
    """The command that runs this scenario alone."""
    exchange: list[str] = []
    """What went over the wire, if the scenario failed."""

    @property
    def failed_revisions(self) -> list[str]:
        return [revision for revision, verdict in self.revisions.items() if verdict == "failed"]

    @property
    def is_known_failure(self) -> bool:
        return self.verdict == "failed" and self.known

    @property
    def is_new_failure(self) -> bool:
        return self.verdict == "failed" and not self.known

    @property
    def is_unexpected_pass(self) -> bool:
        """Whether the scenario passed where the baseline says that it fails."""
        return bool(self.mended)

    def explanation(self) -> list[str]:
        """Return the lines that explain a failure. Those of the exchange are indented."""
        lines = list(self.reasons)
        if self.spec:
            lines.append(f"Specification: {self.spec}")
        else:
            lines.append("This is no breach of the specification.")
        lines += [f"  {line}" for line in self.exchange]
        if self.rerun:
            lines.append(f"Run it alone: {self.rerun}")
        return lines


class ClientReport(BaseModel):
    """How one client did in every scenario that was run."""

    name: str
    command: list[str]
    revision: str | None = None
    """The revision that the client chose when the server offered all."""
    revisions: list[str] = []
    """The revisions in which the client was tested."""
    seconds: float = 0.0
    scenarios: list[ScenarioResult] = []

    @property
    def passed(self) -> bool:
        """Whether every verdict is the one that the baseline expects."""
        return not any(result.is_new_failure or result.is_unexpected_pass for result in self.scenarios)


class InteropReport(BaseModel):
    """The content of `interop.json`."""

    format: Literal[1] = 1
    mcpyard_version: str = __version__
    started: datetime = Field(default_factory=lambda: datetime.now(UTC))
    clients: list[ClientReport] = []
