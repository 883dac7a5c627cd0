"""Pairing named expectations with rows: exact on small cases, and quick on large ones."""

import random
from fractions import Fraction

import pytest
from row_shapes import SHAPES, RowCase, alike_children, build

from mcpyard import Change, Episode, Task
from mcpyard.errors import PermanentError
from mcpyard.grader import matching
from mcpyard.grader.grading import grade
from mcpyard.grader.row_index import RowIndex
from mcpyard.grader.searching import WorkLimit
from mcpyard.grader.sharing import is_undisputed, share_out, share_out_undisputed
from mcpyard.verdict import Evidence

REF_COLUMNS = ("a", "b")


def graded(case, **keys):
    return grade(case.task(**keys), Evidence(case.changes()))


def random_family(chance):
    """Return rules, in which a ref is the position of an earlier or later rule."""
    size = chance.randint(2, 3)
    parents = range(chance.randint(1, size))
    rules = []
    for position in range(size):
        rule = {"table": chance.choice("ttu"), "least": 1, "most": 1, "refs": {}}
        rule["weight"] = chance.choice([1, 1, 2, 5, 0])
        rule["kind"] = chance.choice([None, None, 0, 1])
        if position not in parents:
            rule["least"], rule["most"] = chance.choice([(1, 1), (1, 1), (2, 2), (1, 2), (0, 1), (0, 9)])
        for column in REF_COLUMNS:
            if chance.random() < (0.55 if position else 0.1):
                form = chance.choice(["plain"] * 7 + ["json", "not"])
                rule["refs"][column] = (form, chance.choice(parents), chance.choice(["id"] * 7 + ["kind"]))
        rules.append(rule)
    return rules


def random_rules(chance):
    """Return a few families, which are often copies of each other. Brute force allows only six rules."""
    rules = []
    family = random_family(chance)
    for _ in range(chance.choice([1, 2, 2, 2, 3])):
        if chance.random() < 0.3:
            family = random_family(chance)
        start = len(rules)
        if start + len(family) > 6:
            break
        for rule in family:
            refs = {key: (form, start + at, column) for key, (form, at, column) in rule["refs"].items()}
            rules.append(rule | {"refs": refs})
    return rules


def random_rows(chance, rules):
    """Return rows that are meant to meet the rules, with a few of them dropped, repeated or edited."""
    kinds = [chance.randint(0, 1) if rule["kind"] is None else rule["kind"] for rule in rules]
    rows = []
    for number, rule in enumerate(rules):
        row = {"table": rule["table"], "id": number, "kind": kinds[number]}
        for key, (form, parent, column) in rule["refs"].items():
            value = parent if column == "id" else kinds[parent]
            row[key] = {"plain": value, "json": {"in": value}, "not": value + 1}[form]
        rows += [row | {"id": number + 100 * copy} for copy in range(max(rule["least"], 1))]

    for _ in range(chance.choice([0, 1, 1, 2, 3])):
        row = chance.choice(rows)
        edit = chance.choice(["drop", "drop", "repeat", "edit"])
        if edit == "drop" and len(rows) > 1:
            rows.remove(row)
        elif edit == "repeat":
            rows.append(row | {"id": 1000 + len(rows)})
        else:
            row[chance.choice([*REF_COLUMNS, "kind"])] = chance.randrange(len(rules))
    chance.shuffle(rows)
    return rows[:7]


def as_task(rules, partial_credit):
    keys = {"expect": [], "allow": [], "partial_credit": partial_credit}
    for number, rule in enumerate(rules):
        row = {} if rule["kind"] is None else {"kind": rule["kind"]}
        for key, (form, parent, column) in rule["refs"].items():
            ref = {"ref": f"r{parent}.{column}"}
            row[key] = {"plain": ref, "json": {"json": {"in": ref}}, "not": {"not": ref}}[form]

        entry = {"added": rule["table"], "row": row, "count": {"min": rule["least"], "max": rule["most"]}}
        if partial_credit and rule["least"]:
            entry |= {"weight": rule["weight"]} if rule["weight"] else {"required": True}
        if rule["least"]:
            keys["expect"].append(entry | {"name": f"r{number}"})
        else:
            keys["allow"].append(entry)
    return Task.model_validate({"prompt": "p", "environment": "items", **keys})


def every_sharing(rules, rows, takers=()):
    """Yield each way to give every row to a rule of its table and kind that has room."""
    if len(takers) == len(rows):
        yield takers
        return
    row = rows[len(takers)]
    for number, rule in enumerate(rules):
        suits = rule["table"] == row["table"] and rule["kind"] in (None, row["kind"])
        if suits and takers.count(number) < rule["most"]:
            yield from every_sharing(rules, rows, (*takers, number))


