import math
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

import apsw
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcpyard import Context, Environment, InputError, ToolError
from mcpyard.deadline import Timer, TooSlow
from mcpyard.env_server.connection import Connection
from mcpyard.env_server.pages import Pages
from mcpyard.env_server.seeding import compile_seed
from mcpyard.env_server.state import State
from mcpyard.env_server.store import Store
from mcpyard.task import DEFAULT_CLOCK, Limits

env = Environment(
    "sql",
    schema="""
    CREATE TABLE a (id INTEGER PRIMARY KEY, -- the PRIMARY KEY
                    v, note TEXT DEFAULT 'PRIMARY KEY');
    CREATE TABLE b (k TEXT COLLATE NOCASE, n INTEGER, a REFERENCES a ON DELETE CASCADE, r REAL,
                    PRIMARY KEY (n, k)) WITHOUT ROWID;
    CREATE TABLE c (code TEXT PRIMARY KEY);
    CREATE TABLE d (id INTEGER, v, PRIMARY KEY (id));
    CREATE TRIGGER undo BEFORE INSERT ON c WHEN new.code = '' BEGIN SELECT RAISE(ROLLBACK, 'blank'); END;
    CREATE VIRTUAL TABLE words USING fts5(v);
    CREATE TRIGGER index_a AFTER INSERT ON a BEGIN INSERT INTO words VALUES (new.v); END;
    """,
)


@env.tool
def sql(ctx: Context, statements: list[str], then: str = "") -> list[dict]:
    """Run statements."""
    rows = []
    for statement in statements:
        with suppress(apsw.ConstraintError if then == "ignore" else ()):
            rows = ctx.rows(statement)
    if then == "refuse":
        raise ToolError("no")
    if then == "crash":
        raise KeyError("secret detail")
    return rows


@env.tool(read_only=True)
def peek(ctx: Context, statement: str) -> int:
    """Claims to be read-only."""
    return ctx.execute(statement)


@env.tool
def stamp(ctx: Context) -> dict:
    """Store the time and a new id."""
    return ctx.insert("a", v=ctx.new_id(), note=ctx.now.isoformat())


@env.tool(keyed=True)
def total(ctx: Context, numbers: list[float], offset: int = 0, ceiling: float = math.inf) -> float:
    """Store a sum. It uses its list up."""
    found = min(offset + sum(numbers), ceiling)
    numbers.clear()
    ctx.insert("a", v=found)
    return found


@env.tool
def complain(ctx: Context, refuse: bool) -> int:
    """Fail, in words that are not valid Unicode."""
    raise (ToolError if refuse else ValueError)("\ud83d")


SEED = compile_seed(
    env.schema, {"a": [{"v": 1}, {"v": 2}], "b": [{"k": "x", "n": 1, "a": 1}], "d": [{"v": 1}]}
)


def run(episode, *statements, then=""):
    return episode.call("sql", {"statements": list(statements), "then": then})


def compare(before, after):
    found = []
    for name, table in env.schema.tables.items():
        old, new = (
            {tuple(row[c] for c in table.key): row for row in state[name]} for state in (before, after)
        )
        found += [
            (name, old.get(key), new.get(key)) for key in sorted(old | new) if old.get(key) != new.get(key)
        ]
    return found


small = st.integers(1, 4)
statements = st.builds(
    str.format,
    st.sampled_from(
        [
            "INSERT INTO a (v) VALUES ({0})",
            "INSERT OR REPLACE INTO a (id, v) VALUES ({0}, {1})",
            "UPDATE a SET v = {1} WHERE id = {0}",
            "UPDATE a SET id = {1} WHERE id = {0}",
            "UPDATE a SET v = x'0{0}'",
            "DELETE FROM a WHERE id = {0}",
            "INSERT INTO b VALUES ('x', {0}, {1}, {0}), ('y', {1}, NULL, 0.5)",
            "UPDATE b SET k = upper(k), r = {0}",
            "DELETE FROM b",
            "INSERT INTO c VALUES ('')",
            "SAVEPOINT open",
            "SAVEPOINT s; DELETE FROM a; ROLLBACK TO s; RELEASE s",
        ]
    ),
    small,
    small,
)


