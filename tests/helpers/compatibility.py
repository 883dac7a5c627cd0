"""Put every ready driver through the suite, and write the table in docs/compatibility.md.

    make peers && bash .ci/setup/node.sh && .venv/bin/python tests/helpers/compatibility.py [INTEROP OPTIONS]

The runs are also joined in one folder, which `mcpyard view` shows as a matrix.
"""

import os
import subprocess
import sys
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

from mcpyard.files import new_folder, write_json
from mcpyard.interop.scenarios import SCENARIOS
from mcpyard.reports.interop_results import FILE, InteropReport

ROOT = Path(__file__).resolve().parents[2]
PAGE = ROOT / "docs/compatibility.md"
MARK = "<!-- tests/helpers/compatibility.py writes the rest. -->\n"
LEVELS = ("must", "should", "robustness")
CELLS = {"passed": "ok", "failed": "**fails**", "skipped": "-"}
NODE = {"NODE_PATH": str(ROOT / ".peers/node/node_modules")}
# Each client's driver, peer and settings. The Python SDK 2.x is the one that mcpyard itself runs on.
CLIENTS = {
    "mcp1": ("mcp1", "mcp1", {}),
    "mcp2": ("mcp2", None, {}),
    "fastmcp": ("fastmcp", "fastmcp", {}),
    "typescript1": ("typescript1", "node", NODE),
    "typescript2": ("typescript2", "node", NODE),
    "openai-agents": ("openai-agents", "openai-agents", {}),
    "openai-agents-retrying": ("openai-agents", "openai-agents", {"MAX_RETRY_ATTEMPTS": "2"}),
    "langchain": ("langchain", "langchain", {}),
}


def interpreter(peer):
    """Return the Python or Node that has a peer's client installed."""
    if peer is None:
        return sys.executable
    return ROOT / ".peers" / peer / "bin" / ("node" if peer == "node" else "python")


def run(client, *options):
    """Put one of CLIENTS through `mcpyard interop`, and return its report."""
    driver, peer, env = CLIENTS[client]
    with TemporaryDirectory() as folder:
        argv = [Path(sys.executable).with_name("mcpyard"), "interop", "--output", f"{folder}/run", *options]
        argv += ["--driver", driver, "--", interpreter(peer)]
        done = subprocess.run(argv, env=os.environ | env, capture_output=True, check=False)
        assert done.returncode in (0, 1), done.stderr.decode()
        return InteropReport.model_validate_json(Path(folder, "run", FILE).read_bytes()).clients[0]


def table(head, rows):
    """Return a Markdown table."""
    text = ""
    for row in [head, ["---"] * len(head), *rows]:
        text += f"| {' | '.join(map(str, row))} |\n"
    return text


def totals_table(clients):
    """Return a table with a row for each client."""
    rows = []
    for client in clients:
        verdicts = Counter(result.verdict for result in client.scenarios)
        failed = Counter(result.level for result in client.scenarios if result.verdict == "failed")
        by_level = [failed[level] for level in LEVELS]
        rows.append([client.name, client.revision, verdicts["passed"], *by_level, verdicts["skipped"]])

    failed_heads = [f"Failed: {level}" for level in LEVELS]
    return table(["Client", "Speaks", "Passed", *failed_heads, "Skipped"], rows)


def failures_table(clients):
    """Return a table with a row for each scenario that some client fails."""
    rows = []
    for results in zip(*(client.scenarios for client in clients), strict=True):
        name = results[0].scenario
        if any(result.verdict == "failed" for result in results):
            cells = [CELLS[result.verdict] for result in results]
            rows.append([f"`{name}`", SCENARIOS[name].level, *cells])

    names = [client.name for client in clients]
    return table(["Scenario", "Level", *names], rows)


def main():
    report = InteropReport()
    output = new_folder(None, "compatibility")
    for name in CLIENTS:
        print(name, flush=True)
        report.clients.append(run(name, *sys.argv[1:]))
        write_json(output / FILE, report)

    introduction, _, _ = PAGE.read_text().partition(MARK)
    parts = [
        introduction + MARK,
        totals_table(report.clients),
        "These are the scenarios that some client fails. A dash is a skip.\n",
        failures_table(report.clients),
    ]
    PAGE.write_text("\n".join(parts))
    print(f"Wrote {PAGE}. The runs are in {output}")


if __name__ == "__main__":
    main()