def refs_hold(rules, rows, takers):
    row_of = dict(zip(takers, rows, strict=True))
    for row, taker in zip(rows, takers, strict=True):
        for key, (form, parent, column) in rules[taker]["refs"].items():
            value = row.get(key)
            if form == "json":
                value = value["in"] if isinstance(value, dict) else None
            is_equal = parent in row_of and row_of[parent][column] == value
            if is_equal == (form == "not"):
                return False
    return True


def brute_force_score(rules, rows):
    """Return the best score with partial credit."""
    expected = [(number, rule) for number, rule in enumerate(rules) if rule["least"]]
    total = sum(rule["weight"] for _, rule in expected)
    best = 0
    for takers in every_sharing(rules, rows):
        if not refs_hold(rules, rows, takers):
            continue
        unmet = [rule["weight"] for number, rule in expected if takers.count(number) < rule["least"]]
        if not unmet:
            return 1
        if 0 not in unmet:
            best = max(best, 1 - Fraction(sum(unmet), total))
    return best


def compare_with_brute_force(seed):
    chance = random.Random(seed)
    rules = random_rules(chance)
    rows = random_rows(chance, rules)
    evidence = Evidence([Change.between(row["table"], {"id": row["id"]}, None, row) for row in rows])

    best = brute_force_score(rules, rows)
    assert grade(as_task(rules, True), evidence).score == pytest.approx(best), seed
    assert grade(as_task(rules, False), evidence).score == (best == 1), seed
    return best


def test_the_score_is_that_of_a_brute_force_pairing():
    scores = [compare_with_brute_force(seed) for seed in range(200)]
    assert min(scores.count(0), scores.count(1), sum(0 < score < 1 for score in scores)) >= 10


def test_undisputed_changes_are_shared_as_the_flow_would_share_them():
    compared = 0
    for seed in range(100):
        chance = random.Random(seed)
        rules = [rule | {"refs": {}} for rule in random_rules(chance)[:3]]
        rows = random_rows(chance, rules)
        changes = [Change.between(row["table"], {"id": row["id"]}, None, row) for row in rows]
        index = RowIndex(as_task(rules, True), changes)
        if is_undisputed(index):
            compared += 1
            assert share_out_undisputed(index) == share_out(index, index.fitting, {}, WorkLimit(10**6)), seed
    assert 10 <= compared <= 90


@pytest.mark.parametrize("shape", SHAPES, ids=lambda shape: shape.__name__)
def test_many_alike_parents_are_paired_with_little_work(shape, monkeypatch):
    monkeypatch.setattr(matching, "MAX_STEPS", 1_000_000)
    case = build(shape, 81)
    assert graded(case).score == 1

    moved = graded(case.with_last_ref_moved())
    assert moved.score == 0
    assert len(moved.reasons) <= 6

    expected = len(case.expect)
    assert graded(case.without_last_row(), partial_credit=True).score == (expected - 1) / expected


def test_a_thousand_alike_parents_are_within_the_limit():
    assert graded(build(alike_children, 1000)).score == 1


def test_partial_credit_counts_a_parents_children_together():
    """The lines would be enough for eleven orders, but only two orders have both of theirs."""
    case = RowCase()
    for _ in range(20):
        case.add("lines", count=2, order_id=case.add("orders"))
    rows = [(table, row) for table, row in case.rows if row["id"] < 6 or row["id"] % 3 != 2]
    assert graded(RowCase(case.expect, rows), partial_credit=True).score == 22 / 40


def rings(*sizes):
    """Return alike nodes, joined in rings. No row's neighbours tell it from any other."""
    case = RowCase()
    for size in sizes:
        nodes = [case.add("nodes") for _ in range(size)]
        for position, node in enumerate(nodes):
            case.add("edges", from_id=nodes[position - 1], to_id=node)
    return case


def test_rows_that_no_child_tells_apart_are_paired_by_search():
    assert graded(rings(3, 4, 5, 6)).score == 1
    assert graded(RowCase(rings(3, 3, 6).expect, rings(6, 6).rows)).score == 0


def test_a_search_that_must_stop_is_an_error_and_never_a_lower_score(monkeypatch):
    task = Task(
        prompt="p",
        environment="items",
        expect=[{"name": "a", "added": "items"}, {"added": "items", "row": {"name": {"ref": "a.name"}}}],
    )
    episode = Episode(task)
    episode.call("items_add_item", item="bolt", times=2)
    assert episode.grade().score == 1

    monkeypatch.setattr(matching, "MAX_STEPS", 10)
    with pytest.raises(PermanentError, match=r"^The grader stopped searching"):
        episode.grade()


def test_a_score_of_0_stands_even_if_explaining_it_takes_too_long(monkeypatch):
    monkeypatch.setattr(matching, "GUESS_STEPS", 10)
    monkeypatch.setattr(matching, "REFINING_STEPS", 10)
    verdict = graded(build(alike_children, 5).with_last_ref_moved())
    assert verdict.score == 0
    assert verdict.reasons
