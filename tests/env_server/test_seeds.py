import csv
import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcpyard import Episode, InputError
from mcpyard.seed_files import read_seed

from support import cli, json_lines, need_bwrap, run_one

SHOP = '''
from mcpyard import Context, Environment

env = Environment("shop", schema="""
CREATE TABLE parts (
    id INTEGER PRIMARY KEY, name TEXT NOT NULL, unit_price REAL, sold INTEGER NOT NULL DEFAULT 0,
    photo BLOB, shout TEXT AS (upper(name)) STORED
);
CREATE TABLE log (id INTEGER PRIMARY KEY, part INTEGER NOT NULL REFERENCES parts);
CREATE TRIGGER logged AFTER INSERT ON parts BEGIN INSERT INTO log (part) VALUES (new.id); END;
""")

@env.tool
def add(ctx: Context, name: str) -> int:
    """Add a part."""
    return ctx.insert("parts", name=name, photo=b"\\x00\\xff", unit_price=9e999)["id"]
'''
ROWS = [{"name": "écrou, M6", "unit_price": 1.5, "sold": 1}, {"name": "007"}]
CLEAN = 'name,unit_price,sold\n"écrou, M6",1.5,1\n007,,\n'


def task(seed, more="", name="t"):
    Path("shop.py").write_text(SHOP)
    Path(f"{name}.toml").write_text(f'prompt = "p"\nenvironment = "shop.py"\nseed = "{seed}"\n{more}')
    return f"{name}.toml"


def from_json(tables):
    Path("s.json").write_text(json.dumps(tables))
    return task("s.json", name="json")


def from_csv(text, file="parts.csv", encoding="utf-8"):
    Path("csv").mkdir(exist_ok=True)
    Path("csv", file).write_bytes(text.encode(encoding))
    return task("csv", name="csv")


def from_sqlite(sql="CREATE TABLE parts (name, unit_price, sold DEFAULT 0)"):
    with closing(sqlite3.connect("s.db")) as db, db:
        db.execute(sql)
        db.execute("INSERT INTO parts VALUES ('écrou, M6', 1.5, 1), ('007', NULL, 0)")
    return task("s.db", name="sqlite")


@pytest.mark.e2e
def test_every_kind_of_seed_gives_one_hash_in_a_sandbox_and_in_process():
    Path("s.toml").write_text(
        '\ufeffparts = [{ name = "écrou, M6", unit_price = 1.5, sold = true }, "007"]\r\n'
    )
    files = [from_json({"parts": ROWS}), from_csv(CLEAN), from_sqlite(), task("s.toml", name="toml")]
    lines = json_lines(cli("run", *files, "--agent", "nop", "--json").stdout)
    assert len(lines) == 4
    assert {line["state_hash"] for line in lines} | {Episode(f).state_hash() for f in files} == {
        lines[0]["state_hash"]
    }


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "name;unit_price;sold\nécrou, M6;1,5;TRUE\n007;;\n",
        "sep=;\nname;unit_price;sold\nécrou, M6;1.50;1\n007;;\n",
        "name\tunit_price\tsold\nécrou, M6\t1.5\t1.0\n007\t\t\n",
        'Parts list,,,\n,,,\n Name, Unit Price, SOLD,\n"écrou, M6", 1.5, 1,\n,,,\n\n007,,,\n,,,\n',
    ],
    ids=repr,
)
def test_a_csv_file_as_a_spreadsheet_writes_it_means_the_same(text):
    assert Episode(from_csv(text, "Parts.CSV")).seed_hash == Episode(from_json({"parts": ROWS})).seed_hash


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (
            "name,unit_prize\nx,1\n",
            "parts.csv:1: there is no column 'unit_prize'. Did you mean 'unit_price'?",
        ),
        ("nmae\nx\n", "parts.csv:1: there is no column 'nmae'"),
        ("x,1\nname,sold\n", "parts.csv:1: this row is above the header"),
        ("name,Name\nx,y\n", "named twice"),
        ('name,sold\n"a\nb",1\nx,"1,234"\n', "parts.csv:4: sold is '1,234'"),
        ("name;unit_price\nx;1.234\n", "parts.csv:2: unit_price is '1.234'"),
        ("name,unit_price\nx,$5\n", "unit_price is '$5'"),
        ("name,sold\nnut, M6,1\n", "parts.csv:2: the cells don't line up"),
        ('name,sold\n"x,1\ny,2\n', "parts.csv:2: not valid CSV"),
        ("name,sold\n,1\n", "parts.csv:2: the row has no 'name'"),
        ("id,name\n1,x\n1,y\n", "parts.csv:3: the schema refuses the row"),
    ],
    ids=repr,
)
def test_a_wrong_or_ambiguous_csv_file_is_refused_with_its_line(text, words):
    with pytest.raises(InputError) as caught:
        Episode(from_csv(text))
    assert words in str(caught.value)


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: from_csv(CLEAN, encoding="utf-16"), "CSV UTF-8"),
        (lambda: from_csv(CLEAN) and from_csv("part\n1", "log.cvs"), "log.cvs would be passed over"),
        (lambda: from_csv(CLEAN, "prats.csv"), "no table 'prats'. Did you mean 'parts'"),
        (
            lambda: from_sqlite("CREATE TABLE parts (name, cost, sold)"),
            "s.db: parts: there is no column 'cost'",
        ),
        (lambda: from_json({"part": []}), "s.json:1: part: there is no table"),
        (lambda: from_json({"parts": [{"name": "n", "unit_price": {"real": "nan"}}]}), "can't be stored"),
        (lambda: from_json({"log": [{"part": 7}]}), "missing row of 'parts', the first with part = 7"),
        (
            lambda: Path("s.db").write_text("text " * 99) and task("s.db"),
            "can't be read as a SQLite database",
        ),
        (lambda: from_sqlite() and Path("s.db-wal").write_text("rows") and task("s.db"), "still in s.db-wal"),
        (lambda: task(".", "generate = { size = 1 }"), "holds no CSV file"),
        (
            lambda: from_json({}) and task("s.json", "generate = { size = 1 }"),
            "t.toml:4: generate: the environment has no",
        ),
    ],
)
def test_a_seed_that_does_not_fit_is_refused(make, words):
    with pytest.raises(InputError, match=words):
        Episode(make())


