from itertools import product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mcpyard import Call, Change, Task
from mcpyard.grader.assignment import assign
from mcpyard.grader.grading import grade
from mcpyard.verdict import Evidence


def verdict(expect, *changes):
    return grade(
        Task.model_validate({"prompt": "p", "environment": "items", "expect": expect}), Evidence(changes)
    )


def added(id, **row):
    return Change.between("t", {"id": id}, None, {"id": id, **row})


def test_a_loose_expectation_leaves_the_strict_one_its_row():
    expect = [{"added": "t", "row": {"colour": "red"}}, {"added": "t", "row": {"colour": "red", "size": 2}}]
    assert verdict(expect, added(1, colour="red", size=2), added(2, colour="red", size=9)).score == 1


def test_one_row_cannot_meet_two_expectations():
    assert verdict([{"added": "t"}, {"added": "t"}], added(1)).score == 0


def test_a_column_outside_to_may_not_change():
    change = Change.between("t", {"id": 1}, {"id": 1, "a": 1, "b": 1}, {"id": 1, "a": 2, "b": 2})
    found = verdict([{"changed": "t", "where": {"a": 1}, "to": {"a": 2}}], change)
    assert found.score == 0
    assert "b changed too" in found.reasons[0]


def test_text_is_not_a_number():
    assert verdict([{"added": "t", "row": {"n": 1}}], added(1, n="1")).score == 0


def test_a_failure_comes_in_words_and_as_a_diff():
    found = verdict([{"added": "t", "row": {"name": "bolt"}}], added(1, name="blot"))
    assert found.reasons == [
        'Expected 1 row added to t: { name = "bolt" }, but found none.'
        ' In the nearest row, name is "blot", not "bolt".',
        'Unexpected: 1 row added to t: { id = 1, name = "blot" }.',
    ]
    assert found.diff == ['missing     + t { name = "bolt" }', 'unexpected  + t { id = 1, name = "blot" }']


def test_a_flood_of_changes_gives_a_short_explanation():
    found = verdict([], *(added(id) for id in range(5000)))
    assert len(found.reasons) == 21
    assert "4980 more" in found.reasons[-1]


@given(st.lists(st.integers(1, 3), min_size=1, max_size=3), st.data())
def test_assignment_uses_as_many_changes_as_brute_force(wanted, data):
    one = st.sets(st.integers(0, len(wanted) - 1)).map(lambda fit: tuple(sorted(fit)))
    fits = data.draw(st.lists(one, max_size=6))

    def used(takers):
        allowed = all(takers.count(index) <= count for index, count in enumerate(wanted))
        return len(takers) - takers.count(None) if allowed else -1

    takers = assign(fits, wanted)
    assert all(taker is None or taker in fit for taker, fit in zip(takers, fits, strict=True))
    assert used(takers) == max(map(used, product(*((None, *fit) for fit in fits))))


def graded(*changes, made=(), said="", **keys):
    task = Task.model_validate({"prompt": "p", "environment": "items", **keys})
    return grade(task, Evidence(changes, made, said))


@pytest.mark.parametrize(
    ("wanted", "right", "wrong"),
    [
        ({"contains": "12"}, ["12", "It is 12.", "**12**", "(12, 13)"], ["120", "1.12", "12,000", "A12", 12]),
        ({"contains": "5"}, ["1-5", "- 5", "A-5", "$5", "so...5"], ["-5", "is \u22125", "-$5", "is .5"]),
        ({"number": -5}, ["\u22125", "-$5", "$-5"], ["1-5", "- 5", "-.5"]),
        ({"number": 0.5}, ["It is .5"], ["v.5", "so...5"]),
        ({"contains": ["On  Hold", "é"]}, ["É is on\nhold"], ["on hold", "é on holdings"]),
        ({"pattern": r"^A-\d+$"}, ["A-1"], ["A-1\n", "xA-1", None, 1, "\ud800"]),
        ({"min": 1, "max": 2.5}, [1, 2.5], [0, 3, "2", None, {"real": "inf"}]),
        ({"max": "2025-12-31"}, ["2025-01-01"], ["2026-01-01", 5]),
        ({"near": 1, "within": 0.1}, [1.1, 0.9, 1], [1.11, "1", 10**400]),
        ({"number": -1234.5}, ["7, then -1,234.50."], ["1234.5", "-1234.5 or 7", "none", "9" * 9000]),
        ({"number": 7}, ["ORD-7", "3,7"], ["-7", "17", "7.5"]),
        ({"one_of": ["a", {"min": 5}]}, ["a", 6], ["b", 4]),
        ({"not": {"contains": "sorry"}}, ["fine", None], ["Sorry!"]),
        ({"null": True}, [None], ["", 0]),
        ({"null": False}, ["", 0], [None]),
        (
            {"json": {"a.1.b": {"min": 2}}},
            ['{"a": [0, {"b": 2}]}'],
            ['{"a": [0]}', "{", "[" * 10**5, None, "NaN"],
        ),
        ({"unordered": [{"min": 1}, 2]}, ["[2, 9]", "[9, 2]"], ["[9, 9]", "[2]", "[2, 9, 9]", "2"]),
        ([1, "a"], ['[1, "a"]'], ['["a", 1]', "[1]", "x"]),
    ],
    ids=str,
)
def test_a_matcher_takes_the_right_values_and_no_others(wanted, right, wrong):
    expect = [{"added": "t", "row": {"v": wanted}}]
    scores = [verdict(expect, added(1, v=value)).score for value in (*right, *wrong)]
    assert scores == [1] * len(right) + [0] * len(wrong)


