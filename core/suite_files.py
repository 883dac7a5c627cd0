"""A suite's file, and where to get it: a folder, a git repository at a commit, or an installed package."""

import os
import re
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Self

from pydantic import Field, model_validator

from mcpyard.documents import Document, StrictModel
from mcpyard.errors import InputError, Problem

SUITE_FILE = "suite.toml"
GIT_SECONDS = 600
_GIT_ADDRESS = re.compile(r"(?P<url>(?:https?|ssh|file)://[^#]+)@(?P<commit>[0-9a-f]{40})(?:#(?P<path>.+))?")

Label = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.+-]{0,99}$")]
Arguments = Annotated[list[Annotated[str, Field(pattern=r"^[^\x00]+$")]], Field(min_length=1)]


class SuiteKeys(StrictModel):
    """What a suite's file says. Its tasks are TASK arguments, whose paths start at the file."""

    suite: Label
    version: Label
    tasks: Arguments | None = None
    splits: dict[Label, Arguments] = {}

    @model_validator(mode="after")
    def _has_tasks_or_splits(self) -> Self:
        if (self.tasks is None) == (not self.splits):
            raise ValueError("give either `tasks` or `[splits]`.")
        return self


@dataclass(frozen=True)
class SuiteFile:
    """A suite whose tasks have not been loaded yet."""

    document: Document
    keys: SuiteKeys

    @classmethod
    def of(cls, document: Document) -> Self:
        return cls(document, document.parse(SuiteKeys))

    @classmethod
    def read(cls, path: Path) -> Self:
        """Read the suite in a file, or in a folder's `suite.toml`."""
        if path.is_dir():
            path /= SUITE_FILE
        return cls.of(Document.read(path))


def is_suite(document: Document) -> bool:
    """Return whether a file is a suite. A task has neither key, and in a seed each would be a list."""
    data = document.data
    if not isinstance(data, dict) or "prompt" in data:
        return False
    return isinstance(data.get("suite"), str) or isinstance(data.get("splits"), dict)


def package_suite(address: str) -> list[SuiteFile]:
    """Return the suite at `NAME` or `NAME/PATH` in an installed package, which is not imported."""
    name, _, inside = address.partition("/")
    spec = find_spec(name) if name.isidentifier() else None
    if spec is None or not spec.submodule_search_locations:
        fix = "Install it for this Python, and give the name that imports it."
        raise InputError(Problem(f"there is no package {name!r}.", fix, f"package:{address}"))
    return [SuiteFile.read(Path(next(iter(spec.submodule_search_locations)), inside))]


def git_suite(address: str) -> list[SuiteFile]:
    """Return the suite at `URL@COMMIT` or `URL@COMMIT#PATH`. A commit is fetched once, and then cached."""
    match = _GIT_ADDRESS.fullmatch(address)
    if match is None:
        fix = "Write git+URL@COMMIT, with all 40 digits of the commit, and then #PATH if need be."
        raise InputError(Problem("A suite in git needs a URL and a commit.", fix))

    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "mcpyard" / "suites"
    checkout = cache / match["commit"]
    if not checkout.is_dir():
        try:
            _fetch(match["url"], match["commit"], checkout)
        except (OSError, subprocess.SubprocessError) as error:
            reason = str(getattr(error, "stderr", None) or error).strip()
            reason = re.sub(r"://[^/\s]*@", "://", reason)  # A URL may hold a password.
            what = f"The suite at commit {match['commit'][:12]} can't be fetched: {reason:.500}"
            raise InputError(
                Problem(what, "Check the URL and the commit, and that git is installed.")
            ) from None
    return [SuiteFile.read(checkout / (match["path"] or ""))]


def _fetch(url: str, commit: str, checkout: Path) -> None:
    """Write a commit's files to a new folder, whole or not at all, and without the repository."""
    checkout.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=checkout.parent) as temporary:
        draft = Path(temporary, "files")
        draft.mkdir()
        # Naming the repository keeps git out of any other, such as the one that a hook's variables name.
        git = ["git", "--git-dir", f"{temporary}/git", "--work-tree", str(draft), "-c", "core.autocrlf=false"]
        variables = {name: value for name, value in os.environ.items() if name != "GIT_INDEX_FILE"}
        for arguments in (
            ["init"],
            ["fetch", "--depth=1", "--", url, commit],
            ["checkout", commit, "--", "."],
        ):
            subprocess.run(
                [*git, *arguments],
                cwd=draft,
                env=variables,
                check=True,
                capture_output=True,
                text=True,
                timeout=GIT_SECONDS,
            )
        (draft / ".git").unlink(missing_ok=True)
        if not checkout.exists():  # Another run may have fetched it meanwhile.
            shutil.move(draft, checkout)