@pytest.mark.e2e
def test_a_pinned_seed_may_not_change():
    pin = f'seed_hash = "{Episode(from_json({"parts": ROWS})).seed_hash[:12]}"'
    assert Episode(task("s.json", pin)).state()["parts"]
    from_json({"parts": ROWS[:1]})
    done = cli("run", "t.toml", "--agent", "nop")
    assert (done.returncode, done.stderr[:43]) == (2, "t.toml:4: seed_hash: the seed's hash is now")


@pytest.mark.parametrize("file", ["frozen.json", "frozen.db"])
def test_a_frozen_state_starts_the_next_task_exactly(file):
    episode = Episode(from_json({"parts": ROWS}))
    episode.call("add", name="bolt")
    pin = episode.freeze(file)
    assert Episode(task(file, f'seed_hash = "{pin}"')).state() == episode.state()
    assert len(episode.state()["log"]) == 1
    with pytest.raises(InputError, match="File exists"):
        episode.freeze(file)


BLOG = '''
from mcpyard import *

env = Environment("blog", schema="""
CREATE TABLE articles (slug TEXT PRIMARY KEY, author INTEGER REFERENCES authors);
CREATE TABLE authors (id INTEGER PRIMARY KEY, name TEXT);
CREATE VIRTUAL TABLE words USING fts5(author);
CREATE VIRTUAL TABLE unlisted USING fts5(text, content='', columnsize=0);
CREATE TRIGGER indexed AFTER INSERT ON articles
BEGIN INSERT INTO words SELECT name FROM authors WHERE id = new.author; END;
""")

def run(ctx: Context, sql: str) -> list[dict[str, str | int]]:
    """Run a statement."""
    return ctx.rows(sql)

env.tool(run)
env.tool(name="look", read_only=True)(run)
'''


def blog(seed):
    Path("blog.py").write_text(BLOG)
    Path("t.toml").write_text(f'prompt = "p"\nenvironment = "blog.py"\nseed = "{seed}"')
    return Episode("t.toml")


@pytest.fixture
def by_ann():
    Path("csv").mkdir()
    Path("csv/articles.csv").write_text("slug,author\nz,1\na,1")
    Path("csv/authors.csv").write_text("id,name\n1,Ann")
    return blog("csv")


@pytest.mark.parametrize("file", ["frozen.json", "frozen.db"])
def test_each_format_loads_parents_first_and_keeps_the_rows_order(by_ann, file):
    by_ann.freeze(file)
    for episode in (by_ann, blog(file)):
        assert len(episode.query("SELECT * FROM words('ann')")) == 2
        assert episode.query("SELECT slug FROM articles ORDER BY rowid") == [{"slug": "z"}, {"slug": "a"}]


