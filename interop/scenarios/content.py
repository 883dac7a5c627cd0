"""What arguments and results can hold."""

from mcpyard.interop.responder import plain_event
from mcpyard.interop.scenario import Scenario
from mcpyard.interop.server_state import ServerConfig
from mcpyard.interop.steps import LIST, WRITE_AFTER, CallStep
from mcpyard.jsonrpc import Json

_BYTES = "+/8AAQID"
_UNICODE = 'é e\u0301 世界 🙂 👩\u200d🔧 \u202eabc \ufeff \x00 \t\r\n " \\ \\n </script> '
_VALUES: Json = {
    "zero": 0,
    "no": False,
    "none": None,
    "empty": "",
    "list": [],
    "object": {},
    "digits": "007",
    "json": '{"a": 1}',
    "fraction": 0.1,
    "tiny": 5e-324,
    "safe": 2**53 - 1,
}
_BIG_INTEGERS = {"id": 2**53 + 1, "lowest": -(2**63) + 1}


def _call_returning(tool: str, *content: Json) -> CallStep:
    return CallStep(tool, result={"content": list(content)})


def _text(text: str) -> Json:
    return {"type": "text", "text": text}


def _resource(**fields: str) -> Json:
    return {"type": "resource", "resource": {"uri": "file:///notes/a.bin", **fields}}


_LARGE_CALL = CallStep(
    arguments={"text": "x" * 60_000}, result={"content": [_text("0123456789abcdef" * 2**17)]}
)


SCENARIOS = [
    Scenario(
        "content-types",
        "robustness",
        "Several texts, no content at all, an image, and embedded text and binary resources",
        steps=[
            LIST,
            _call_returning("texts", _text(""), _text(" two ")),
            CallStep("nothing", receipt_in=None),
            _call_returning("image", {"type": "image", "data": _BYTES, "mimeType": "image/png"}),
            _call_returning(
                "resources", _resource(text="a"), _resource(blob=_BYTES, mimeType="application/pdf")
            ),
        ],
    ),
    Scenario(
        "content-audio-link",
        "robustness",
        "Audio, a link to a resource, and annotations",
        steps=[
            LIST,
            _call_returning("audio", {"type": "audio", "data": _BYTES, "mimeType": "audio/wav"}),
            _call_returning("link", {"type": "resource_link", "uri": "file:///notes/a.txt", "name": "a.txt"}),
            _call_returning(
                "annotated", _text("a") | {"annotations": {"audience": ["user"], "priority": 0.5}}
            ),
        ],
        since="2025-06-18",
    ),
    Scenario(
        "unicode",
        "robustness",
        "Text of every kind, with control characters, survives in both directions",
        steps=[LIST, CallStep(arguments={"text": _UNICODE}, result={"content": [_text(_UNICODE)]})],
    ),
    Scenario(
        "json-values",
        "robustness",
        "Zero, false, null, empty values and strings that look like JSON, in both directions",
        steps=[LIST, CallStep(arguments=_VALUES, result={"structuredContent": _VALUES})],
        since="2025-06-18",
    ),
    Scenario(
        "big-integers",
        "robustness",
        "Integers above 2^53 arrive unrounded",
        steps=[
            LIST,
            CallStep(arguments=_BIG_INTEGERS, result={"_meta": {"com.example/stored": _BIG_INTEGERS}}),
        ],
    ),
    Scenario("large-json", "robustness", "A result of 2 MiB as JSON", steps=[LIST, _LARGE_CALL, WRITE_AFTER]),
    Scenario(
        "large-sse",
        "robustness",
        "A result of 2 MiB as one event",
        steps=[LIST, _LARGE_CALL, WRITE_AFTER],
        server=ServerConfig(framing=plain_event),
    ),
]
