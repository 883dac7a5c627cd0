"""Runs the examples of each page, in order, in an empty folder.

A block with `title="NAME"` is saved as that file. A `python` block without a title is run. In a `console`
block each `$` line is run by the shell, and what follows it must be its output, where `...` stands for any
text. A command must exit with 0 unless it ends in `# exits N`. Other blocks are only shown.
"""

import os
import re
import subprocess
from pathlib import Path

from support import PATIENCE, need_bwrap

BLOCK = re.compile(r'^```(\w+)(?: title="([^"]+)")?\n(.*?)^```$', re.MULTILINE | re.DOTALL)


def run_examples(page, bin_folder):
    text = page.read_text()
    if "<!-- needs bwrap -->" in text:
        need_bwrap()
    env = os.environ | {"PATH": f"{bin_folder}:{os.environ['PATH']}", "PYTHONUNBUFFERED": "1"}
    for language, title, body in BLOCK.findall(text):
        if title:
            Path(title).parent.mkdir(parents=True, exist_ok=True)
            Path(title).write_text(body)
        elif language == "python":
            subprocess.run(["python", "-c", body], env=env, timeout=PATIENCE, check=True)
        elif language == "console":
            for example in re.split(r"^\$ ", body, flags=re.MULTILINE)[1:]:
                command, _, shown = example.partition("\n")
                status = re.search(r"# exits (\d+)$", command)
                done = subprocess.run(
                    f"{{ {command}\n}} 2>&1",
                    shell=True,
                    env=env,
                    stdout=subprocess.PIPE,
                    text=True,
                    timeout=PATIENCE,
                    check=False,
                )
                pattern = ".*".join(map(re.escape, re.split(r"(?m)^\.\.\.$\n?|\.\.\.", shown.strip())))
                assert re.fullmatch(pattern, done.stdout.strip(), re.DOTALL), f"$ {command}\n{done.stdout}"
                assert done.returncode == (int(status[1]) if status else 0), f"$ {command}\n{done.stdout}"
