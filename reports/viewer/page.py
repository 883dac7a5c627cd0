"""The page, with its style, its script and its data inside."""

import base64
import gzip
import hashlib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from pydantic_core import to_json

from mcpyard.reports.cost import Prices
from mcpyard.reports.exports import write_export
from mcpyard.reports.interop_results import FILE, InteropReport
from mcpyard.reports.run_folder import RunFolder, read_record
from mcpyard.reports.run_index import Summary
from mcpyard.reports.run_report import RunReport
from mcpyard.reports.viewer.data import overview
from mcpyard.reports.viewer.episode_data import detail

BATCH = 50
"""How many episodes an export compresses together. The page unpacks only the batches that it shows."""

_SCRIPTS = (
    "dom.js",
    "format.js",
    "changes.js",
    "timeline.js",
    "episode.js",
    "run.js",
    "matrix.js",
    "main.js",
)


def export_page(path: Path, file: Path, prices: Prices | None = None) -> None:
    """Write a folder's page as one HTML file, with every episode inside."""
    write_export(file, page_for(path, whole=True, prices=prices), path)


def page_for(path: Path, *, whole: bool, prices: Prices | None = None) -> bytes:
    """Return the page of a run, demo or interop run. Unless `whole`, it fetches episodes from its server."""
    if (path / FILE).is_file():
        return _page({"name": path.resolve().name, "interop": read_record(path / FILE, InteropReport)})

    folder = RunFolder.open(path)
    run = RunReport.of(folder, prices)
    if not whole:
        return _page(overview(run))
    return _page(overview(run) | {"batch": BATCH}, _packed_batches(folder, run.rows, prices))


def _packed_batches(folder: RunFolder, rows: Sequence[Summary], prices: Prices | None) -> Iterator[str]:
    """Yield each batch of episodes as JSON, compressed with gzip and encoded in base64."""
    for start in range(0, len(rows), BATCH):
        episodes = [detail(folder.load(row.task, row.attempt), prices) for row in rows[start : start + BATCH]]
        compressed = gzip.compress(to_json(episodes), 4, mtime=0)
        yield base64.b64encode(compressed).decode()


def _page(data: dict[str, Any], packs: Iterable[str] = ()) -> bytes:
    here = Path(__file__).parent
    style = (here / "page.css").read_text("utf-8")
    script = "\n".join((here / name).read_text("utf-8") for name in _SCRIPTS)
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
    ]
    for number, pack in enumerate(packs):
        lines.append(f'<script type="text/plain" id="pack-{number}">{pack}</script>')
    lines.append(f'<script type="module">{script}</script></html>')
    return "\n".join(lines).encode()


def _hash_source(text: str) -> str:
    """Return the source expression by which a Content Security Policy allows exactly this text."""
    digest = hashlib.sha256(text.encode()).digest()
    return f"'sha256-{base64.b64encode(digest).decode()}'"
