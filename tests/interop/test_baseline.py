"""A baseline of known failures."""

from pathlib import Path

import pytest

from mcpyard.errors import InputError
from mcpyard.interop.assessment import combine, make_result
from mcpyard.interop.baseline import Baseline, load_baseline, save_baseline
from mcpyard.interop.revisions import LAST_LEGACY as OLD
from mcpyard.interop.revisions import MODERN as NEW
from mcpyard.interop.scenarios import SCENARIOS
from mcpyard.reports.interop_results import ClientReport


def result_of(name, verdicts):
    return combine({key: make_result(SCENARIOS[name], verdicts[key], [], key) for key in verdicts})


def run_passes(baseline, name, verdicts):
    """Return whether a run passes with this one result. Its first revision is the client's own choice."""
    result = baseline.applied_to(result_of(name, verdicts), next(iter(verdicts)))
    return ClientReport(name="client", command=[], scenarios=[result]).passed


@pytest.mark.parametrize("name", ["known.toml", "known.json"])
def test_a_saved_baseline_is_read_back_whatever_its_suffix(name):
    results = [
        result_of("plain", {NEW: "passed"}),
        result_of("cursor-empty", {NEW: "failed", OLD: "failed"}),
        result_of("pages", {NEW: "passed", OLD: "failed"}),
    ]
    save_baseline(Path(name), results)
    assert load_baseline(Path(name)) == Baseline(format=2, failures=["cursor-empty", f"pages@{OLD}"])


@pytest.mark.parametrize(
    ("entry", "verdicts", "passes"),
    [
        ("pages", {NEW: "passed", OLD: "failed"}, True),
        ("pages", {NEW: "passed", OLD: "passed"}, False),
        (f"pages@{OLD}", {NEW: "passed", OLD: "failed"}, True),
        (f"pages@{OLD}", {NEW: "passed"}, True),
        (f"pages@{OLD}", {NEW: "failed", OLD: "failed"}, False),
        (f"pages@{OLD}", {NEW: "passed", OLD: "passed"}, False),
        ("plain", {NEW: "passed", OLD: "failed"}, False),
        ("plain", {None: "failed"}, False),
    ],
)
def test_an_entry_is_for_every_revision_or_for_one(entry, verdicts, passes):
    assert run_passes(Baseline(format=2, failures=[entry]), "pages", verdicts) == passes


@pytest.mark.parametrize(
    ("name", "verdicts", "passes"),
    [
        ("redirect", {NEW: "failed"}, True),
        ("pages", {NEW: "passed", OLD: "failed"}, True),
        ("cursor-empty", {OLD: "failed"}, True),
        ("cursor-empty", {NEW: "failed"}, False),
        ("pages", {NEW: "failed", OLD: "passed"}, False),
        ("pages", {None: "failed"}, False),
        ("large-sse", {NEW: "failed", OLD: "failed"}, True),
        ("large-sse", {NEW: "passed", OLD: "passed"}, False),
    ],
)
def test_a_baseline_of_format_1_judges_only_what_its_release_ran(name, verdicts, passes):
    Path("known.toml").write_text('format = 1\nfailures = [\n    "large-sse",  # robustness\n]\n')
    assert run_passes(load_baseline(Path("known.toml")), name, verdicts) == passes


def test_a_misspelt_revision_is_refused():
    Path("known.toml").write_text('format = 2\nfailures = ["pages@2025-11"]')
    with pytest.raises(InputError, match=r"known.toml:2: .* there is no revision '2025-11'"):
        load_baseline(Path("known.toml"))
