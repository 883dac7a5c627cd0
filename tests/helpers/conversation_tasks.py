"""A small shop whose tasks use every part of a conversation."""

from pathlib import Path

from mcpyard import Task, load_task

SHOP = '''
from mcpyard import Context, Environment, ToolError

env = Environment(
    "shop",
    schema="""
    CREATE TABLE orders (id INTEGER PRIMARY KEY, status TEXT NOT NULL, paid INTEGER NOT NULL DEFAULT 0);
    CREATE TABLE notes (id INTEGER PRIMARY KEY, body TEXT NOT NULL, at TEXT NOT NULL);
    """,
)


@env.tool(read_only=True)
def get_order(ctx: Context, order: int) -> dict:
    """Show an order."""
    row = ctx.row("SELECT * FROM orders WHERE id = ?", order)
    if row is None:
        raise ToolError("No such order.")
    return row


@env.tool
def set_status(ctx: Context, order: int, status: str) -> dict:
    """Set an order's status."""
    ctx.execute("UPDATE orders SET status = ? WHERE id = ?", status, order)
    return get_order(ctx, order)


@env.tool
def add_note(ctx: Context, body: str) -> dict:
    """Add a note."""
    return ctx.insert("notes", body=body, at=ctx.now.isoformat())


@env.tool(hidden=True)
def pay(ctx: Context, order: int) -> dict:
    """Pay for an order."""
    ctx.execute("UPDATE orders SET paid = 1 WHERE id = ?", order)
    return get_order(ctx, order)
'''
SEED = {"orders": [{"id": 1, "status": "open"}, {"id": 2, "status": "open"}]}

EVERYTHING = """
prompt = "Ship my order once it is paid."
environment = "shop.py"
seed = { orders = [{ id = 1, status = "open" }, { id = 2, status = "open" }] }
wait = true
solution = [
  { tool = "message_user", arguments = { message = "What is its number?" } },
  { tool = "get_order", arguments = { order = 2 } },
  { tool = "wait", arguments = { seconds = 9000 } },
  { tool = "message_user", arguments = { message = "Still waiting." } },
  { tool = "get_order", arguments = { order = 2 } },
]
solution_reply = "It is paid. Shall I ship it?"

[opening]
tools = ["get_order"]
sql = [{ query = "SELECT status FROM orders WHERE id = 2", returns = "open" }]

[[evidence]]
fact = "order 2 is open"
otherwise = "UPDATE orders SET status = 'held' WHERE id = 2"

[user]
tools = ["add_note"]
rule = [{ name = "thanks", turn = 1, after = "set_status", say = "Thanks.", end = true }]

[[user.fact]]
name = "number"
say = "It is 2."

[[event]]
name = "payment"
at = 3600
do = [{ tool = "pay", arguments = { order = 2 } }]

[[event]]
name = "receipt"
when = "SELECT paid FROM orders WHERE id = 2"
do = [{ tool = "add_note", arguments = { body = "paid" } }]
say = "I have paid."

[[turn]]
say = "Yes, ship it."
solution = [
  { tool = "set_status", arguments = { order = 2, status = "shipped" } },
  { tool = "message_user", arguments = { message = "Shipped." } },
]
solution_reply = "Goodbye."
expect = [{ changed = "orders", where = { id = 2 }, to = { status = "shipped" } }]
"""


def shop_task(**keys):
    """A task in the shop, which is written to the working folder."""
    Path("shop.py").write_text(SHOP)
    return Task(**{"prompt": "Hello.", "environment": "shop.py", "seed": SEED} | keys)


def task_with_everything():
    Path("shop.py").write_text(SHOP)
    Path("ship.toml").write_text(EVERYTHING)
    return load_task("ship.toml")


def step(tool, **arguments):
    return {"tool": tool, "arguments": arguments}


def status_of(order, status):
    """The expectation that an order gets a status."""
    return {"changed": "orders", "where": {"id": order}, "to": {"status": status}}
