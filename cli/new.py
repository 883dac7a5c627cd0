import shlex
from argparse import ArgumentParser, Namespace
from importlib.resources import files
from pathlib import Path

from mcpyard.cli.text import inert
from mcpyard.errors import InputError, Problem


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR", help="where to put the files")


def main(options: Namespace) -> int:
    folder: Path = options.folder
    template = files("mcpyard.authoring") / "template"
    wanted = {folder / file.name.removesuffix(".in"): file.read_bytes() for file in template.iterdir()}
    if taken := [path for path in sorted(wanted) if path.exists() or path.is_symlink()]:
        raise InputError(*(Problem("already exists.", "Name another folder.", str(path)) for path in taken))
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for path in sorted(wanted):
            path.write_bytes(wanted[path])
            print(inert(f"Wrote {path}"))
    except OSError as error:
        raise InputError(
            Problem(f"can't be made: {error.strerror}.", "Name another folder.", str(folder))
        ) from None
    name = shlex.quote(str(folder))
    print(
        inert(
            f"Play its solution with `mcpyard run {name}`, and test its grader with `mcpyard check {name}`."
        )
    )
    return 0
