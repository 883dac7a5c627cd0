"""Print the git repository in the working folder as tables. They hold no ids or dates, which would vary."""

import json
import subprocess


def git(*arguments: str) -> str:
    return subprocess.run(["git", *arguments], check=True, capture_output=True).stdout.decode(
        errors="replace"
    )


def paths(*arguments: str) -> list[str]:
    """Return the paths that a git command lists, whatever characters they hold."""
    return git(*arguments).split("\0")[:-1]


commits = []
for number, commit in enumerate(git("rev-list", "--all", "--topo-order", "--reverse").split(), 1):
    touched = paths("diff-tree", "-z", "-r", "--root", "--no-commit-id", "--name-only", commit)
    message = git("show", "--no-patch", "--format=%B", commit).strip()
    commits.append({"number": number, "message": message, "paths": "\n".join(touched)})

committed = []
for branch in git("for-each-ref", "--format=%(refname:short)").split():
    for path in paths("ls-tree", "-z", "-r", "--name-only", branch):
        committed.append({"branch": branch, "path": path, "text": git("show", f"{branch}:{path}")})

tables = {
    "commits": commits,
    "committed": committed,
    "staged": paths("diff", "-z", "--cached", "--name-only"),
    "current_branch": git("branch", "--show-current").strip(),
}
print(json.dumps(tables))
