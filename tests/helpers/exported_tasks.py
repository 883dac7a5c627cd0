"""A task with every kind of check that an export carries."""

from pathlib import Path

from support import cli

TASK = """
prompt = "Add a bolt, and say how many items there are."
environment = "items"
seed = "../stock.json"
tools = ["items_add_item", "list_items"]
expect = [{ added = "items", row = { name = "bolt" } }]
reply = [{ contains = "there are 2" }]
sql = [{ query = "SELECT count(*) FROM items", returns = 2 }]
solution = [{ tool = "items_add_item", arguments = { item = "bolt" }, save = "added" }]
solution_reply = { "$join" = ["there are ", { "$from" = "added.count" }] }
"""


def exported(kind, text=TASK):
    Path("tasks").mkdir(exist_ok=True)
    Path("tasks/count.toml").write_text(text)
    Path("stock.json").write_text('{"items": ["sesame"]}')
    return cli("export", kind, "tasks/count.toml", "--output", "out")