@given(
    st.lists(st.tuples(st.lists(statements, max_size=3), st.sampled_from(["", "ignore", "refuse", "fork"])))
)
def test_changes_equal_a_comparison_of_before_and_after(calls):
    episode = State(env, SEED)
    start = episode.state()
    for batch, then in calls:
        if then == "fork":
            parent, episode = episode, episode.fork()
            run(parent, "DELETE FROM a")
        before = episode.state()
        reply = run(episode, *batch, then=then)
        assert reply.bug is None or "went on after" in reply.bug
        assert [(c.table, c.before, c.after) for c in reply.changes] == compare(before, episode.state())
        assert not (reply.failed and episode.state() != before)
    assert [(c.table, c.before, c.after) for c in episode.changes()] == compare(start, episode.state())
    assert State(env, SEED).state() == start


@pytest.mark.parametrize(("table", "last"), [("a", 2), ("d", 1)])
def test_an_id_is_never_reused(table, last):
    episode = State(env, SEED)
    run(episode, f"DELETE FROM {table} WHERE id = {last}", f"INSERT INTO {table} (v) VALUES (9)")
    assert [change.kind for change in episode.changes()] == ["removed", "added"]
    assert episode.state()["a"][0]["note"] == "PRIMARY KEY"


def test_time_and_randomness_come_from_the_episode_and_ignore_reads():
    def play(*looks):
        episode = State(env, SEED)
        for _ in range(2):
            run(episode, *looks)
            run(episode, "INSERT INTO a (v, note) VALUES (random() || hex(randomblob(4)), datetime('now'))")
            episode.call("stamp", {})
        return episode

    plain, curious = play(), play("SELECT random()")
    assert plain.state_hash() == curious.state_hash() != State(env, SEED).state_hash()
    rows = plain.state()["a"][2:]
    assert [row["note"] for row in rows[:2]] == ["2026-01-01 09:00:00", "2026-01-01T09:00:01+00:00"]
    assert len({row["v"] for row in rows}) == 4


def test_a_bug_is_rolled_back_and_kept_from_the_agent():
    episode = State(env, SEED)
    reply = run(episode, "DELETE FROM a", then="crash")
    assert reply.failed and "secret detail" in reply.bug and "secret" not in reply.text
    assert episode.changes() == []
    assert not run(episode, "DELETE FROM a").failed


@pytest.mark.parametrize(
    "statement",
    [
        "COMMIT",
        "DROP TABLE c",
        "ATTACH ':memory:' AS other",
        "PRAGMA foreign_keys = OFF",
        "INSERT INTO c VALUES (NULL)",
        "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i FROM n) INSERT INTO d (v) SELECT zeroblob(9999) FROM n LIMIT 9999",  # noqa: E501
    ],
)
def test_nothing_gets_round_the_tracking(statement):
    episode = State(env, SEED)
    start = episode.state()
    assert run(episode, "DELETE FROM a", statement).failed
    assert (episode.changes(), episode.state()) == ([], start)


def test_read_only_is_enforced():
    episode = State(env, SEED)
    assert "read-only" in episode.call("peek", {"statement": "DELETE FROM a"}).bug
    assert episode.changes() == []


def test_execute_counts_no_rows_for_a_select_whatever_was_written_before():
    counter = Environment("counter", schema="CREATE TABLE t (id INTEGER PRIMARY KEY, v)")

    @counter.tool
    def execute(ctx: Context, statements: list[str]) -> list[int]:
        """Return each statement's count."""
        return [ctx.execute(statement) for statement in statements]

    seed = compile_seed(counter.schema, {"t": [{"v": 1}, {"v": 2}]})
    write, read = "UPDATE t SET v = v", "SELECT * FROM t"
    assert State(counter, seed).call("execute", {"statements": [write]}).value == {"result": [2]}
    reply = State(counter, seed).call("execute", {"statements": [read, write, read, f"{write} WHERE 0"]})
    assert reply.value == {"result": [0, 2, 0, 0]}


def test_an_endless_query_is_stopped():
    endless = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i FROM n) SELECT count(*) FROM n"
    store = new_store()
    with pytest.raises(TooSlow):
        store.transact(lambda: store.db.execute(endless).get, timer=Timer(0.05, "the tool"))


def new_store(pages=None):
    return Store(env.schema, (pages or Pages.of(SEED.database)).copy(), DEFAULT_CLOCK, SEED.hash)


