"""Put every ready driver through the suite, and write the table in docs/compatibility.md.

    make peers && bash .ci/setup/node.sh && .venv/bin/python tests/helpers/compatibility.py [INTEROP OPTIONS]

The runs are also joined in one folder, which `mcpyard view` shows as a matrix.
"""

import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from mcpyard.files import new_folder, write_json
from mcpyard.interop.scenarios import SCENARIOS
from mcpyard.reports.interop_results import FILE, Report

ROOT = Path(__file__).resolve().parents[2]
PAGE, MARK = ROOT / "docs/compatibility.md", "<!-- tests/helpers/compatibility.py writes the rest. -->\n"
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


def run(client, *options):
    driver, peer, env = CLIENTS[client]
    program = (
        ROOT / ".peers" / peer / "bin" / ("node" if peer == "node" else "python") if peer else sys.executable
    )
    with TemporaryDirectory() as folder:
        argv = [Path(sys.executable).with_name("mcpyard"), "interop", "--output", f"{folder}/run", *options]
        done = subprocess.run(
            [*argv, "--driver", driver, "--", program], env=os.environ | env, capture_output=True, check=False
        )
        assert done.returncode in (0, 1), done.stderr.decode()
        return Report.model_validate_json(Path(folder, "run", FILE).read_bytes()).clients[0]


def table(head, rows):
    return "".join(f"| {' | '.join(map(str, row))} |\n" for row in (head, ["---"] * len(head), *rows))


def page(clients):
    def count(client, verdict, level=None):
        return sum(each.verdict == verdict and level in (None, each.level) for each in client.scenarios)

    levels, marks = ("must", "should", "robustness"), {"passed": "ok", "failed": "**fails**", "skipped": "-"}
    totals = [
        [
            c.name,
            c.revision,
            count(c, "passed"),
            *(count(c, "failed", x) for x in levels),
            count(c, "skipped"),
        ]
        for c in clients
    ]
    rows = [
        [f"`{row[0].scenario}`", SCENARIOS[row[0].scenario].level, *(marks[each.verdict] for each in row)]
        for row in zip(*(client.scenarios for client in clients), strict=True)
        if any(each.verdict == "failed" for each in row)
    ]
    return (
        f"\n{table(['Client', 'Speaks', 'Passed', *(f'Failed: {x}' for x in levels), 'Skipped'], totals)}"
        "\nThese are the scenarios that some client fails. A dash is a skip.\n"
        f"\n{table(['Scenario', 'Level', *(client.name for client in clients)], rows)}"
    )


if __name__ == "__main__":
    report, output = Report(), new_folder(None, "compatibility")
    for name in CLIENTS:
        print(name, flush=True)
        report.clients.append(run(name, *sys.argv[1:]))
        write_json(output / FILE, report)
    PAGE.write_text(PAGE.read_text().partition(MARK)[0] + MARK + page(report.clients))
    print(f"Wrote {PAGE}. The runs are in {output}")
