"""Put every ready driver and two proxies through the suite, and write the tables in docs/compatibility.md.

    make peers && bash .ci/setup/node.sh && .venv/bin/python tests/helpers/compatibility.py [INTEROP OPTIONS]

The runs are also joined in one folder, which `mcpyard view` shows as a matrix.
"""

import json
import os
import subprocess
import sys
from collections import Counter, defaultdict
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from mcpyard.files import new_folder, write_json
from mcpyard.interop.ready_drivers import driver_file
from mcpyard.interop.scenarios import SCENARIOS
from mcpyard.reports.interop_results import FILE, InteropReport

ROOT = Path(__file__).resolve().parents[2]
AGENTS = ROOT / "tests/helpers/agents"
PEERS = ROOT / ".peers"
PAGE = ROOT / "docs/compatibility.md"
MARK = "<!-- tests/helpers/compatibility.py writes the rest. -->\n"
LEVELS = ("must", "should", "robustness")
NODE_MODULES = PEERS / "node/node_modules"

# Each client's driver, peer and settings. The Python SDK 2.x is the one that mcpyard itself runs on.
CLIENTS = {
    "mcp1": ("mcp1", "mcp1", {}),
    "mcp2": ("mcp2", None, {}),
    "fastmcp": ("fastmcp", "fastmcp", {}),
    "typescript1": ("typescript1", "node", {}),
    "typescript2": ("typescript2", "node", {}),
    "ai-sdk": ("ai-sdk", "node", {}),
    "openai-agents": ("openai-agents", "openai-agents", {}),
    "openai-agents-retrying": ("openai-agents", "openai-agents", {"MAX_RETRY_ATTEMPTS": "2"}),
    "pydantic-ai": ("pydantic-ai", "pydantic-ai", {}),
    "langchain": ("langchain", "langchain", {}),
    "mcp-remote": (None, "node", {}),
    "mcp-proxy": (None, "mcp-proxy", {}),
}


def interpreter(peer):
    """Return the Python or Node that has a peer's client installed."""
    if peer is None:
        return sys.executable
    return PEERS / peer / "bin" / ("node" if peer == "node" else "python")


@contextmanager
def preloaded(python, script):
    """Give a command that stands for `python`, to run one script many times with its imports made once."""
    with TemporaryDirectory() as folder:
        argv = [python, AGENTS / "preloading.py", f"{folder}/socket", script]
        with subprocess.Popen(argv, stdout=subprocess.PIPE, text=True) as server:
            try:
                assert server.stdout.readline() == "ready\n"
                yield [sys.executable, "-I", "-S", AGENTS / "preloaded.py", f"{folder}/socket"]
            finally:
                server.kill()


def client_arguments(client, stack):
    """Return the arguments of `mcpyard interop` that name one of CLIENTS."""
    driver, peer, _ = CLIENTS[client]
    program = interpreter(peer)
    if client == "mcp-remote":
        return ["--proxy", "--", program, NODE_MODULES / "mcp-remote/dist/proxy.js"]
    if client == "mcp-proxy":
        script = PEERS / "mcp-proxy/bin/mcp-proxy"
        python = stack.enter_context(preloaded(program, script))
        return ["--proxy", "--", *python, script, "--transport", "streamablehttp"]
    if peer == "node":
        return ["--driver", driver, "--", program]
    return ["--driver", driver, "--", *stack.enter_context(preloaded(program, driver_file(driver)))]


def proxy_name(proxy):
    """Return a proxy's name and version, which no driver reports."""
    if proxy == "mcp-remote":
        version = json.loads((NODE_MODULES / "mcp-remote/package.json").read_text())["version"]
    else:
        version = (ROOT / "tests/peers/mcp-proxy.txt").read_text().strip().partition("==")[2]
    return f"{proxy} {version} (proxy)"


def run(client, *options):
    """Put one of CLIENTS through `mcpyard interop`, and return its report."""
    driver, _, settings = CLIENTS[client]
    with TemporaryDirectory() as folder, ExitStack() as stack:
        node = {
            "NODE_PATH": str(NODE_MODULES),
            "NODE_COMPILE_CACHE": f"{folder}/cache",
            "MCP_REMOTE_CONFIG_DIR": f"{folder}/mcp-remote",
        }
        argv = [Path(sys.executable).with_name("mcpyard"), "interop", "--output", f"{folder}/run", *options]
        argv += client_arguments(client, stack)
        done = subprocess.run(argv, env=os.environ | node | settings, capture_output=True, check=False)
        assert done.returncode in (0, 1), done.stderr.decode()
        report = InteropReport.model_validate_json(Path(folder, "run", FILE).read_bytes()).clients[0]

    if driver is None:
        report.name = proxy_name(client)
    return report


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
        spoken = ", ".join(client.revisions)
        rows.append([client.name, spoken, verdicts["passed"], *by_level, verdicts["skipped"]])

    failed_heads = [f"Failed: {level}" for level in LEVELS]
    return table(["Client", "Tested in", "Passed", *failed_heads, "Skipped"], rows)


def cell(result):
    """Return a verdict, with a failure's level, and its year if another era passed."""
    if result.verdict == "skipped":
        return "skipped" if result.revisions else "-"
    if result.verdict == "passed":
        return "ok"

    text = "**fails**" if result.level == "robustness" else f"**{result.level}**"
    if "passed" in result.revisions.values():
        text += f" ({result.failed_revisions[0][:4]})"
    return text


def failures_table(clients):
    """Return a table with a row for each scenario that some client fails."""
    rows = []
    for results in zip(*(client.scenarios for client in clients), strict=True):
        if any(result.verdict == "failed" for result in results):
            rows.append([f"`{results[0].scenario}`", *map(cell, results)])
    return table(["Scenario", *(client.name for client in clients)], rows)


def skips_table(clients):
    """Return a table of the requirements and recommendations that a client's revisions have, and it skips."""
    rows = []
    for client in clients:
        skipped = defaultdict(list)
        for result in client.scenarios:
            is_about_revisions = SCENARIOS[result.scenario].sets_revisions and result.scenario != "old-sse"
            if result.verdict == "skipped" and result.revisions and not is_about_revisions:
                skipped[result.level].append(f"`{result.scenario}`")
        rows.append([client.name, ", ".join(skipped["must"]), ", ".join(skipped["should"])])
    return table(["Client", "Skipped: must", "Skipped: should"], rows)


def write_page(clients):
    introduction, _, _ = PAGE.read_text().partition(MARK)
    parts = [
        introduction + MARK,
        totals_table(clients),
        "## Failures\n\n"
        "These are the scenarios that some client fails. A failure that breaks the specification shows its\n"
        "level. A year says that the client fails only in that era. A dash says that its revisions lack the\n"
        "scenario.\n",
        failures_table(clients),
        "## Skips that matter\n\n"
        "A client's revisions have these rules, but the run says nothing about them. The client or its\n"
        "driver lacks the feature, or takes a way out that the specification allows.\n",
        skips_table(clients),
    ]
    PAGE.write_text("\n".join(parts))


def main():
    report = InteropReport()
    output = new_folder(None, "compatibility")
    for name in CLIENTS:
        print(name, flush=True)
        report.clients.append(run(name, *sys.argv[1:]))
        write_json(output / FILE, report)

    write_page(report.clients)
    print(f"Wrote {PAGE}. The runs are in {output}")


if __name__ == "__main__":
    main()
