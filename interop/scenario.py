"""A scenario is data: the steps that a client takes, the server that it meets, and what must hold."""

from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from mcpyard.faults import Fault
from mcpyard.interop.results import Level

if TYPE_CHECKING:
    from mcpyard.interop.judge import Seen
    from mcpyard.interop.reply import Reply

REVISIONS = ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25", "2026-07-28")
FIRST, *_, LAST_LEGACY, MODERN = REVISIONS
META = "io.modelcontextprotocol/"

Json = dict[str, Any]
Feature = Literal["sse", "stdio", "token", "timeout", "progress", "tool-checks"]
Section = Mapping[str, str]
"""Where the specification says so, from each revision on."""


async def answer(reply: "Reply") -> None:
    await reply.finish(await reply.run())


@dataclass(frozen=True)
class Use:
    """A `call` step, and the tool that it calls. A call that runs adds its arguments to the store."""

    tool: str = "write"
    arguments: Json = field(default_factory=lambda: {"text": "bolt", "count": 3, "tags": ["a", "b"]})
    schema: Json | None = None
    """By default, one that describes just these arguments."""
    output_schema: Json | None = None
    result: Json = field(default_factory=dict)
    """Keys of the result. Any content follows a receipt that only the server knows."""
    ends: Literal["result", "error", "either"] = "result"
    may_repeat: bool = False
    """For a call that a client may refuse and send again, which breaks no rule that the scenario cites."""
    says: str = ""
    """What a reported error must contain."""
    options: Json = field(default_factory=dict)
    """Further keys of the step, for clients that can take them."""
    late: bool = False
    """Whether the tool is listed only once another has been called."""
    conduct: Callable[["Reply"], Awaitable[None]] = answer

    @property
    def listing(self) -> Json:
        types = {str: "string", bool: "boolean", int: "integer", float: "number", type(None): "null"}
        types |= {list: "array", dict: "object"}
        properties = {name: {"type": types[type(value)]} for name, value in self.arguments.items()}
        schema = self.schema or {"properties": properties, "required": list(properties)}
        tool = {"name": self.tool, "description": "Store the arguments."}
        tool_output = {"outputSchema": self.output_schema} if self.output_schema else {}
        return tool | {"inputSchema": {"type": "object", **schema}} | tool_output


@dataclass(frozen=True)
class Listing:
    """A `list` step."""

    checked: bool = True


LIST = Listing()
WRITE, AFTER = Use(), Use("write_after", {"text": "nut"})


@dataclass(frozen=True)
class Server:
    """How the server differs from a plain one that speaks every revision and answers in JSON."""

    revisions: Sequence[str] = REVISIONS
    rejection: tuple[int, int | None] = (400, -32000)
    """The status and error code with which a legacy server meets a modern request."""
    sessions: bool = True
    frame: Callable[[bytes], Iterable[bytes]] | None = None
    """Answer with an event stream, and send each message as these pieces."""
    type_suffix: str = ""
    pages: Sequence[tuple[int, str]] = ()
    """The size and `nextCursor` of each page but the last."""
    spare_tools: int = 0
    invalid_tools: Sequence[Json] = ()
    """Listed, and a client must leave them out."""


@dataclass(frozen=True)
class Scenario:
    name: str
    level: Level
    summary: str
    spec: Section | None = None
    steps: Sequence[Use | Listing] = (LIST, WRITE)
    server: Server = Server()
    faults: Sequence[Fault] = ()
    since: str = FIRST
    until: str = MODERN
    streamable: bool = False
    """Whether it makes sense only on Streamable HTTP."""
    feature: Feature | None = None
    """What the client's driver must say that it can do."""
    capability: str | None = None
    """What the client must declare to the server."""
    given: str | None = None
    """A scenario that the client must have passed."""
    excuse: Callable[["Seen"], str | None] = lambda _: None
    """Why what the client did, though allowed, leaves nothing to judge."""
    check: Callable[["Seen"], Iterable[str]] | None = None
    """How the client broke the scenario's rule. With no check, the rule is that the steps work."""
    must_work: bool = False
    """Whether the rule is both: the check, and that the steps work."""
    may_leave: bool = False
    """Whether a client may exit in place of reporting its steps."""

    @property
    def uses(self) -> list[Use]:
        return [step for step in self.steps if isinstance(step, Use)]

    @property
    def plan(self) -> list[Json]:
        return [
            {"op": "call", "tool": step.tool, "arguments": step.arguments, **step.options}
            if isinstance(step, Use)
            else {"op": "list"}
            for step in self.steps
        ]

    def tools(self, *, after_a_call: bool) -> list[Json]:
        spares = [Use(f"spare_{number}", {}) for number in range(self.server.spare_tools)]
        return [use.listing for use in spares + self.uses if after_a_call or not use.late]

    def cite(self, revision: str | None) -> str | None:
        """The section in the client's own revision, or in the nearest one that has it."""
        if not self.spec:
            return None
        cited = min(max(revision or MODERN, self.since, min(self.spec)), self.until)
        return f"{cited} {self.spec[max(start for start in self.spec if start <= cited)]}"
