"""The rows of the table that the benchmarks print."""

from typing import NamedTuple

from harness import Samples

HEADER = "| Measure | mcpyard | Beside | Ratio | Target | |\n|---|---|---|---|---|---|"


class TableRow(NamedTuple):
    measure: str
    ours: str
    beside: str
    ratio: str
    target: str
    is_met: bool

    def markdown(self) -> str:
        verdict = "met" if self.is_met else "missed"
        return f"| {' | '.join([*self[:-1], verdict])} |"


class SideBySide(NamedTuple):
    """Our samples and another subject's, in one unit."""

    measure: str
    ours: Samples
    other_name: str
    theirs: Samples
    unit: str = ""

    def at_least(self, target: float, ratio: Samples) -> TableRow:
        return self._row(ratio, f"{target:g}x or more", ratio.median >= target)

    def at_most(self, target: float, ratio: Samples) -> TableRow:
        return self._row(ratio, f"{target:g}x or less", ratio.median <= target)

    def _row(self, ratio: Samples, target: str, is_met: bool) -> TableRow:
        beside = f"{self.other_name} {self.theirs.show(self.unit)}"
        return TableRow(self.measure, self.ours.show(self.unit), beside, ratio.show("x"), target, is_met)
