"""Read a folder of CSV files, or a SQLite file, a row at a time."""

import csv
import re
from collections.abc import Iterator, Mapping
from contextlib import closing
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any, NamedTuple

import apsw

from mcpyard.errors import Mistake, Mistakes, Where, suggest

Types = Mapping[str, Mapping[str, str]]
"""Each table's columns, with their declared types. Tables are read in this order."""
Entry = tuple[str, Where, Any]
"""A table, a place and a row. In a CSV folder, a place is a file's name and a line."""

_SEPARATORS = ",;\t|"
_HEADER_LINES = 20
_INTEGER = re.compile(r"[+-]?[0-9]{1,19}(?:[.,]0{1,2})?")
_REAL = re.compile(r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?")
_THOUSANDS = re.compile(r"[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}")


class _CsvHeader(NamedTuple):
    """The row of a CSV file that names its columns."""

    separator: str
    line: int
    columns: list[str]
    """As the schema spells them. A column with no name is an empty string."""


def csv_files(folder: Path) -> list[Path]:
    """Return a folder's CSV and TSV files, without hidden files and editors' lock files."""
    return sorted(path for path in folder.glob("[!.~]*") if path.suffix.lower() in (".csv", ".tsv"))


def read_seed(path: Path, types: Types | None = None) -> Iterator[Entry | Mistake]:
    """Yield each row of a seed, or the mistake that stands in its place.

    Without `types`, the first row of a CSV file is its header and every cell is text.
    """
    if path.is_dir():
        yield from _read_csv_folder(path, types)
        return

    flags = apsw.SQLITE_OPEN_READONLY | apsw.SQLITE_OPEN_URI
    try:
        with closing(apsw.Connection(f"{path.resolve().as_uri()}?immutable=1", flags)) as db:
            yield from _read_sqlite(db, types)
    except (apsw.Error, UnicodeDecodeError) as error:
        yield Mistake((), f"can't be read as a SQLite database: {error}.", "Check the file.")


def _schema_position(table: str, types: Types | None) -> int:
    """Return where a table comes in the schema, as a sort key. An unknown table comes first."""
    if not types:
        return -1
    name = _schema_name(table, types)
    return list(types).index(name) if name in types else -1


def _read_sqlite(db: apsw.Connection, types: Types | None) -> Iterator[Entry | Mistake]:
    """Yield the rows of each table of a database, in the schema's order."""
    listing = "SELECT name FROM pragma_table_list WHERE type = 'table' AND name NOT GLOB 'sqlite_*'"
    tables = sorted(str(name) for (name,) in db.execute(listing))
    for table in sorted(tables, key=lambda name: _schema_position(name, types)):
        columns = [str(name) for (name,) in db.execute("SELECT name FROM pragma_table_xinfo(?)", (table,))]
        if types is not None and table not in types:
            yield Mistake((table,), f"there is no table {table!r}.", suggest(table, types))
            continue
        unknown = _unknown_columns(columns, types[table], (table,)) if types else []
        if unknown:
            yield from unknown
            continue

        quoted = table.replace('"', '""')
        for index, values in enumerate(db.execute(f'SELECT * FROM "{quoted}" NOT INDEXED')):
            yield table, (table, index), dict(zip(columns, values, strict=True))


def _read_csv_folder(folder: Path, types: Types | None) -> Iterator[Entry | Mistake]:
    """Yield the rows of each CSV file of a folder, in the schema's order."""
    file_of: dict[str, str] = {}
    for file in sorted(csv_files(folder), key=lambda file: _schema_position(file.stem, types)):
        where = (file.name,)
        table = _schema_name(file.stem, types or {})
        if types is not None and table not in types:
            yield Mistake(where, f"there is no table {table!r}.", suggest(table, types))
            continue
        if table in file_of:
            yield Mistake(where, f"{file_of[table]} holds the same table.", "Remove one of them.")
            continue

        file_of[table] = file.name
        try:
            yield from _read_csv(file, table, types[table] if types else {})
        except UnicodeDecodeError:
            yield Mistake(where, "not UTF-8 text.", 'Save it as "CSV UTF-8".')
        except Mistakes as mistakes:
            yield from mistakes.found


def _read_csv(file: Path, table: str, types: Mapping[str, str]) -> Iterator[Entry | Mistake]:
    """Yield each row below a file's header. An empty cell is left out, so its column gets the default."""
    separator, header_line, columns = _find_header(file, types)
    number_types = [_number_type(types.get(column, "")) for column in columns]
    all_are_named = "" not in columns

    for line, cells in _records(file, separator):
        if line <= header_line:
            continue
        where = (file.name, line)
        plainly_lines_up = all_are_named and len(cells) == len(columns)
        if not plainly_lines_up and not _lines_up(columns, cells):
            fix = f"Give each column a cell, and put quotes round a cell that holds {separator!r}."
            yield Mistake(where, "the cells don't line up with the header.", fix)
            continue

        row = {}
        for column, number_type, cell in zip(columns, number_types, cells, strict=False):
            if not column or not cell:
                continue
            try:
                row[column] = _parse_number(cell, number_type, separator) if number_type else cell
            except ValueError:
                example = "1234" if number_type is int else "1234.5"
                fix = f"Write it like {example}, with no unit or grouping."
                yield Mistake(where, f"{column} is {cell!r:.60}, which is no plain number.", fix)
                break
        else:
            yield table, where, row


def _lines_up(columns: list[str], cells: list[str]) -> bool:
    """Return whether every named column has a cell, and every cell with text has a named column."""
    for column, cell in zip_longest(columns, cells):
        if column and cell is None:
            return False
        if cell and not column:
            return False
    return True


def _records(file: Path, separator: str, *, strict: bool = True) -> Iterator[tuple[int, list[str]]]:
    """Yield the cells of each row that isn't empty, after the line that the row starts on."""
    csv.field_size_limit(max(csv.field_size_limit(), 16 * 2**20))
    with file.open(encoding="utf-8-sig") as text:  # CRLF becomes LF inside a quoted cell too.
        reader = csv.reader(text, delimiter=separator, skipinitialspace=True, strict=strict)
        line = 1
        try:
            for record in reader:
                cells = [cell.strip() for cell in record]
                if any(cells):
                    yield line, cells
                line = reader.line_num + 1
        except csv.Error as error:
            mistake = Mistake((file.name, line), f"not valid CSV: {error}.", "Check its quotes.")
            raise Mistakes([mistake]) from None


def _find_header(file: Path, types: Mapping[str, str]) -> _CsvHeader:
    """Return the separator and row that name the most columns. Titles above that row are skipped."""
    candidates = []
    for separator in _SEPARATORS:
        records = _records(file, separator, strict=False)
        for line, cells in islice(records, _HEADER_LINES if types else 1):
            candidates.append(_CsvHeader(separator, line, [_schema_name(cell, types) for cell in cells]))
    if not candidates:
        raise Mistakes([Mistake((file.name,), "is empty.", "Export it again, or remove it.")])

    if types:
        header = max(candidates, key=lambda candidate: len(types.keys() & candidate.columns))
    else:
        header = max(candidates, key=lambda candidate: len(candidate.columns))

    where = (file.name, header.line)
    named = _named_columns(header)
    unknown = _unknown_columns(named, types, where) if types else []
    if unknown:
        raise Mistakes(unknown)
    if len(set(named)) < len(named):
        raise Mistakes([Mistake(where, "a column is named twice.", "Remove one of them.")])

    for other in candidates:
        is_above = other.separator == header.separator and other.line < header.line
        is_too_full_for_a_title = len(_named_columns(other)) >= len(named) > 1
        if is_above and is_too_full_for_a_title:
            mistake = Mistake((file.name, other.line), "this row is above the header.", "Move or remove it.")
            raise Mistakes([mistake])
    return header


def _named_columns(header: _CsvHeader) -> list[str]:
    return [column for column in header.columns if column]


def _unknown_columns(names: list[str], known: Mapping[str, str], where: Where) -> list[Mistake]:
    """Return a mistake for each name that is not a known column."""
    unknown = [name for name in names if name not in known]
    return [Mistake(where, f"there is no column {name!r:.60}.", suggest(name, known)) for name in unknown]


def _schema_name(name: str, known: Mapping[str, Any]) -> str:
    """Return a name as the schema spells it, if it is there. People write `Unit price` for `unit_price`."""
    if name in known:
        return name
    plain = "_".join(name.lower().split())
    for other in known:
        if other.lower() == plain:
            return other
    return name


def _number_type(declared: str) -> type[int | float] | None:
    """Return the type of number that a column's declared type stands for, or None for text."""
    if "INT" in declared or "BOOL" in declared:
        return int
    if re.search("REAL|FLOA|DOUB|NUMERIC|DECIMAL", declared):
        return float
    return None


def _parse_number(cell: str, number_type: type[int | float], separator: str) -> int | float:
    """Return a cell's number. Raise `ValueError` for whatever could be read in two ways, such as 1,234."""
    if number_type is int:
        if _INTEGER.fullmatch(cell):
            return int(re.split("[.,]", cell)[0])
        return ["false", "true"].index(cell.lower())

    # A file that is separated by semicolons comes from a place where a dot groups thousands.
    mark_may_group = "," in cell or separator == ";"
    if mark_may_group and _THOUSANDS.fullmatch(cell):
        raise ValueError(cell)
    text = cell.replace(",", ".")
    if not _REAL.fullmatch(text):
        raise ValueError(cell)
    return float(text)
