"""Episodes that share one set of objects behave as if each had a deep copy."""

import copy
import random
import threading
from dataclasses import dataclass, field

import pytest
from pydantic import BaseModel, ConfigDict

from mcpyard.bridges.objects.guest import snapshots
from mcpyard.bridges.objects.guest.calling import call_tool
from mcpyard.bridges.objects.guest.paths import as_json
from mcpyard.bridges.objects.guest.state import ObjectState
from mcpyard.errors import ToolError
from mcpyard.objects import ObjectEnvironment, ObjectTool
from mcpyard.task import Limits

LIMITS = Limits().model_dump()


class Order(BaseModel):
    model_config = ConfigDict(validate_assignment=True)
    status: str = "open"
    lines: list[dict] = []


@dataclass(slots=True)
class Clerk:
    name: str
    skills: set = field(default_factory=set)


@dataclass
class Shop:
    orders: dict
    clerks: list
    till: int = 0
    current: list = field(default_factory=list)
    _dice: random.Random = field(default_factory=lambda: random.Random(5))


def make_shop(orders=120):
    rows = {f"o{number}": Order(lines=[{"count": number}]) for number in range(orders)}
    return Shop(rows, [Clerk("Ann"), Clerk("Bob")])


def edit(shop, chance):
    """Make one change, of any kind that we could think of."""
    key = f"o{chance.randrange(4)}"
    order = shop.orders.get(key) or Order()
    held = shop.current[0] if shop.current else Order()
    edits = [
        lambda: setattr(order, "status", str(chance.random())),
        lambda: order.lines.append({"count": 1}),
        lambda: order.lines and order.lines[0].update(count=chance.choice([1, 1.0, True])),
        lambda: shop.orders.pop(key, None),
        lambda: shop.orders.setdefault(key, Order()),
        lambda: shop.orders.update({key: held}),
        lambda: shop.current.insert(0, order),
        lambda: held.lines.append({"held": True}),
        lambda: shop.current.clear(),
        lambda: [each.lines.reverse() for each in shop.orders.values()],
        lambda: dict(shop.orders).get(key, held).lines.clear(),
        lambda: setattr(shop, "till", shop._dice.randrange(100)),
        lambda: shop.clerks.reverse(),
        lambda: shop.clerks[0].skills.add(chance.randrange(3)),
        lambda: setattr(shop.clerks[0], "name", key),
        lambda: chance.random() < 0.2 and setattr(shop, "orders", dict(reversed(shop.orders.items()))),
    ]
    chance.choice(edits)()


def rows_of(tables):
    return {(name, row["_key"]): repr(row) for name, rows in tables.items() for row in rows}


@pytest.mark.parametrize("seed", range(8))
def test_interleaved_episodes_with_failures_match_deep_copies(seed):
    chance = random.Random(seed)
    environment = ObjectEnvironment(make_shop, [])
    pairs = [(ObjectState(environment), make_shop()) for _ in range(3)]
    seeded = rows_of(pairs[0][0].tables())

    for _ in range(60):
        state, twin = chance.choice(pairs)
        number = chance.random()
        fails = chance.random() < 0.3

        def work(shop, number=number, fails=fails):
            edits = random.Random(number)
            edit(shop, edits)
            edit(shop, edits)
            if fails:
                raise ToolError

        if fails:
            with pytest.raises(ToolError):
                state.run(work)
        else:
            state.run(work)
            work(twin)
        assert repr(state.look(as_json)) == repr(as_json(twin))

    for state, twin in pairs:
        expected = rows_of(ObjectState(ObjectEnvironment(lambda twin=twin: twin, [])).tables())
        assert rows_of(state.tables()) == expected
        differing = {place for place, _ in expected.items() ^ seeded.items()}
        assert {(change.table, change.key["_key"]) for change in state.changes()} == differing
    assert ObjectState(environment).look(as_json) == as_json(make_shop())


def test_a_change_is_a_row_at_its_path():
    state = ObjectState(ObjectEnvironment(lambda: {"shop": make_shop()}, []))

    def work(root):
        root["shop"].orders["o7"].lines[0]["count"] = 9
        root["shop"].till = 3
        root["shop"].clerks.append(Clerk("Cy", {"b", "a"}))

    state.run(work)
    assert [(change.kind, change.table, change.after) for change in state.changes()] == [
        ("changed", "shop", {"_key": "", "till": 3}),
        ("added", "shop.clerks", {"_key": 2, "name": "Cy", "skills": '["a","b"]'}),
        ("changed", "shop.orders", {"_key": "o7", "status": "open", "lines": '[{"count":9}]'}),
    ]


def test_a_call_looks_at_no_more_objects_in_a_larger_state(monkeypatch):
    looks = []
    is_current = snapshots.SnapshotGroup.is_current
    monkeypatch.setattr(
        snapshots.SnapshotGroup, "is_current", lambda self: looks.append(1) or is_current(self)
    )

    counts = []
    for size in (100, 1000):
        environment = ObjectEnvironment(lambda size=size: make_shop(size), [])
        states = [ObjectState(environment), ObjectState(environment)]
        looks.clear()
        for state in states * 2:
            state.run(lambda shop: shop.orders["o5"].lines.append({}))
        counts.append(len(looks))
    assert counts[0] == counts[1] > 0


def test_rows_that_share_an_object_both_show_its_change():
    def make_state():
        shared = []
        return {"boxes": {number: {"things": shared if number < 2 else []} for number in range(200)}}

    state = ObjectState(ObjectEnvironment(make_state, []))
    state.run(lambda root: root["boxes"][0]["things"].append(1))
    assert [change.key["_key"] for change in state.changes()] == [0, 1]


def test_a_copy_of_a_large_table_is_a_plain_dict():
    state = ObjectState(ObjectEnvironment(make_shop, []))
    assert type(state.look(lambda shop: copy.deepcopy(shop.orders))) is dict


def pay(shop: Shop, amount: int, then: str = "") -> dict:
    """Put money in the till."""
    shop.till += amount
    if then == "refuse":
        raise ToolError("No.")
    if then == "crash":
        raise KeyError(amount)
    if then == "lock":
        shop.current.append(threading.Lock())
    return {"till": shop.till}


@pytest.mark.parametrize(
    ("then", "rolls_back", "is_kept"),
    [
        ("", True, True),
        ("refuse", True, False),
        ("refuse", False, True),
        ("crash", False, False),
        ("lock", False, False),
    ],
)
def test_a_failed_call_is_undone_unless_the_environment_says_otherwise(then, rolls_back, is_kept):
    state = ObjectState(ObjectEnvironment(make_shop, [pay], rolls_back=rolls_back))
    reply = call_tool(state, "pay", {"amount": 4, "then": then}, LIMITS)
    assert reply.failed == bool(then)
    assert bool(reply.bug) == (then in ("crash", "lock"))
    assert bool(reply.changes) == bool(state.changes()) == is_kept
    assert state.look(lambda shop: (shop.till, shop.current)) == (4 * is_kept, [])


def test_wrong_arguments_and_a_large_result_are_refused():
    flood = ObjectTool("flood", "", {}, lambda shop, arguments: shop.clerks.clear() or "x" * 2000)
    state = ObjectState(ObjectEnvironment(make_shop, [pay, flood], rolls_back=False))
    assert "amount: Input should be a valid integer" in call_tool(state, "pay", {"amount": "x"}, LIMITS).text
    assert "larger than 1024" in call_tool(state, "flood", {}, LIMITS | {"result_bytes": 1024}).text
    assert state.changes() == []
