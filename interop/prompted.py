"""A scenario for a client that takes a prompt and no plan, such as an editor or a chat app."""

import json
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager
from dataclasses import replace

from mcpyard.agent.nop import Act, Turn
from mcpyard.calls import Call
from mcpyard.errors import InputError, Problem
from mcpyard.gateway.route import Route
from mcpyard.interop.judge import Finding, Seen, out_of_reach
from mcpyard.interop.results import Outcome
from mcpyard.interop.scenario import Json, Scenario, Use
from mcpyard.interop.scenario_server import ScenarioServer
from mcpyard.interop.serving import OutsideAgent
from mcpyard.interop.suite import judged, outcome_of, task_for
from mcpyard.runner.episode import run_episode
from mcpyard.runner.runtime import Runtime
from mcpyard.task import Task

_REPORT = Use("report", {}, schema={"properties": {"receipts": {"type": "string"}}, "required": ["receipts"]})


class Prompted:
    """Such a client prints no results. It shows that they reached it by sending their receipts back."""

    name = "outside"
    trusted, timed = True, False

    def __init__(self, scenario: Scenario) -> None:
        if scenario.feature in ("stdio", "timeout", "progress", "tool-checks"):
            what = f"The scenario {scenario.name} needs a client that follows a plan."
            raise InputError(Problem(what, "Run it with `mcpyard interop`."))
        self._scenario = scenario
        self.stage = ScenarioServer(replace(scenario, steps=[*scenario.steps, _REPORT]))
        calls = [f"Call the tool {use.tool} with {json.dumps(use.arguments)}." for use in scenario.uses]
        steps = [*calls, "Call the tool report with every receipt-... code that you were given, if any."]
        prompt = "Do each step once, with exactly these arguments, and go on if one fails.\n"
        self.task = task_for(scenario, prompt + "\n".join(f"{n}. {s}" for n, s in enumerate(steps, 1)))

    @property
    def settings(self) -> Json:
        """What the client's entry for this server needs beside the URL."""
        if self.stage.token:
            return {"headers": {"Authorization": f"Bearer {self.stage.token}"}}
        return {"type": "sse"} if self._scenario.feature == "sse" else {}

    async def run(self, runtime: Runtime, person: OutsideAgent, on_call: Callable[[Call], None]) -> Outcome:
        self._person, scenario = person, self._scenario
        episode = await run_episode(runtime, self.task, self, on_call=on_call)
        if self.stage.served and (reason := out_of_reach(scenario, self.stage)):
            return outcome_of(scenario, "skipped", [reason], self.stage.revision)
        seen = Seen(self.stage, episode.changes, None)
        return judged(scenario, seen, episode, *_in_report(scenario, seen))

    async def prepare(self, runtime: Runtime) -> None:
        pass

    @asynccontextmanager
    async def started(self, runtime: Runtime, task: Task, route: Route, turn: Turn) -> AsyncIterator[Act]:
        self.stage.url = self._person.url(route)
        async with self.stage.behind(route), self._person.started(runtime, task, route, turn) as act:
            yield act


def _in_report(scenario: Scenario, seen: Seen) -> Iterator[Finding]:
    reports = seen.stored(_REPORT.tool)
    if not reports and any(use.ends != "error" for use in scenario.uses):
        yield Finding("Expected a last call, of the tool report, and none reached the store.", "stuck")
    for use in scenario.uses if reports else ():
        came_back = seen.stage.receipts[use.tool] in json.dumps(reports)
        if use.ends == "result" and use.result.get("content") != [] and not came_back:
            yield Finding(
                f"Expected the receipt of {use.tool:.40} in the report, and it isn't there.", "stuck"
            )
        elif use.ends == "error" and came_back:
            yield Finding(f"Expected {use.tool:.40} to fail, and its receipt is in the report.", "stuck")
