"""`mcpyard serve`: offer a task or a scenario to a client that the user runs."""

import json
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from mcpyard.calls import Call
from mcpyard.cli import serve_openenv
from mcpyard.cli.benchmark_options import add_benchmark, task_arguments
from mcpyard.cli.display import Display, exit_status
from mcpyard.cli.options import add_json, new_uvloop, run_async
from mcpyard.cli.sandbox_options import add_sandbox, sandbox_choice
from mcpyard.errors import InputError, Problem
from mcpyard.interop.extra_faults import parse_fault
from mcpyard.interop.serving import ServeSettings, serve_tasks
from mcpyard.jsonrpc import Json
from mcpyard.results import Result
from mcpyard.task import Task
from mcpyard.task_files import load_tasks


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("tasks", nargs="*", metavar="TASK", help="a task file, a folder of them, or a bundled name")
    add("--scenario", metavar="NAME", help="serve a scenario of `mcpyard interop --list`, and no task")
    add(
        "--fault",
        action="append",
        default=[],
        metavar="KIND[,KEY=VALUE...]",
        help="add a fault to each task, such as http_status,status=429",
    )
    add("--port", type=int, default=0, metavar="N", help="a loopback port (default: any free one)")
    add("--reply", type=Path, metavar="FILE", help="where to read the client's reply from, at the verdict")
    wire = parser.add_mutually_exclusive_group()
    wire.add_argument("--stdio", action="store_true", help="speak MCP on standard input and output")
    wire.add_argument(
        "--openenv", action="store_true", help="speak OpenEnv's wire, with an episode a session"
    )
    serve_openenv.configure(parser)
    add_benchmark(parser)
    add_sandbox(parser)
    add_json(parser)


def main(options: Namespace) -> int:
    _refuse_conflicts(options)
    if options.openenv:
        return serve_openenv.main(options)
    serve_openenv.refuse_its_options(options)

    # Over stdio, stdout belongs to MCP.
    output = sys.stderr if options.stdio else None
    display = Display(as_json=options.json, show_calls=True, file=output)
    settings = ServeSettings(
        sandbox=sandbox_choice(options),
        port=options.port,
        stdio=options.stdio,
        faults=[parse_fault(text) for text in options.fault],
        reply_file=options.reply,
    )
    if options.scenario:
        return _serve_scenario(options.scenario, settings, display)

    tasks = load_tasks(task_arguments(options))
    results = run_async(serve_tasks(tasks, settings, _ServePrinter(display)), new_uvloop)
    return exit_status(result.status for result in results)


def _refuse_conflicts(options: Namespace) -> None:
    if bool(options.tasks) == bool(options.scenario):
        raise InputError(Problem("Give either a TASK or --scenario NAME.", "Try: mcpyard serve demo"))
    if options.scenario and (options.fault or options.stdio or options.openenv or options.reply):
        raise InputError(Problem("A scenario sets its own faults and transport.", "Drop the other option."))
    if options.openenv and (options.fault or options.reply):
        raise InputError(Problem("--fault and --reply don't go with --openenv.", "Drop one of them."))


def _serve_scenario(name: str, settings: ServeSettings, display: Display) -> int:
    # Imported here, so that serving a task doesn't pay for loading the scenarios.
    from mcpyard.cli.interop import show_row
    from mcpyard.interop.prompted import serve_scenario

    result = run_async(serve_scenario(name, settings, _ServePrinter(display)))
    show_row(display, result)
    if result.verdict != "failed":
        return 0
    for line in result.explanation():
        display.say(f"  {line}")
    return 1


class _ServePrinter:
    """Prints what happens while episodes are served."""

    def __init__(self, display: Display) -> None:
        self._display = display
        self._stderr = Display(file=sys.stderr)  # The first line of stdout is always JSON.

    def warn(self, text: str) -> None:
        self._stderr.warn(text)

    def ready(self, task: Task, server_entry: Json) -> None:
        display = self._display
        url = server_entry["url"]
        prompt = task.one_shot_prompt
        config = {"mcpServers": {"mcpyard": server_entry}}
        display.json_line({"mcp_url": url, "task": task.name, "prompt": prompt, "config": config})
        display.say("\nAdd this to your client's MCP settings:", "bold")
        display.say(json.dumps(config))
        display.say("\nGive it this prompt:", "bold")
        display.say(prompt)
        display.say("\nIts calls show here. Press Ctrl-C for the verdict.", "bold")

    def call(self, task_name: str, call: Call) -> None:
        self._display.call(task_name, call)

    def result(self, result: Result) -> None:
        self._display.result(result)
