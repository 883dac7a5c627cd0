"""What `mcpyard report` and the viewer say about one run."""

from collections import Counter
from dataclasses import asdict, dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any, Self

from mcpyard.reports.cost import Prices, RunCost
from mcpyard.reports.plan import Plan
from mcpyard.reports.run_folder import RunFolder
from mcpyard.reports.run_index import Summary
from mcpyard.reports.statistics import Statistics, statistics
from mcpyard.suites import SuiteRecord


@dataclass(frozen=True)
class RunReport:
    """A run's episodes and their statistics."""

    path: Path
    agent: str
    started: datetime | None
    """None if the folder has no plan, as a demo's doesn't."""
    unrun: Counter[str]
    """How many planned episodes of each task have not run."""
    rows: list[Summary]
    statistics: Statistics
    suites: list[SuiteRecord] = field(default_factory=list)
    families: dict[str, str] = field(default_factory=dict)
    """The family of each planned task that has one."""
    cost: RunCost | None = None
    """None without prices, or if no model answered."""

    @classmethod
    def of(cls, folder: RunFolder, prices: Prices | None = None) -> Self:
        """Read a run's folder, as it is now."""
        rows = folder.summaries()
        cost = prices.of_run(folder) if prices else None
        plan = Plan.saved_in(folder.path)
        if plan is None:
            agent = rows[0].agent if rows else ""
            return cls(folder.path, agent, None, Counter(), rows, statistics(rows), cost=cost)

        unrun = plan.count_lacking(rows)
        numbers = statistics(rows, unrun, plan.families)
        return cls(
            folder.path, plan.agent, plan.started, unrun, rows, numbers, plan.suites, plan.families, cost
        )

    @property
    def missing(self) -> int:
        return self.unrun.total()

    def has_same_suites(self, other: Self) -> bool:
        """Return whether two runs' suites have the same digests. Runs with no suite have."""
        return {suite.digest for suite in self.suites} == {suite.digest for suite in other.suites}

    def line(self) -> dict[str, Any]:
        """Return what `report --json` prints for the run."""
        return {
            "format": 1,
            "run": str(self.path),
            "agent": self.agent,
            "suites": [suite.model_dump() for suite in self.suites],
            "missing": self.missing,
            "score_range": self.statistics.overall.score_range,
            "cost": asdict(self.cost) if self.cost else None,
            **asdict(self.statistics),
        }
