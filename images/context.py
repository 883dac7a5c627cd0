"""What goes into each image, and the tag that names that content."""

import hashlib
import re
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from mcpyard import __version__
from mcpyard.documents import read_text
from mcpyard.errors import InputError, Problem
from mcpyard.packages import SANDBOXED_SUBPACKAGES, package_files

Kind = Literal["environment", "agent"]

DEFAULT_BASE = f"python:{sys.version_info.major}.{sys.version_info.minor}-slim"
"""The runner's own Python, so that an environment behaves in an image as it does outside."""

_HERE = Path(__file__).parent
_MAX_REQUIREMENTS_BYTES = 2**20
_COMMENT = re.compile(r"(^|\s)#.*")
_NAMES_MCPYARD = re.compile(r"(-e\s+)?mcpyard(?![\w.-])", re.IGNORECASE)
_NAMES_LOCAL_FILE = re.compile(r"-[rce]|--(requirement|constraint|editable)|[./~]|.*\bfile:")


@dataclass(frozen=True)
class Recipe:
    """All that decides the content of one of our images."""

    kind: Kind
    requirements: tuple[str, ...] = ()
    """Lines for pip, beyond our own pinned ones."""
    base: str = DEFAULT_BASE

    def files(self) -> dict[str, bytes]:
        """Return the build context, without wheels. Tasks are never in it."""
        extra = "".join(f"{line}\n" for line in self.requirements)
        files = {
            "Containerfile": (_HERE / f"{self.kind}.Containerfile").read_bytes(),
            "requirements.txt": (_HERE / "requirements.txt").read_bytes() + extra.encode(),
            "wheels/.keep": b"",
        }
        for name, path in package_files(SANDBOXED_SUBPACKAGES[self.kind]).items():
            files[f"mcpyard/{name}"] = path.read_bytes()
        return files

    def tag(self) -> str:
        """Return the image's tag, which changes whenever its content or its base does."""
        digest = hashlib.sha256(self.base.encode())
        for name, content in self.files().items():
            digest.update(f"\0{name}\0{len(content)}\0".encode() + content)
        return f"mcpyard-{self.kind}:{__version__}-{digest.hexdigest()[:12]}"

    def write(self, folder: Path, wheels: Path | None = None) -> None:
        """Write the build context. With `wheels`, the build installs from those alone."""
        for name, content in self.files().items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)

        if wheels is None:
            return
        for wheel in wheels.glob("*.whl"):
            shutil.copyfile(wheel, folder / "wheels" / wheel.name)


def requirements_beside(environment: str | Path | None) -> tuple[str, ...]:
    """Return the lines of the requirements.txt beside an environment's file. A bundled name has none."""
    if not isinstance(environment, Path):
        return ()
    file = environment.with_name("requirements.txt")
    if not file.is_file():
        return ()

    requirements = []
    for number, line in enumerate(read_text(file, _MAX_REQUIREMENTS_BYTES).splitlines(), 1):
        requirement = _COMMENT.sub("", line).strip()
        # The image has mcpyard already, and an index may hold someone else's package of that name.
        if not requirement or _NAMES_MCPYARD.match(requirement):
            continue
        if _NAMES_LOCAL_FILE.match(requirement):
            what = "names a local file, which the build of an image can't see."
            raise InputError(Problem(what, "List the packages here by name.", str(file), number))
        requirements.append(requirement)
    return tuple(requirements)
