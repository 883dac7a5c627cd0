"""Small tasks and environments for the tests of `check`, and shortcuts for checking them."""

from pathlib import Path

from mcpyard.authoring.checking import check_tasks, draft_tasks
from mcpyard.runner.sandboxes.choice import SandboxChoice

ITEMS = 'prompt = "Is it done?"\nenvironment = "items"\nseed.items = ["nut", "scrap"]\n'
ADD_TWO = """solution = [
    { tool = "items_add_item", arguments = { item = "bolt" } },
    { tool = "items_add_item", arguments = { item = "pin" } },
]
"""
QUESTION = f'{ITEMS}solution = [{{ tool = "list_items" }}]\n'
LOOKED = """evidence = [{ fact = "The nut", otherwise = "DELETE FROM items WHERE name = 'nut'" }]\n"""
BOLT, PIN = ('{ added = "items", row = { name = "' + name + '" } }' for name in ("bolt", "pin"))
TICKETS = '''
from typing import Literal
from mcpyard import Context, Environment

env = Environment("tickets", schema="""
CREATE TABLE tickets (id TEXT PRIMARY KEY, title TEXT NOT NULL, kind TEXT, tags TEXT, at TEXT, secret TEXT);
CREATE TABLE notes (id INTEGER PRIMARY KEY, ticket TEXT REFERENCES tickets, at INTEGER DEFAULT (unixepoch()))
""")

@env.tool
def file(ctx: Context, title: str, kind: Literal["bug"], tags: list[str]) -> dict[str, str]:
    """File a ticket."""
    row = dict(title=title, kind=kind, tags=",".join(sorted(tags)), at=ctx.now.isoformat())
    return ctx.insert("tickets", id=ctx.new_id(), secret=ctx.new_id(), **row)

@env.tool
def flag(ctx: Context, ticket: str) -> int:
    """Flag a ticket."""
    return ctx.insert("notes", ticket=ticket)["id"]
'''
FILE_TWO = """prompt = "p"
environment = "tickets.py"
solution = [
    { tool = "file", arguments = { title = "one", kind = "bug", tags = ["a", "b"] }, save = "first" },
    { tool = "file", arguments = { title = "two", kind = "bug", tags = ["a"] } },
    { tool = "flag", arguments = { ticket = { "$from" = "first.id" } } },
]
"""
DESK = '''
from datetime import timedelta
from mcpyard import Context, Environment

env = Environment("desk", schema="CREATE TABLE t (id {key} PRIMARY KEY, v)")

@env.tool
def put(ctx: Context, {argument}) -> int:
    """Store it."""
    ctx.insert("t", {values})
    return 1
'''


def written(text):
    """Save a task beside the tickets environment, and return its file's name."""
    Path("tickets.py").write_text(TICKETS)
    Path("t.toml").write_text(text)
    return "t.toml"


async def checked(text, sandbox=None, **options):
    """Return the report on the task in this TOML."""
    choice = SandboxChoice(sandbox)
    [report] = await check_tasks([written(text)], choice, print, lambda report: None, **options)
    return report


async def holes(text):
    """Return the holes of the task in this TOML, by name."""
    return {hole.name: hole for hole in (await checked(text)).holes}


async def drafted(task, sandbox=None):
    """Return the expectations that `--draft` writes for a task or its file."""
    drafts = []
    await draft_tasks([task], SandboxChoice(sandbox), print, lambda task, text: drafts.append(text))
    return drafts[0]
