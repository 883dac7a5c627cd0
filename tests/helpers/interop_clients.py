"""What the interop tests share."""

import sys

from mcpyard.interop.revisions import MODERN

from support import ROOT


def small(revision=MODERN, defect="none"):
    """Return the command of a client that speaks one revision, or `all`, and has one defect."""
    # Imported, so that its hundreds of runs share one compilation.
    program = f"import sys; sys.path.append({str(ROOT / 'tests/helpers/agents')!r}); import small_client"
    return [sys.executable, "-I", "-S", "-c", program, revision, defect]


def having(verdict, results):
    """Return the reasons of the results with a verdict, by scenario."""
    return {name: result.reasons for name, result in results.items() if result.verdict == verdict}
