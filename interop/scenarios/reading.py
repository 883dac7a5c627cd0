"""Resources and prompts."""

from mcpyard.interop.scenario import Scenario
from mcpyard.interop.scenarios import sections
from mcpyard.interop.server_state import ServerConfig
from mcpyard.interop.steps import ReadStep
from mcpyard.jsonrpc import Json

_PAGES = [(2, "second"), (2, "third")]
_RESOURCES = [{"uri": f"file:///notes/{number}.txt", "name": f"note {number}"} for number in range(5)]
_TEMPLATES = [
    {"uriTemplate": "shop://{shelf}/items{?name,limit}", "name": "items"},
    {"uriTemplate": "file:///{+path}", "name": "files", "mimeType": "text/plain"},
]
_PROMPTS = [
    {"name": f"restock-{number}", "arguments": [{"name": "item", "required": True}, {"name": "note"}]}
    for number in range(5)
]
_MESSAGES = [
    {"role": "user", "content": {"type": "text", "text": "Restock the Bolzen."}},
    {"role": "assistant", "content": {"type": "image", "data": "+/8AAQID", "mimeType": "image/png"}},
    {"role": "user", "content": {"type": "resource", "resource": {"uri": "file:///a.txt", "text": "a"}}},
]


def _read(uri: str, *contents: Json) -> ReadStep:
    return ReadStep("resources/read", {"contents": [{"uri": uri, **part} for part in contents]}, {"uri": uri})


SCENARIOS = [
    Scenario(
        "resource-pages",
        "should",
        "Resources in three pages",
        sections.PAGING,
        [ReadStep("resources/list", {"resources": _RESOURCES})],
        ServerConfig(capabilities={"resources": {}}, pages=_PAGES),
        features=["resources"],
    ),
    Scenario(
        "resource-contents",
        "robustness",
        "A resource that is empty, one that is binary, and one with several parts",
        steps=[
            _read("file:///empty.txt", {"text": ""}),
            _read("file:///a.bin", {"blob": "+/8AAQID", "mimeType": "application/octet-stream"}),
            _read("file:///folder", {"text": "one"}, {"text": "twö"}),
        ],
        server=ServerConfig(capabilities={"resources": {}}),
        features=["resources"],
    ),
    Scenario(
        "resource-templates",
        "robustness",
        "Templates are listed, and the URIs that they make arrive unchanged",
        steps=[
            ReadStep("resources/templates/list", {"resourceTemplates": _TEMPLATES}),
            _read("shop://Top/items?name=a%2Fb%20%C3%A9&limit=2", {"text": "two items"}),
            _read("file:///Notes/a%2Bb.txt", {"text": "a and b"}),
        ],
        server=ServerConfig(capabilities={"resources": {}}),
        features=["resources"],
    ),
    Scenario(
        "prompt-pages",
        "should",
        "Prompts in three pages, each with its arguments",
        sections.PAGING,
        [ReadStep("prompts/list", {"prompts": _PROMPTS})],
        ServerConfig(capabilities={"prompts": {}}, pages=_PAGES),
        features=["prompts"],
    ),
    Scenario(
        "prompt-arguments",
        "robustness",
        "A prompt's arguments are empty or look like JSON, and its messages hold an image and a resource",
        steps=[
            ReadStep(
                "prompts/get",
                {"messages": _MESSAGES},
                {"name": "restock", "arguments": {"item": '"größe"', "count": "007", "note": ""}},
            )
        ],
        server=ServerConfig(capabilities={"prompts": {}}),
        features=["prompts"],
    ),
]
