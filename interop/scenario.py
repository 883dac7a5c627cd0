"""A scenario is data: the steps that a client takes, the server that it meets, and what must hold."""

from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, Self

from mcpyard.faults import Fault
from mcpyard.interop.observation import Observation
from mcpyard.interop.responder import Responder
from mcpyard.interop.revisions import FIRST, MODERN, REVISIONS
from mcpyard.interop.server_state import ServerConfig
from mcpyard.interop.steps import LIST, WRITE, CallStep, Handler, ReadStep, Step
from mcpyard.jsonrpc import Json
from mcpyard.reports.interop_results import Level

Feature = Literal[
    "sse",
    "stdio",
    "token",
    "oauth",
    "timeout",
    "progress",
    "tool-checks",
    "model",
    "concurrent",
    "slow-user",
    "resources",
    "prompts",
    "tasks",
]
"""Something optional that a driver says that it can do."""
Section = Mapping[str, str]
"""The section of the specification that holds a rule, from each revision on."""


@dataclass(frozen=True)
class Scenario:
    """One test of a client."""

    name: str
    level: Level
    summary: str
    spec: Section | None = None
    steps: Sequence[Step] = (LIST, WRITE)
    server: ServerConfig = field(default_factory=ServerConfig)

    # What else the server does
    faults: Sequence[Fault] = ()
    methods: Mapping[str, Handler] = field(default_factory=dict)
    """Further JSON-RPC methods that the server answers."""
    get_stream: Handler | None = None
    """Answers a session's GET. With none, the server offers no such stream."""
    intercept: Callable[[Responder], Awaitable[bool]] | None = None
    """Sees each HTTP request first, and returns whether it has answered it."""

    # Which clients the scenario is for
    since: str = FIRST
    until: str = MODERN
    rule_since: str = FIRST
    """The first revision that has the rule. In an earlier one, the scenario's level is `robustness`."""
    streamable_only: bool = False
    """Whether the scenario makes sense only on Streamable HTTP."""
    features: Sequence[Feature] = ()
    """What the client's driver must say that it can do."""
    capability: str | None = None
    """What the client must declare to the server: a capability or an extension."""
    requires: str | None = None
    """A scenario that the client must have passed."""
    for_proxies: bool = True
    """False if the rule is for the client behind a proxy, and not for the proxy."""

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

    @property
    def sets_revisions(self) -> bool:
        """Whether the scenario says which revisions its server speaks, so that no era changes them."""
        return tuple(self.server.revisions) != REVISIONS

    def exists_in(self, revision: str) -> bool:
        return self.since <= revision <= self.until

    def offering(self, revisions: Sequence[str]) -> Self:
        """Return the scenario with a server that speaks only these revisions, unless it sets its own."""
        if self.sets_revisions:
            return self
        return replace(self, server=replace(self.server, revisions=revisions))

    def at_level_of(self, revision: str | None) -> Self:
        """Return the scenario with the level and the section that it has in a revision."""
        if revision and FIRST <= revision < self.rule_since:
            return self.as_robustness()
        return self

    def as_robustness(self) -> Self:
        """Return the scenario without its level and section, for a failure that is no breach of them."""
        return replace(self, level="robustness", spec=None)

    def step_for(self, tool: object) -> CallStep | None:
        """Return the step that calls a tool."""
        for step in self.call_steps:
            if step.tool == tool:
                return step
        return None

    def read_step_for(self, method: str, params: Json) -> ReadStep | None:
        """Return the step that makes a request about resources or prompts."""
        for step in self.steps:
            if isinstance(step, ReadStep) and step.matches(method, params):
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

        if self.sets_revisions and self.server.revisions[0] in REVISIONS:
            revision = self.server.revisions[0]

        earliest = max(self.since, self.rule_since, min(self.spec))
        cited = max(revision or MODERN, earliest)
        cited = min(cited, self.until)

        last_moved = max(start for start in self.spec if start <= cited)
        return f"{cited} {self.spec[last_moved]}"
