"""A folder of tasks that between them use every kind of file."""

from pathlib import Path

FILES = {
    "own.toml": """
        prompt = "p"
        environment = "shop.py"
        seed = "rows"
        python = [{ file = "../grading/checks.py", function = "fine" }]
    """,
    "server.toml": """
        prompt = "p"
        [environment]
        command = ["python3", "-m", "server"]
        seed.folder = "start"
        state.files = "."
    """,
    "shop.py": "import prices\nfrom mcpyard import Environment\n",
    "prices/__init__.py": "",
    "prices/rates.py": "RATE = 1\n",
    "schema.sql": "CREATE TABLE items (id INTEGER PRIMARY KEY, name TEXT)\n",
    "agent.py": "",
    "rows/items.csv": "name\nnut\n",
    "start/notes/a.txt": "a\n",
    "start/run.sh": "true\n",
    "../grading/checks.py": "from rules import LIMIT\ndef fine(evidence): return True\n",
    "../grading/rules.py": "LIMIT = 1\n",
    "../grading/unused.py": "",
}


def write_tasks():
    """Write the files under `tasks` and `grading` in the working folder."""
    Path("tasks/start/empty").mkdir(parents=True)
    for name, text in FILES.items():
        path = Path("tasks", name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    Path("tasks/start/run.sh").chmod(0o755)