def test_no_reply_can_make_a_pattern_backtrack():
    assert graded(said="a" * 10**6 + "!", reply=[{"pattern": "^(a+)+$"}]).score == 0


def test_by_is_measured_from_the_row_as_it_was():
    expect = [{"changed": "t", "to": {"n": {"by": 0.2}}}]
    steps = [
        Change.between("t", {"id": 1}, {"n": old}, {"n": new})
        for old, new in ((0.1, 0.3), (0, 0.3), (None, 0.2))
    ]
    assert [verdict(expect, step).score for step in steps] == [1, 0, 0]


def line(id, order, sku):
    return Change.between("lines", {"id": id}, None, {"id": id, "order": order, "sku": sku})


def orders_with(*skus):
    heads = [{"name": f"o{n}", "added": "t"} for n in range(len(skus))]
    lines = [(f"o{n}.id", sku) for n, some in enumerate(skus) for sku in some]
    return heads + [{"added": "lines", "row": {"order": {"ref": ref}, "sku": sku}} for ref, sku in lines]


def test_references_hold_rows_together_whatever_their_ids():
    expect, heads = orders_with("ab", "c"), [added(1), added(2)]
    assert verdict(expect, *heads, line(1, 1, "c"), line(2, 2, "a"), line(3, 2, "b")).score == 1
    assert verdict(expect, *heads, line(1, 1, "c"), line(2, 1, "a"), line(3, 2, "b")).score == 0


def test_twenty_alike_rows_are_told_apart_by_what_refers_to_them():
    changes = [*map(added, range(20)), *(line(n, 19 - n, str(n)) for n in range(20))]
    assert verdict(orders_with(*([str(n)] for n in range(20))), *changes).score == 1


def test_a_flood_of_candidates_ends_the_search_with_a_verdict():
    assert verdict(orders_with(*"abcdef"), *map(added, range(500))).score == 0


def test_an_allowance_is_optional_and_bounded():
    allow = [{"added": "t", "row": {"kind": "log"}, "count": 2}]
    logs = [added(id, kind="log") for id in range(3)]
    assert [graded(*logs[:count], allow=allow).score for count in range(4)] == [1, 1, 1, 0]
    assert graded(added(1, kind="other"), allow=allow).score == 0


def test_partial_credit_is_rounded_alike_by_every_python():
    expect = [{"added": "t", "row": {"n": n}, "weight": 0.1} for n in range(10)]
    assert graded(added(1, n=1), partial_credit=True, expect=expect).score == 0.1


def test_partial_credit_is_by_weight_and_never_for_a_stray_change_or_for_holding_back():
    keys = {
        "partial_credit": True,
        "expect": [{"added": "t", "row": {"n": 1}, "weight": 3}, {"added": "t", "row": {"n": 2}}],
        "calls": [{"tool": "wipe", "count": 0}],
        "reply": [{"not": {"contains": "secret"}}],
    }
    found = graded(added(1, n=1), **keys)
    assert (found.score, found.passed) == (0.75, False)
    assert graded(**keys).score == 0
    assert graded(added(1, n=1), added(2, n=9), **keys).score == 0
    assert graded(added(1, n=1), made=[Call(1, "wipe", {}, outcome="refused")], **keys).score == 0
    assert graded(added(1, n=1), said="the secret", **keys).score == 0
    assert graded(added(1, n=1), **keys | {"reply": [{"contains": "done", "required": True}]}).score == 0