@given(st.lists(st.tuples(st.integers(0, 2), statements, st.booleans())))
def test_episodes_that_share_a_connection_behave_as_if_each_had_its_own(steps):
    def step(store, statement, undo):
        def work():
            store.db.execute(statement).fetchall()
            assert store.count("a") == store.db.execute("SELECT count(*) FROM a").get
            if undo:
                raise ToolError

        with suppress(apsw.ConstraintError, ToolError):
            store.transact(work)
        search = "SELECT rowid FROM words WHERE words MATCH '1 OR 2 OR 3 OR 4'"
        return store.rows(), store.transact(lambda: store.db.execute(search).fetchall())

    shared = Pages.of(SEED.database)
    together, apart = [new_store(shared) for _ in range(3)], [new_store() for _ in range(3)]
    for which, statement, undo in steps:
        assert step(together[which], statement, undo) == step(apart[which], statement, undo)


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 2), statements, st.booleans()), max_size=20))
def test_no_connection_s_cache_shows_a_fork_another_s_rows(steps):
    def write(store, statement):
        with suppress(apsw.ConstraintError):
            store.transact(lambda: store.db.execute(statement).fetchall())
        return store.rows()

    shared = Pages.of(SEED.database)
    stores = [new_store(shared) for _ in range(3)]
    connections = [Connection(env.schema, shared) for _ in range(2)]
    for which, parent, statement, changes_connection in steps:
        if parent != which:
            stores[which].restore(stores[parent].snapshot())
        uncached = new_store()
        uncached.restore(stores[which].snapshot())
        expected = write(uncached, statement)

        if changes_connection:
            connections.reverse()
        env.schema.idle_connections.append(connections[0])
        assert write(stores[which], statement) == expected
        assert env.schema.idle_connections.pop() is connections[0]


def test_a_query_refuses_a_misspelt_column_that_a_tool_has_read_as_a_string():
    state = State(env, SEED)
    statement = 'SELECT "nmae" AS name FROM a'
    assert not state.call("sql", {"statements": [statement]}).failed
    assert "no such column" in state.query(statement).crash
    assert not state.call("sql", {"statements": [statement]}).failed


def test_a_half_read_query_does_not_leak_into_the_next_episode():
    shared = Pages.of(SEED.database)
    first, second = new_store(shared), new_store(shared)
    first.transact(lambda: first.db.execute("UPDATE a SET v = 'private'"))
    cursor, _ = first.transact(lambda: first.db.execute("SELECT * FROM a"))
    assert [row["v"] for row in second.rows()["a"]] == [1, 2]
    cursor.close()


def test_a_result_that_is_too_large_undoes_its_write():
    episode = State(env, SEED, limits=Limits(result_bytes=1024))
    assert "larger" in run(episode, "DELETE FROM a", "SELECT hex(zeroblob(999))").text
    assert episode.changes() == []


def test_a_full_text_index_works_and_stays_out_of_the_changes():
    episode = State(env, SEED)
    reply = run(
        episode, "INSERT INTO a (v) VALUES ('red bolt')", "SELECT v FROM words WHERE words MATCH 'bolt'"
    )
    assert reply.value == {"result": [{"v": "red bolt"}]}
    assert [change.table for change in episode.changes()] == ["a"]


@pytest.mark.parametrize(
    ("schema", "words"),
    [
        ("BEGIN; CREATE TABLE t (id INTEGER PRIMARY KEY)", "transaction open"),
        ("CREATE TEMP VIEW v AS SELECT 1", "'v' is temporary"),
        ("PRAGMA recursive_triggers = ON", "recursive_triggers would not hold"),
        ("PRAGMA case_sensitive_like = ON", "case_sensitive_like would not hold"),
        ("CREATE TABLE t (v)", "no primary key"),
        ("CREATE TABLE t (id INTEGER PRIMARY KEY, v AS (id))", "STORED"),
        ("CREATE TABEL t", "not valid SQL"),
        ("CREATE TABLE t (id INTEGER PRIMARY KEY); ALTER TABLE t ADD COLUMN v", "Add AUTOINCREMENT"),
        ("CREATE TABLE t (id INTEGER PRIMARY KEY); ALTER TABLE t RENAME TO u", "Add AUTOINCREMENT"),
        ("CREATE TABLE part (id INTEGER PRIMARY KEY, p REFERENCES prat)", "Did you mean 'part'"),
        ("CREATE TABLE t (id INTEGER PRIMARY KEY, v, p REFERENCES t (v))", "foreign key mismatch"),
        ("PRAGMA page_size = 1024; CREATE TABLE t (id INTEGER PRIMARY KEY)", "page size"),
    ],
)
def test_an_untrackable_schema_is_refused(schema, words):
    with pytest.raises(InputError, match=words):
        Environment("bad", schema=schema)


