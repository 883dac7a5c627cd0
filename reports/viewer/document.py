"""Make one HTML page that holds its styles, its scripts and its data, and can load nothing else."""

import base64
import gzip
import hashlib
from collections.abc import Iterable, Iterator, Sequence
from itertools import count, islice
from pathlib import Path
from typing import Any

from pydantic_core import to_json

PACK_SIZE = 50
"""How many items are compressed together. A page unpacks only the packs that it shows."""


def viewer_files(*names: str) -> list[Path]:
    """Return the paths of some of the viewer's styles or scripts."""
    return [Path(__file__).with_name(name) for name in names]


SHARED_STYLES = viewer_files("base.css", "episode.css")
SHARED_SCRIPTS = viewer_files("dom.js", "format.js", "changes.js", "timeline.js", "episode.js")


def html_document(
    styles: Sequence[Path], scripts: Sequence[Path], data: Any, packs: Iterable[str] = ()
) -> bytes:
    """Return a page. Its scripts are joined into one module, in which `pageData()` returns `data`."""
    style = "\n".join(path.read_text("utf-8") for path in styles)
    script = "\n".join(path.read_text("utf-8") for path in scripts)
    escaped_data = to_json(data).decode().replace("<", "\\u003c")

    # The script writes only text. Should it ever slip, this policy lets nothing else run or load.
    policy = (
        f"default-src 'none'; connect-src 'self'; script-src {_hash_source(script)}; "
        f"style-src {_hash_source(style)}; img-src data:"
    )
    lines = [
        '<!doctype html><html lang="en"><meta charset="utf-8">',
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f'<title>mcpyard</title><link rel="icon" href="data:,"><style>{style}</style><body>',
        f'<script type="application/json" id="data">{escaped_data}</script>',
        *packs,
        f'<script type="module">{script}</script></html>',
    ]
    return "\n".join(lines).encode()


def packed(shelf: int, items: Iterable[Any]) -> Iterator[str]:
    """Yield elements that hold some items, compressed. In the page, `unpack(shelf, position)` reads one."""
    remaining = iter(items)
    for number in count():
        pack = list(islice(remaining, PACK_SIZE))
        if not pack:
            return
        text = base64.b64encode(gzip.compress(to_json(pack), 4, mtime=0)).decode()
        yield f'<script type="text/plain" id="pack-{shelf}-{number}" data-size="{PACK_SIZE}">{text}</script>'


def _hash_source(text: str) -> str:
    """Return the source expression by which a Content Security Policy allows exactly this text."""
    digest = hashlib.sha256(text.encode()).digest()
    return f"'sha256-{base64.b64encode(digest).decode()}'"
