"""The page, with its style, its script and its data inside."""

import base64
import gzip
import hashlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from pydantic_core import to_json

from mcpyard.interop.results import FILE, InteropReport
from mcpyard.reports.run_folder import RunFolder, read_record
from mcpyard.reports.viewer.data import detail, overview

BATCH = 50
"""An export packs episodes by so many, and the page unpacks only those that are looked at."""

_SCRIPTS = ("dom.js", "episode.js", "run.js", "matrix.js", "main.js")


def page_for(path: Path, *, whole: bool) -> bytes:
    """Unless it is `whole`, the page asks its server for each episode."""
    if (path / FILE).is_file():
        return _page({"name": path.resolve().name, "interop": read_record(path / FILE, InteropReport)})
    folder = RunFolder.open(path)
    rows = folder.summaries()
    if not whole:
        return _page(overview(folder, rows))
    batches = (rows[start : start + BATCH] for start in range(0, len(rows), BATCH))
    packs = (to_json([detail(folder.load(row.task, row.attempt)) for row in batch]) for batch in batches)
    return _page(overview(folder, rows) | {"batch": BATCH}, packs)


def _page(data: dict[str, Any], packs: Iterable[bytes] = ()) -> bytes:
    here = Path(__file__).parent
    style = (here / "page.css").read_text("utf-8")
    script = "\n".join((here / name).read_text("utf-8") for name in _SCRIPTS)
    # The script writes only text. Should it ever slip, this policy lets nothing else run or load.
    policy = f"default-src 'none'; connect-src 'self'; script-src {_pin(script)}; style-src {_pin(style)}"
    inert = to_json(data).decode().replace("<", "\\u003c")
    packed = (base64.b64encode(gzip.compress(pack, 4, mtime=0)).decode() for pack in packs)
    return "\n".join(
        [
            '<!doctype html><html lang="en"><meta charset="utf-8">',
            f'<meta http-equiv="Content-Security-Policy" content="{policy}; img-src data:">',
            '<meta name="viewport" content="width=device-width, initial-scale=1">',
            f'<title>mcpyard</title><link rel="icon" href="data:,"><style>{style}</style><body>',
            f'<script type="application/json" id="data">{inert}</script>',
            *(f'<script type="text/plain" id="pack-{n}">{pack}</script>' for n, pack in enumerate(packed)),
            f'<script type="module">{script}</script></html>',
        ]
    ).encode()


def _pin(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
