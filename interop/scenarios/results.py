"""Results that clients lose on the way to a model: structured ones, errors, and what isn't plain text."""

from collections.abc import Iterator

from mcpyard.interop.json_diff import show
from mcpyard.interop.model_view import missing_from_model
from mcpyard.interop.observation import Observation
from mcpyard.interop.revisions import LAST_LEGACY
from mcpyard.interop.scenario import Scenario
from mcpyard.interop.scenarios import sections
from mcpyard.interop.steps import LIST, CallStep
from mcpyard.jsonrpc import Json

_MESSAGE = "The shelf is full"
_IMAGE = "AQIDBAUGBwgJ"
_LINK = "file:///notes/shelves.txt"
_RECEIPT: Json = {"type": "object", "properties": {"receipt": {"type": "string"}}, "required": ["receipt"]}
_ERROR: Json = {"isError": True, "content": [{"type": "text", "text": _MESSAGE}]}


def _failing_call(tool: str, result: Json, output_schema: Json | None = None) -> CallStep:
    return CallStep(
        tool,
        output_schema=output_schema,
        result=result,
        receipt_in=None,
        expect="error",
        error_contains=_MESSAGE,
        may_repeat=True,
    )


def _call_for_model(tool: str, block: Json, needed: str) -> CallStep:
    return CallStep(tool, result={"content": [block]}, model_needs=[needed])


def _check_error_reaches_model(observed: Observation) -> Iterator[str]:
    line = observed.output.line(1)
    if observed.stored("write") and line is not None and missing_from_model(line, [_MESSAGE]):
        yield f"Expected the model to be told {_MESSAGE!r}, and it was given {show(line.get('model'))}."


SCENARIOS = [
    Scenario(
        "structured-only",
        "robustness",
        "A result has structured content and no text",
        steps=[LIST, CallStep(output_schema=_RECEIPT, receipt_in="structuredContent")],
        since="2025-06-18",
    ),
    Scenario(
        "error-beside-schema",
        "robustness",
        "A tool with an output schema fails, with no structured content or with details of the error",
        steps=[
            LIST,
            _failing_call("bare", _ERROR, _RECEIPT),
            _failing_call("detailed", _ERROR | {"structuredContent": {"error": _MESSAGE}}, _RECEIPT),
        ],
        since="2025-06-18",
    ),
    Scenario(
        "model-content",
        "robustness",
        "A second text, an image, an embedded text and a link's address all reach the model",
        steps=[
            LIST,
            _call_for_model("texts", {"type": "text", "text": "second-text"}, "second-text"),
            _call_for_model("image", {"type": "image", "data": _IMAGE, "mimeType": "image/png"}, _IMAGE),
            _call_for_model(
                "embedded", {"type": "resource", "resource": {"uri": _LINK, "text": "in-file"}}, "in-file"
            ),
            _call_for_model("link", {"type": "resource_link", "uri": _LINK, "name": "shelves"}, _LINK),
        ],
        since="2025-06-18",
        features=["model"],
    ),
    Scenario(
        "model-error",
        "should",
        "A tool's error reaches the model",
        sections.TOOL_ERRORS,
        [LIST, _failing_call("write", _ERROR)],
        rule_since=LAST_LEGACY,
        features=["model"],
        check=_check_error_reaches_model,
    ),
]
