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
from mcpyard.packages import package_files

Kind = Literal["environment", "agent"]

DEFAULT_BASE = f"python:{sys.version_info.major}.{sys.version_info.minor}-slim"
"""The runner's own Python, so that an environment behaves in an image as it does outside."""

_HERE = Path(__file__).parent
_SUBPACKAGES = {"environment": ("env_server", "grader"), "agent": ("agent",)}
_OURSELVES = re.compile(r"(-e\s+)?mcpyard(?![\w.-])", re.IGNORECASE)
_LOCAL = re.compile(r"-[rce]|--(requirement|constraint|editable)|[./~]|.*\bfile:")


@dataclass(frozen=True)
class Recipe:
    kind: Kind
    requirements: tuple[str, ...] = ()
    """Lines for pip, beyond our own pinned ones."""
    base: str = DEFAULT_BASE

    def files(self) -> dict[str, bytes]:
        """The build context, without wheels. Tasks are never in it."""
        extra = "".join(f"{line}\n" for line in self.requirements)
        return {
            "Containerfile": (_HERE / f"{self.kind}.Containerfile").read_bytes(),
            "requirements.txt": (_HERE / "requirements.txt").read_bytes() + extra.encode(),
            "wheels/.keep": b"",
        } | {
            f"mcpyard/{name}": path.read_bytes()
            for name, path in package_files(_SUBPACKAGES[self.kind]).items()
        }

    def tag(self) -> str:
        digest = hashlib.sha256(self.base.encode())
        for name, content in self.files().items():
            digest.update(f"\0{name}\0{len(content)}\0".encode() + content)
        return f"mcpyard-{self.kind}:{__version__}-{digest.hexdigest()[:12]}"

    def write(self, folder: Path, wheels: Path | None = None) -> None:
        """Write the build context. With `wheels`, the build installs from those alone."""
        for name, content in self.files().items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)
        for wheel in wheels.glob("*.whl") if wheels else ():
            shutil.copyfile(wheel, folder / "wheels" / wheel.name)


def requirements_beside(environment: str | Path) -> tuple[str, ...]:
    """What the requirements.txt in the folder of a user's environment asks for."""
    if isinstance(environment, str) or not (file := environment.with_name("requirements.txt")).is_file():
        return ()
    wanted = []
    for number, whole in enumerate(read_text(file, 2**20).splitlines(), 1):
        # The image has mcpyard already, and an index may hold someone else's package of that name.
        if (line := re.sub(r"(^|\s)#.*", "", whole).strip()) and not _OURSELVES.match(line):
            if _LOCAL.match(line):
                what = "names a local file, which the build of an image can't see."
                raise InputError(Problem(what, "List the packages here by name.", str(file), number))
            wanted.append(line)
    return tuple(wanted)
