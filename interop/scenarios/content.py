"""What arguments and results can hold."""

from mcpyard.interop.reply import plain_event
from mcpyard.interop.scenario import AFTER, LIST, Json, Scenario, Server, Use

_BYTES = "+/8AAQID"
_UNICODE = 'é e\u0301 世界 🙂 👩\u200d🔧 \u202eabc \ufeff \x00 \t\r\n " \\ \\n </script> '
_VALUES: Json = {"zero": 0, "no": False, "none": None, "empty": "", "list": [], "object": {}, "digits": "007"}
_VALUES |= {"json": '{"a": 1}', "fraction": 0.1, "tiny": 5e-324, "safe": 2**53 - 1}
_BIG = {"id": 2**53 + 1, "lowest": -(2**63) + 1}


def _giving(tool: str, *content: Json) -> Use:
    return Use(tool, result={"content": list(content)})


def _text(text: str) -> Json:
    return {"type": "text", "text": text}


def _resource(**fields: str) -> Json:
    return {"type": "resource", "resource": {"uri": "file:///notes/a.bin", **fields}}


_LARGE = Use(arguments={"text": "x" * 60_000}, result={"content": [_text("0123456789abcdef" * 2**17)]})

SCENARIOS = [
    Scenario(
        "content-types",
        "robustness",
        "Several texts, no content at all, an image, and embedded text and binary resources",
        steps=[
            LIST,
            _giving("texts", _text(""), _text(" two ")),
            _giving("nothing"),
            _giving("image", {"type": "image", "data": _BYTES, "mimeType": "image/png"}),
            _giving("resources", _resource(text="a"), _resource(blob=_BYTES, mimeType="application/pdf")),
        ],
    ),
    Scenario(
        "content-audio-link",
        "robustness",
        "Audio, a link to a resource, and annotations",
        steps=[
            LIST,
            _giving("audio", {"type": "audio", "data": _BYTES, "mimeType": "audio/wav"}),
            _giving("link", {"type": "resource_link", "uri": "file:///notes/a.txt", "name": "a.txt"}),
            _giving("annotated", _text("a") | {"annotations": {"audience": ["user"], "priority": 0.5}}),
        ],
        since="2025-06-18",
    ),
    Scenario(
        "unicode",
        "robustness",
        "Text of every kind, with control characters, survives in both directions",
        steps=[LIST, Use(arguments={"text": _UNICODE}, result={"content": [_text(_UNICODE)]})],
    ),
    Scenario(
        "json-values",
        "robustness",
        "Zero, false, null, empty values and strings that look like JSON, in both directions",
        steps=[LIST, Use(arguments=_VALUES, result={"structuredContent": _VALUES})],
        since="2025-06-18",
    ),
    Scenario(
        "big-integers",
        "robustness",
        "Integers above 2^53 arrive unrounded",
        steps=[LIST, Use(arguments=_BIG, result={"_meta": {"com.example/stored": _BIG}})],
    ),
    Scenario("large-json", "robustness", "A result of 2 MiB as JSON", steps=[LIST, _LARGE, AFTER]),
    Scenario(
        "large-sse",
        "robustness",
        "A result of 2 MiB as one event",
        steps=[LIST, _LARGE, AFTER],
        server=Server(frame=plain_event),
    ),
]
