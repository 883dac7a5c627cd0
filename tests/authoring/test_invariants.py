"""An environment's invariants under `check`."""

from pathlib import Path

import pytest

from mcpyard import Environment, Episode, Task
from mcpyard.env_server.template import template_state
from mcpyard.errors import InputError

from checked_tasks import checked, holes

BANK = '''
from mcpyard import Context, Environment, ToolError

env = Environment("bank", schema="CREATE TABLE accounts (id INTEGER PRIMARY KEY, name TEXT, cents INTEGER)")
env.invariant("no-overdraft", "SELECT name, cents FROM accounts WHERE cents < 0;")

@env.tool
def open_account(ctx: Context, name: str) -> dict[str, int]:
    """Open an account with 10 cents."""
    return {"id": ctx.insert("accounts", name=name, cents=10)["id"]}

@env.tool
def pay(ctx: Context, id: int, cents: int) -> int:
    """Pay in, or with a negative sum take out."""
    if REFUSES:
        raise ToolError("Too much.")
    return ctx.execute("UPDATE accounts SET cents = cents + ? WHERE id = ?", cents, id)
'''
SOUND = 'cents + (ctx.value("SELECT cents FROM accounts WHERE id = ?", id) or 0) < 0'
CARELESS = "cents < -6"


def task(refuses, *payments, seed="[]"):
    """Return a task that opens two accounts and pays into the second."""
    Path("bank.py").write_text(BANK.replace("REFUSES", refuses))
    steps = ['{ tool = "open_account", arguments.name = "Ann" }']
    steps.append('{ tool = "open_account", arguments.name = "Bo", save = "bo" }')
    steps += [f'{{ tool = "pay", arguments = {{ id."$from" = "bo.id", cents = {n} }} }}' for n in payments]
    return f"""prompt = "Open accounts for Ann and Bo, and pay."
environment = "bank.py"
seed.accounts = {seed}
expect = [
    {{ added = "accounts", row = {{ name = "Ann", cents = 10 }} }},
    {{ added = "accounts", row = {{ name = "Bo", cents = {10 + sum(payments)} }} }},
]
solution = [{", ".join(steps)}]
"""


async def test_sound_tools_break_no_invariant():
    assert not await holes(task(SOUND, -6))


@pytest.mark.parametrize("sandbox", [None, pytest.param("process", marks=pytest.mark.e2e)])
async def test_a_mutant_that_breaks_an_invariant_is_reported_with_the_shortest_calls(sandbox):
    [hole] = (await checked(task(CARELESS, -6), sandbox)).holes
    assert hole.name == "invariant:no-overdraft"
    assert hole.what.splitlines() == [
        "these 3 calls break it:",
        'open_account {"name": "Bo"}',
        'pay {"id": 1, "cents": -6}',
        'pay {"id": 1, "cents": -6}',
        'Its query gives { name = "Bo", cents = -2 }',
    ]
    assert hole.fix.startswith("Make pay refuse")


async def test_an_invariant_that_the_solution_breaks_only_for_a_while_is_reported():
    [hole] = (await holes(task("cents not in (-11, 12)", -11, 12))).values()
    assert hole.what.startswith("these 2 calls break it:")


async def test_a_seed_that_breaks_an_invariant_is_blamed_and_that_can_be_accepted():
    text = task(SOUND, 1, seed='[{ name = "Cy", cents = -1 }]')
    [hole] = (await holes(text)).values()
    assert (hole.where, hole.what.splitlines()[0]) == (("seed",), "the seed breaks it.")
    assert not await holes(text + 'accept = [{ hole = "invariant:*", because = "An old debt." }]')


@pytest.mark.parametrize(
    "query", ["SELECT nope FROM t", 'SELECT * FROM t WHERE "nope" < 0', "DELETE FROM t", "SELECT 1; SELECT 2"]
)
def test_a_wrong_query_is_refused_where_it_is_declared(query):
    env = Environment("e", schema="CREATE TABLE t (id INTEGER PRIMARY KEY)")
    env.invariant("fine", "WITH odd AS (SELECT id FROM t) SELECT * FROM odd -- A comment.")
    with pytest.raises(InputError, match="the query of the invariant 'odd' is wrong"):
        env.invariant("odd", query)
    with pytest.raises(InputError, match="two invariants are called 'fine'"):
        env.invariant("fine", "SELECT 1")


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("within-capacity", "UPDATE locations SET capacity = 1"),
        ("reserved-units-exist", "UPDATE stock SET quantity = 1"),
        ("reserved-only-as-ordered", "UPDATE order_lines SET quantity = 1"),
        ("reserved-only-as-ordered", "UPDATE orders SET status = 'shipped'"),
        ("orders-have-lines", "INSERT INTO orders (customer_id, due_on) VALUES (1, '2026-01-09')"),
    ],
)
def test_each_invariant_of_the_warehouse_holds_for_a_generated_seed_and_can_fail(name, damage):
    generated = Task(prompt="p", environment="warehouse", generate={"size": 50})
    state = template_state(generated).fork()
    query = state.environment.invariants[name]
    assert Episode(generated).query(query) == []
    state.execute(damage)
    assert state.query(query).value