def test_an_index_that_a_tool_filled_stops_a_freeze(by_ann):
    by_ann.call("run", sql="INSERT INTO words VALUES ('Bo')")
    with pytest.raises(InputError, match="can't hold the rows of 'words'"):
        by_ann.freeze("frozen.db")


def test_a_read_only_tool_leaves_an_index_alone(by_ann):
    by_ann.call("look", sql="DELETE FROM words")
    assert len(by_ann.query("SELECT * FROM words")) == 2


def test_no_count_of_changes_passes_to_another_episode(by_ann):
    other, asking = by_ann.fork(), "SELECT changes() AS n"
    assert by_ann.call("run", sql=f"DELETE FROM articles; {asking}").value["result"] == [{"n": 2}]
    assert other.query(asking) == [{"n": 0}]


@pytest.mark.e2e
def test_a_star_import_works_in_a_sandbox(by_ann):
    need_bwrap()
    assert run_one("t.toml", "--agent", "nop", "--sandbox", "bwrap")["status"] == "passed"


CELL = st.text(st.sampled_from('ab,;\t|"\n é'), min_size=1, max_size=6).map(str.strip).filter(bool)


@given(
    st.lists(st.tuples(CELL, st.integers(-(2**63), 2**63 - 1)), max_size=5),
    st.sampled_from(",;\t"),
    st.sampled_from(["\n", "\r\n"]),
)
def test_what_a_csv_writer_writes_is_read_back(rows, separator, line_end):
    with Path("t.csv").open("w", newline=line_end, encoding="utf-8-sig") as file:
        csv.writer(file, delimiter=separator, lineterminator="\n").writerows([("word", "n"), *rows])
    found = read_seed(Path(), {"t": {"word": "TEXT", "n": "INTEGER"}})
    assert [tuple(row.values()) for _, _, row in found] == rows


def test_an_empty_csv_file_is_a_failed_export_and_no_empty_table():
    Path("rows").mkdir()
    Path("rows/items.csv").touch()
    Path("t.toml").write_text('prompt = "p"\nenvironment = "items"\nseed = "rows"')
    with pytest.raises(InputError, match=r"items\.csv.* is empty"):
        Episode("t.toml")


def with_schema(more, tables):
    name = from_json(tables)
    Path("shop.py").write_text(SHOP.replace('END;\n"""', f'END;\n{more}"""'))
    return Episode(name)


def test_no_trigger_takes_from_a_seed_or_refuses_it_and_all_work_afterwards():
    more = """
    CREATE VIRTUAL TABLE finder USING fts5(name);
    CREATE TRIGGER swept BEFORE INSERT ON parts
    BEGIN DELETE FROM log; INSERT INTO finder VALUES (new.name); END;
    CREATE TRIGGER closed BEFORE INSERT ON log WHEN new.part = 1 BEGIN SELECT RAISE(ABORT, 'closed'); END;
    """
    episode = with_schema(more, {"parts": ["nut"], "log": [1]})
    assert episode.query("SELECT part FROM log") == [{"part": 1}]
    assert episode.query("SELECT name FROM finder('nut')") == [{"name": "nut"}]
    episode.call("add", name="bolt")
    assert episode.query("SELECT part FROM log") == [{"part": 2}]


def test_rows_that_the_schema_inserts_survive_a_freeze_or_stop_it():
    more = """
    CREATE TABLE units (name TEXT PRIMARY KEY, at DEFAULT CURRENT_TIMESTAMP);
    INSERT INTO units (name) VALUES ('kg');
    CREATE TRIGGER cleared AFTER INSERT ON parts BEGIN DELETE FROM units; END;
    """
    episode = with_schema(more, {"units": ["m"]})
    assert episode.freeze("frozen.json") == episode.seed_hash
    episode.call("add", name="bolt")
    with pytest.raises(InputError, match="Move those rows"):
        episode.freeze("later.json")


def test_an_index_sees_the_tables_that_the_schema_lists_first():
    more = """
    CREATE VIRTUAL TABLE Übersicht USING fts5(name);
    CREATE TRIGGER seen AFTER INSERT ON log
    BEGIN INSERT INTO Übersicht SELECT name FROM parts WHERE id = new.part; END;
    """
    episode = with_schema(more, {"log": [1], "parts": ["nut"]})
    assert episode.query("SELECT name FROM Übersicht('nut')") == [{"name": "nut"}]


@pytest.mark.parametrize("query", ["PRAGMA main.data_version", "SELECT * FROM Pragma_Data_Version"])
def test_sql_cannot_read_the_counter_of_a_shared_connection(query):
    assert Episode("held-customer").call("run_sql", query=query).failed