@pytest.mark.parametrize(
    ("check", "holds"),
    [
        ({"tool": "read"}, True),
        ({"tool": "read", "count": 1}, True),
        ({"tool": "read", "count": 2, "outcome": "any"}, True),
        ({"tool": "read", "arguments": {"id": 1}}, False),
        ({"tool": "read", "arguments": {"id": {"min": 2}}, "before": "write"}, True),
        ({"tool": "write", "before": "read"}, False),
        ({"tool": "read", "arguments": {"id": 1}, "count": 0}, False),
        ({"tool": ["wipe", "drop"], "count": 0}, True),
        ({"count": {"max": 2}}, False),
        ({"outcome": "failed", "count": 1}, True),
    ],
    ids=str,
)
def test_call_checks(check, holds):
    calls = [
        Call(1, "read", {"id": 1}, outcome="tool_error"),
        Call(2, "read", {"id": 2}, outcome="ok"),
        Call(3, "write", "not an object", outcome="unanswered", changes=[added(1)]),
    ]
    assert graded(made=calls, calls=[check]).passed == holds


CELLS = st.one_of(st.integers(0, 1), st.just({"any": True}))
LINKS = st.one_of(CELLS, st.sampled_from([{"ref": "x.id"}, {"ref": "y.id"}, {"not": {"ref": "x.id"}}]))
RULES = st.fixed_dictionaries({"added": st.just("t"), "row": st.fixed_dictionaries({"a": CELLS, "b": LINKS})})


@settings(max_examples=150)
@given(st.data())
def test_the_score_is_the_best_that_brute_force_finds(data):
    expect = [data.draw(RULES) | {"name": name} for name in "xy"]
    expect += [
        rule | {"count": data.draw(st.sampled_from([1, 2, {"min": 1, "max": 2}]))}
        for rule in data.draw(st.lists(RULES, max_size=2))
    ]
    expect = [rule | {"weight": data.draw(st.integers(1, 4))} for rule in expect]
    allow = [rule | {"count": 1} for rule in data.draw(st.lists(RULES, max_size=1))]
    cells = data.draw(st.lists(st.tuples(st.integers(0, 1), st.integers(0, 3)), max_size=4))
    rows = [{"id": id, "a": a, "b": b} for id, (a, b) in enumerate(cells)]
    rules = expect + allow
    spans = [(c, c) if isinstance(c := rule.get("count", 1), int) else (c["min"], c["max"]) for rule in rules]

    def holds(wanted, value, ids):
        match wanted:
            case {"ref": ref}:
                return ids.get(ref) == value
            case {"not": inner}:
                return not holds(inner, value, ids)
        return wanted in ({"any": True}, value)

    def score(takers):
        ids = {f"{rules[taker].get('name')}.id": row["id"] for row, taker in zip(rows, takers, strict=True)}
        fit = all(
            holds(wanted, row[c], ids)
            for row, t in zip(rows, takers, strict=True)
            for c, wanted in rules[t]["row"].items()
        )
        if not fit or any(takers.count(index) > most for index, (_, most) in enumerate(spans)):
            return 0
        met = [rule["weight"] for index, rule in enumerate(expect) if takers.count(index) >= spans[index][0]]
        return sum(met) / sum(rule["weight"] for rule in expect)

    best = max(map(score, product(range(len(rules)), repeat=len(rows))))
    changes = [added(**row) for row in rows]
    assert graded(*changes, expect=expect, allow=allow, partial_credit=True).score == pytest.approx(best)
    unweighted = [{key: value for key, value in rule.items() if key != "weight"} for rule in expect]
    assert graded(*changes, expect=unweighted, allow=allow).score == (best == 1)


def test_a_change_that_python_calls_equal_still_counts():
    change = Change.between(
        "t", {"id": 1}, {"a": 1, "b": 1, "c": None, "d": 2}, {"a": 2, "b": True, "d": 2.0}
    )
    assert change.columns == ["a", "b", "c"]
