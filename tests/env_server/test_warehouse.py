from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mcpyard import Episode, load_task

TASK = load_task("reprice")
KEYS = {"stock": 2, "order_lines": 2, "reservations": 3}
BROKEN_RULES = """
SELECT 'overbooked' FROM availability WHERE reserved > quantity OR (reserved AND kind = 'quarantine')
UNION SELECT 'overfull' FROM stock JOIN locations ON code = location
    GROUP BY code HAVING sum(quantity) > capacity
UNION SELECT 'closed but reserved' FROM reservations JOIN orders ON id = order_id WHERE status != 'open'
UNION SELECT 'more than ordered' FROM reservations AS r JOIN order_lines AS l USING (order_id, sku)
    GROUP BY order_id, sku HAVING sum(r.quantity) > l.quantity
UNION SELECT 'empty' FROM orders WHERE id NOT IN (SELECT order_id FROM order_lines)
UNION SELECT 'closing time' FROM orders WHERE (status = 'open') != (closed_at IS NULL)
"""


@pytest.mark.parametrize(
    ("tool", "arguments", "words"),
    [
        ("ship_order", {"order_id": 103}, "on hold"),
        ("ship_order", {"order_id": 107}, "Only 0 of 100"),
        ("cancel_order", {"order_id": 104}, "already shipped"),
        ("get_order", {"order_id": 1}, "no order 1"),
        (
            "reserve_stock",
            {"order_id": 102, "sku": "DRL-18V", "location": "Q1", "quantity": 1},
            "only 0 available",
        ),
        (
            "move_stock",
            {"sku": "SAW-JIG", "source": "A3", "target": "B1", "quantity": 1},
            "only 0 unreserved",
        ),
        ("move_stock", {"sku": "BLT-M6", "source": "B1", "target": "A3", "quantity": 41}, "room for only 40"),
        (
            "adjust_stock",
            {"sku": "BOX-L", "location": "B2", "change": 1, "reason": "damage"},
            "takes them away",
        ),
        ("create_order", {"customer_id": 1, "lines": [{"sku": "LMP-HAL", "quantity": 1}]}, "discontinued"),
        ("update_order", {"order_id": 101, "due_on": "2025-12-31"}, "in the past"),
        ("set_order_line", {"order_id": 107, "sku": "BLT-M8", "quantity": 0}, "needs a line"),
        ("run_sql", {"query": "DELETE FROM reservations"}, "Only one SELECT"),
        (
            "run_sql",
            {"query": "WITH x AS (SELECT 1) DELETE FROM reservations RETURNING *"},
            "Only one SELECT",
        ),
        ("run_sql", {"query": "SELECT 1; DELETE FROM reservations"}, "Only one SELECT"),
        ("run_sql", {"query": "-- nothing"}, "Only one SELECT"),
        ("run_sql", {"query": "ATTACH 'other.db' AS other"}, "not authorized"),
        ("run_sql", {"query": "SELEC 1"}, "syntax error"),
        ("run_sql", {"query": "SELECT ?"}, "bindings"),
        ("run_sql", {"query": "SELECT hex(zeroblob(1e6))"}, "too big"),
        (
            "run_sql",
            {"query": "WITH n AS (SELECT 1 UNION ALL SELECT 1 FROM n) SELECT count(*) FROM n"},
            "too long",
        ),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_call_against_the_rules_is_refused_in_words_and_changes_nothing(tool, arguments, words):
    episode = Episode(TASK)
    reply = episode.call(tool, arguments)
    assert words in reply.text
    assert (reply.failed, reply.bug, episode.changes()) == (True, None, [])
    assert not episode.call("update_product", sku="BOX-L", price_cents=1).failed


def test_sql_sees_the_episode_s_clock_and_stops_at_a_hundred_rows():
    query = "WITH n AS (SELECT 1 UNION ALL SELECT 1 FROM n) SELECT date('now') AS day FROM n"
    assert Episode(TASK).call("run_sql", query=query).value == {
        "rows": [{"day": "2026-01-01"}] * 100,
        "truncated": True,
    }


def test_search_finds_word_forms_and_new_products_and_takes_no_operators():
    episode, other = Episode(TASK), Episode(TASK)
    episode.call("add_product", sku="MSK-1", name="Welding mask", category="safety", price_cents=1)

    def found(episode, words):
        return {product["sku"] for product in episode.call("search_products", words=words).value["products"]}

    assert found(episode, "weld") == {"GLV-LTH", "MSK-1"}
    assert found(other, "weld") == {"GLV-LTH"}
    assert found(episode, 'weld" OR bolt*') == set()


@pytest.mark.parametrize("size", [1, 21, 400])
def test_the_generator_keeps_the_rules_at_any_size(size):
    def generated(seed):
        Path("t.toml").write_text(
            f'prompt = "p"\nenvironment = "warehouse"\ngenerate = {{ size = {size}, seed = {seed} }}'
        )
        return Episode("t.toml")

    episode = generated(1)
    assert episode.query(BROKEN_RULES) == []
    assert len(episode.state()["products"]) == size
    assert generated(2).seed_hash != episode.seed_hash


ORDER, SKU = st.sampled_from([101, 106, 110, 111]), st.sampled_from(["SAW-JIG", "BLT-M6"])
PLACE, COUNT = st.sampled_from(["A1", "A3", "Q1"]), st.sampled_from([1, 2, 50])


def calls(tool, **arguments):
    return st.tuples(st.just(tool), st.fixed_dictionaries(arguments))


CALLS = st.one_of(
    calls(
        "create_order",
        customer_id=st.just(1),
        lines=st.lists(st.fixed_dictionaries({"sku": SKU, "quantity": COUNT}), max_size=2),
    ),
    calls("set_order_line", order_id=ORDER, sku=SKU, quantity=st.sampled_from([0, 1, 50])),
    calls("reserve_stock", order_id=ORDER, sku=SKU, location=PLACE, quantity=COUNT),
    calls("release_stock", order_id=ORDER, sku=SKU),
    calls("move_stock", sku=SKU, source=PLACE, target=PLACE, quantity=COUNT),
    calls("adjust_stock", sku=SKU, location=PLACE, change=st.integers(-2, 2), reason=st.just("recount")),
    calls("ship_order", order_id=ORDER),
    calls("cancel_order", order_id=ORDER),
)


@settings(max_examples=60)
@given(st.lists(CALLS, min_size=5, max_size=25))
def test_any_calls_keep_the_rules_and_the_changes_are_the_difference_of_the_states(made):
    def rows(episode):
        return {
            (t, *list(row.values())[: KEYS.get(t, 1)]): row
            for t, found in episode.state().items()
            for row in found
        }

    episode = Episode(TASK)
    before = rows(episode)
    assert [bug for call in made if (bug := episode.call(*call).bug)] == []
    after = rows(episode)
    assert episode.query(BROKEN_RULES) == []
    plain = {
        key: (before.get(key), after.get(key)) for key in before | after if before.get(key) != after.get(key)
    }
    assert {(c.table, *c.key.values()): (c.before, c.after) for c in episode.changes()} == plain