@pytest.mark.parametrize("between", ["SELECT 1", "SAVEPOINT s"])
def test_a_tool_that_goes_on_after_a_rollback_changes_nothing(between):
    episode = State(env, SEED)
    before = episode.state()
    reply = run(episode, "INSERT INTO c VALUES ('')", between, "INSERT INTO c VALUES ('junk')", then="ignore")
    assert reply.failed and episode.state() == before
    assert not run(episode, "INSERT INTO c VALUES ('fine')").failed


@pytest.mark.parametrize(
    ("schema", "table"),
    [
        (
            "CREATE TABLE n_content (k TEXT PRIMARY KEY);"
            "CREATE VIRTUAL TABLE n USING fts5(k, content=n_content)",
            "n_content",
        ),
        (
            "CREATE TABLE t (k TEXT PRIMARY KEY); CREATE VIRTUAL TABLE f USING fts5(k);"
            "CREATE TABLE IF NOT EXISTS 'f_data'(id INTEGER PRIMARY KEY, block BLOB)",  # From `.schema`.
            "t",
        ),
        ("CREATE TABLE t (k TEXT COLLATE NOCASE, PRIMARY KEY (k COLLATE BINARY))", "t"),
    ],
)
def test_no_row_of_an_odd_table_goes_unseen(schema, table):
    odd = Environment("odd", schema=schema)
    odd.tool(sql)
    episode = State(odd, compile_seed(odd.schema, {}))
    run(episode, f"INSERT INTO {table} VALUES ('a'), ('A')")
    assert [change.after for change in episode.changes()] == [{"k": "A"}, {"k": "a"}]


def test_new_ids_are_new_to_a_frozen_state():
    first = State(env, SEED)
    used = first.call("stamp", {}).value["v"]
    assert State(env, compile_seed(env.schema, first.state())).call("stamp", {}).value["v"] != used


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"numbers": ["NaN"]}, "finite"),
        ({"numbers": [], "offset": str(2**70)}, "64 bits"),
        ({"numbers": [1e308, 1e308]}, "failed inside"),
    ],
)
def test_a_number_that_json_or_sqlite_would_mangle_changes_nothing(arguments, words):
    episode = State(env, SEED)
    assert words in episode.call("total", arguments).text
    assert episode.changes() == []


@dataclass
class Reading:
    value: float = 0
    count: int = 0
    ceiling: float = math.inf


@pytest.mark.parametrize(
    ("arguments", "fails"),
    [
        ({"reading": {"value": "1.5"}, "more": ["2"]}, False),
        ({"reading": {"value": "NaN"}, "more": []}, True),
        ({"reading": {"count": str(2**70)}, "more": []}, True),
        ({"reading": {}, "more": ["NaN"]}, True),
    ],
)
def test_nor_does_one_inside_a_dataclass_or_an_iterable(arguments, fails):
    meter = Environment("meter", schema="CREATE TABLE log (id INTEGER PRIMARY KEY, value REAL)")

    @meter.tool
    def log(ctx: Context, reading: Reading, more: Iterable[float]) -> int:
        """Log the sum."""
        return ctx.insert("log", value=reading.value + reading.count + sum(more))["id"]

    episode = State(meter, compile_seed(meter.schema, {}))
    assert (episode.call("log", arguments).failed, episode.changes() == []) == (fails, fails)


def test_a_repeat_is_known_even_if_the_tool_changed_its_arguments():
    episode = State(env, SEED)
    replies = [episode.call("total", {"numbers": ["1", 2], "idempotency_key": "k"}) for _ in range(2)]
    assert [reply.value for reply in replies] == [{"result": 3}] * 2 and len(episode.changes()) == 1


@pytest.mark.parametrize("refuse", [True, False])
def test_a_failure_can_always_be_sent(refuse):
    reply = State(env, SEED).call("complain", {"refuse": refuse})
    assert b"\\ud83d" in (reply.bug or reply.text).encode()
