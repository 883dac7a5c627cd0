"""A scenario is data: the steps that a client takes, the server that it meets, and what must hold."""

from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from mcpyard.faults import Fault
from mcpyard.interop.observation import Observation
from mcpyard.interop.responder import Responder
from mcpyard.interop.revisions import FIRST, MODERN
from mcpyard.interop.server_state import ServerConfig
from mcpyard.jsonrpc import Json
from mcpyard.reports.interop_results import Level

Feature = Literal["sse", "stdio", "token", "timeout", "progress", "tool-checks"]
"""Something optional that a driver says that it can do."""
Section = Mapping[str, str]
"""The section of the specification that holds a rule, from each revision on."""

_JSON_TYPES = {
    str: "string",
    bool: "boolean",
    int: "integer",
    float: "number",
    type(None): "null",
    list: "array",
    dict: "object",
}


async def answer(responder: Responder) -> None:
    """Store a call and send its result. This is the default handler."""
    await responder.send_result(await responder.run_tool())


@dataclass(frozen=True)
class CallStep:
    """A `call` step, and the tool that it calls. A call that runs adds its arguments to the store."""

    tool: str = "write"
    arguments: Json = field(default_factory=lambda: {"text": "bolt", "count": 3, "tags": ["a", "b"]})
    schema: Json | None = None
    """The input schema. The default describes just these arguments."""
    output_schema: Json | None = None
    result: Json = field(default_factory=dict)
    """Keys of the tool's result."""
    expect: Literal["result", "error", "either"] = "result"
    """What the client must report."""
    error_contains: str = ""
    """Text that a reported error must contain."""
    may_repeat: bool = False
    """Whether the store may hold the call twice, because a client may refuse its result and retry."""
    options: Json = field(default_factory=dict)
    """Further keys of the step in the plan, for drivers that can take them."""
    listed_late: bool = False
    """Whether the tool is listed only once another has been called."""
    handler: Callable[[Responder], Awaitable[None]] = answer
    """What the server does when the tool is called."""

    @property
    def plan_step(self) -> Json:
        return {"op": "call", "tool": self.tool, "arguments": self.arguments, **self.options}

    @property
    def listing(self) -> Json:
        """The tool as `tools/list` describes it."""
        schema = self.schema or self._default_schema()
        tool = {
            "name": self.tool,
            "description": "Store the arguments.",
            "inputSchema": {"type": "object", **schema},
        }
        if self.output_schema:
            tool["outputSchema"] = self.output_schema
        return tool

    @property
    def has_receipt(self) -> bool:
        """Whether the result holds a receipt. Only a result whose content is empty on purpose has none."""
        return self.result.get("content") != []

    def result_with(self, receipt: str) -> Json:
        """Return the tool's whole result, whose content starts with the receipt."""
        if not self.has_receipt:
            return self.result
        content = [{"type": "text", "text": receipt}, *self.result.get("content", [])]
        return self.result | {"content": content}

    def _default_schema(self) -> Json:
        properties = {name: {"type": _JSON_TYPES[type(value)]} for name, value in self.arguments.items()}
        return {"properties": properties, "required": list(properties)}


@dataclass(frozen=True)
class ListStep:
    """A `list` step."""

    checked: bool = True
    """Whether the client must report exactly the server's valid tools."""

    @property
    def plan_step(self) -> Json:
        return {"op": "list"}


LIST = ListStep()
WRITE = CallStep()
WRITE_AFTER = CallStep("write_after", {"text": "nut"})
"""A last step, which shows that the client still works after the one that the scenario is about."""


@dataclass(frozen=True)
class Scenario:
    """One test of a client."""

    name: str
    level: Level
    summary: str
    spec: Section | None = None
    steps: Sequence[CallStep | ListStep] = (LIST, WRITE)
    server: ServerConfig = field(default_factory=ServerConfig)
    faults: Sequence[Fault] = ()

    # Which clients the scenario is for
    since: str = FIRST
    until: str = MODERN
    streamable_only: bool = False
    """Whether the scenario makes sense only on Streamable HTTP."""
    feature: Feature | None = None
    """What the client's driver must say that it can do."""
    capability: str | None = None
    """What the client must declare to the server."""
    requires: str | None = None
    """A scenario that the client must have passed."""

    # How the verdict is reached
    skip_reason: Callable[[Observation], str | None] | None = None
    """Returns why there is nothing to check, if the client took a way out that is allowed."""
    check: Callable[[Observation], Iterable[str]] | None = None
    """Describes how the client broke the scenario's rule. With no check, the rule is that the steps work."""
    steps_must_work: bool = False
    """Whether the rule is both that the check passes and that the steps work."""
    may_exit: bool = False
    """Whether a client may exit in place of reporting its steps."""

    @property
    def call_steps(self) -> list[CallStep]:
        return [step for step in self.steps if isinstance(step, CallStep)]

    @property
    def plan(self) -> list[Json]:
        """The steps as a driver gets them in `MCPYARD_PLAN`."""
        return [step.plan_step for step in self.steps]

    def step_for(self, tool: object) -> CallStep | None:
        """Return the step that calls a tool."""
        for step in self.call_steps:
            if step.tool == tool:
                return step
        return None

    def tools(self, *, after_a_call: bool) -> list[Json]:
        """Return the valid tools that the server lists."""
        steps = [CallStep(f"spare_{number}", {}) for number in range(self.server.spare_tools)]
        for step in self.call_steps:
            if after_a_call or not step.listed_late:
                steps.append(step)
        return [step.listing for step in steps]

    def cite(self, revision: str | None) -> str | None:
        """Return the scenario's section in a client's revision, or in the nearest revision that has it."""
        if not self.spec:
            return None

        earliest = max(self.since, min(self.spec))
        cited = max(revision or MODERN, earliest)
        cited = min(cited, self.until)

        last_moved = max(start for start in self.spec if start <= cited)
        return f"{cited} {self.spec[last_moved]}"
