"""A baseline of known failures."""

from pathlib import Path
from types import SimpleNamespace

import pytest

from mcpyard.interop.baseline import load_baseline, save_baseline


@pytest.mark.parametrize("name", ["known.toml", "known.json"])
def test_a_saved_baseline_is_read_back_whatever_its_suffix(name):
    verdicts = {"plain": "passed", "cursor-empty": "failed"}
    results = [
        SimpleNamespace(scenario=key, verdict=verdict, level="must") for key, verdict in verdicts.items()
    ]
    save_baseline(Path(name), results)
    assert load_baseline(Path(name)) == {"cursor-empty"}
