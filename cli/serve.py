import asyncio
import json
import signal
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from mcpyard.cli import serve_openenv
from mcpyard.cli.display import Display, exit_status
from mcpyard.cli.interop import explanation, show_row
from mcpyard.cli.options import add_json, run_async
from mcpyard.cli.sandbox_options import add_sandbox, choose_providers
from mcpyard.errors import InputError, Problem, format_path, suggest
from mcpyard.faults import Fault
from mcpyard.interop.prompted import Prompted
from mcpyard.interop.scenarios import SCENARIOS
from mcpyard.interop.serving import REPLY_ADVICE, OutsideAgent, listening
from mcpyard.runner.episode import run_episode
from mcpyard.runner.runtime import Runtime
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
    add_sandbox(parser)
    add_json(parser)


def main(options: Namespace) -> int:
    if bool(options.tasks) == bool(options.scenario):
        raise InputError(Problem("Give either a TASK or --scenario NAME.", "Try: mcpyard serve demo"))
    if options.scenario and (options.fault or options.stdio or options.openenv or options.reply):
        raise InputError(Problem("A scenario sets its own faults and transport.", "Drop the other option."))
    if options.openenv and (options.fault or options.reply):
        raise InputError(Problem("--fault and --reply don't go with --openenv.", "Drop one of them."))
    if options.reply and options.reply.is_file() and options.reply.stat().st_size:
        raise InputError(
            Problem("holds an earlier reply.", "Empty it, or name a new file.", str(options.reply))
        )
    if options.openenv:
        return serve_openenv.main(options)
    serve_openenv.refuse_its_options(options)
    display = Display(as_json=options.json, show_calls=True, file=sys.stderr if options.stdio else None)
    notices = Display(file=sys.stderr)  # The first line of standard output is always JSON.
    return run_async((_serve_scenario if options.scenario else _serve_tasks)(options, display, notices))


async def _serve_tasks(options: Namespace, display: Display, notices: Display) -> int:
    tasks, faults = load_tasks(options.tasks), [_fault(text) for text in options.fault]
    if options.stdio and len(tasks) > 1:
        raise InputError(Problem(f"--stdio serves one task, and these are {len(tasks)}.", "Name one."))

    async def serve_one(task: Task) -> str:
        faulty = task.model_copy(update={"faults": [*task.faults, *faults]}) if faults else task
        result = await run_episode(runtime, faulty, agent, on_call=partial(display.call, task.name))
        display.result(result)
        return result.status

    providers = await choose_providers(options, notices, trusted=True)
    async with Runtime(tasks, *providers) as runtime, listening(runtime.gateway, options.port) as port:
        await runtime.check_tasks()
        if wanted := {fault.tool for fault in faults if fault.tool}:
            tools = [name for task in tasks for name in (await runtime.deployment(task)).catalog.tools]
            for name in sorted(wanted - set(tools)):
                raise InputError(Problem(f"there is no tool {name!r}.", suggest(name, tools), "--fault"))
        for task in tasks:
            if task.reply and not options.reply:
                notices.warn(f"{task.name}: {REPLY_ADVICE}")
        agent = _person(port, partial(_announce, display, {}), stdio=options.stdio, reply_file=options.reply)
        return exit_status(await asyncio.gather(*map(serve_one, tasks)))


async def _serve_scenario(options: Namespace, display: Display, notices: Display) -> int:
    if not (scenario := SCENARIOS.get(options.scenario)):
        raise InputError(
            Problem(f"There is no scenario {options.scenario!r}.", suggest(options.scenario, SCENARIOS))
        )
    prompted = Prompted(scenario)
    providers = await choose_providers(options, notices, trusted=True)
    async with Runtime([], *providers) as runtime, listening(runtime.gateway, options.port) as port:
        await runtime.deployment(prompted.task)
        person = _person(port, partial(_announce, display, prompted.settings))
        outcome = await prompted.run(runtime, person, partial(display.call, scenario.name))
    show_row(display, outcome)
    for line in explanation(outcome) if outcome.verdict == "failed" else ():
        display.say(f"  {line}")
    return int(outcome.verdict == "failed")


def _person(port: int, announce: Callable[[Task, str], None], **settings: Any) -> OutsideAgent:
    """From here on, Ctrl-C asks for the verdict."""
    stop = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    return OutsideAgent(port, announce, stop, **settings)


def _announce(display: Display, settings: dict[str, Any], task: Task, url: str) -> None:
    config = {"mcpServers": {"mcpyard": {"type": "http", "url": url} | settings}}
    display.json_line({"mcp_url": url, "task": task.name, "prompt": task.prompt, "config": config})
    display.say("\nAdd this to your client's MCP settings:", "bold")
    display.say(json.dumps(config))
    display.say("\nGive it this prompt:", "bold")
    display.say(task.prompt)
    display.say("\nIts calls show here. Press Ctrl-C for the verdict.", "bold")


def _fault(text: str) -> Fault:
    kind, *settings = (part.strip() for part in text.split(","))
    data = {"kind": kind} | dict(setting.partition("=")[::2] for setting in settings)
    try:
        return Fault.model_validate(data, strict=False)
    except ValidationError as error:
        found = [
            (format_path(each["loc"]), each["msg"].removeprefix("Value error, ")) for each in error.errors()
        ]
        problems = [Problem(f"{key}: {what}" if key else what, file=f"--fault {text}") for key, what in found]
        raise InputError(*problems) from None
