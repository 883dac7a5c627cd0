"""The viewer's pages: of one run or two, of an interop run, and of a report of `check`."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from mcpyard.reports.cost import Prices
from mcpyard.reports.exports import write_export
from mcpyard.reports.interop_results import FILE, InteropReport
from mcpyard.reports.run_folder import RunFolder, read_record
from mcpyard.reports.run_report import RunReport
from mcpyard.reports.viewer.document import SHARED_SCRIPTS, SHARED_STYLES, html_document, packed, viewer_files
from mcpyard.reports.viewer.episode_data import detail
from mcpyard.reports.viewer.run_data import runs_data
from mcpyard.reports.viewer.values import Json

_STYLES = [*SHARED_STYLES, *viewer_files("board.css", "figures.css")]
_BOARD = [*SHARED_SCRIPTS, *viewer_files("address.js", "panel.js", "keyboard.js", "list.js", "board.js")]
_RUN = viewer_files("tasks.js", "grid.js", "causes.js", "tiles.js", "plot.js", "comparison.js", "run.js")
_INTEROP = viewer_files("exchange.js", "matrix.js")
_CHECK = viewer_files("check.js")


def export_page(paths: Sequence[Path], file: Path, prices: Prices | None = None) -> None:
    """Write the page of one folder or two as one HTML file, with every episode inside."""
    write_export(file, page_for(paths, whole=True, prices=prices), *paths)


def page_for(paths: Sequence[Path], *, whole: bool, prices: Prices | None = None) -> bytes:
    """Return the page of one folder or two. Unless `whole`, it fetches episodes from its server."""
    first = paths[0]
    if len(paths) == 1 and (first / FILE).is_file():
        data = {"name": first.resolve().name, "clients": read_record(first / FILE, InteropReport).clients}
        return html_document(_STYLES, [*_BOARD, *_INTEROP], data)

    runs = read_runs(paths, prices)
    packs = _packed_episodes(runs, prices) if whole else ()
    return html_document(_STYLES, [*_BOARD, *_RUN], runs_data(runs) | {"isServed": not whole}, packs)


def check_page(tasks: list[Json], findings: Iterable[Json]) -> bytes:
    """Return the page of a report of `check`. Each task names its findings by their positions."""
    return html_document(_STYLES, [*_BOARD, *_CHECK], {"tasks": tasks}, packed(0, findings))


def open_folder(path: Path) -> RunFolder:
    """Return a run's folder, in which a damaged result reads as an error and hides no other."""
    return RunFolder.open(path, damage_is_error=True)


def read_runs(paths: Sequence[Path], prices: Prices | None) -> list[RunReport]:
    return [RunReport.of(open_folder(path), prices) for path in paths]


def _packed_episodes(runs: Sequence[RunReport], prices: Prices | None) -> Iterator[str]:
    for side, run in enumerate(runs):
        folder = open_folder(run.path)
        yield from packed(side, (detail(folder.load(row.task, row.attempt), prices) for row in run.rows))
