"""The steps of a scenario: what a client is asked to do, and what the server does in return."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import Literal

from mcpyard.interop.responder import Responder
from mcpyard.jsonrpc import Json

Handler = Callable[[Responder], Awaitable[None]]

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
    invalid_arguments: Sequence[Json] = ()
    """Arguments that the input schema forbids, so the schema that a model is offered must forbid them too."""
    output_schema: Json | None = None
    more_listing: Json = field(default_factory=dict)
    """Further keys of the tool in `tools/list`."""
    result: Json = field(default_factory=dict)
    """Keys of the tool's result."""
    receipt_in: Literal["content", "structuredContent"] | None = "content"
    """The key of the result that holds the receipt."""
    model_needs: Sequence[str] = ()
    """Parts of the result that must reach a model, besides the receipt."""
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
    handler: Handler = answer
    """What the server does when the tool is called."""

    @property
    def label(self) -> str:
        return f"call {self.tool:.40}"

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
            **self.more_listing,
        }
        if self.output_schema:
            tool["outputSchema"] = self.output_schema
        return tool

    def result_with(self, receipt: str) -> Json:
        """Return the tool's whole result, with the receipt in its place."""
        content = self.result.get("content", [])
        if self.receipt_in == "content":
            content = [{"type": "text", "text": receipt}, *content]

        result = self.result | {"content": content}
        if self.receipt_in == "structuredContent":
            result["structuredContent"] = {"receipt": receipt}
        return result

    def _default_schema(self) -> Json:
        properties = {name: {"type": _JSON_TYPES[type(value)]} for name, value in self.arguments.items()}
        return {"properties": properties, "required": list(properties)}


@dataclass(frozen=True)
class ListStep:
    """A `list` step."""

    checked: bool = True
    """Whether the client must report exactly the server's valid tools."""

    label = "list"

    @property
    def plan_step(self) -> Json:
        return {"op": "list"}


@dataclass(frozen=True)
class ReadStep:
    """A request about resources or prompts. The server answers it only if its params come unchanged."""

    method: str
    result: Json
    """What the client must report. That of a method which lists has one key, and the items of all pages."""
    params: Json = field(default_factory=dict)

    @property
    def label(self) -> str:
        return self.method

    @property
    def plan_step(self) -> Json:
        return {"op": self.method, **self.params}

    def matches(self, method: str, params: Json) -> bool:
        """Return whether a client's request is this one."""
        return method == self.method and all(params.get(key) == value for key, value in self.params.items())


Step = CallStep | ListStep | ReadStep

LIST = ListStep()
WRITE = CallStep()
WRITE_AFTER = CallStep("write_after", {"text": "nut"})
"""A last step, which shows that the client still works after the one that the scenario is about."""
WITH_NEXT = {"with_next": True}
"""The option of a call that the driver starts together with the next step."""
