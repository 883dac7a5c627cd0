"""What a task's `environment` may be: one of ours by name, someone else's server, or a list of them."""

import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, JsonValue, TypeAdapter, model_validator

from mcpyard.documents import StrictModel
from mcpyard.errors import Mistake, Where, suggest
from mcpyard.listings import list_seed_folder
from mcpyard.packages import package_folder
from mcpyard.script import Script, Step, reference_mistakes

PLACEHOLDER = re.compile(r"(?<!\$)\{([a-z]+)\}")
PLACEHOLDERS = ("here", "state", "port")
MAX_SEED_BYTES = 32 * 2**20


def _inside(path: str) -> str:
    if not path or "\0" in path or path.startswith("/") or ".." in PurePosixPath(path).parts:
        raise ValueError(f"{path!r} is not inside the state folder. Write a relative path without `..`.")
    return str(PurePosixPath(path))


def _word(text: str) -> str:
    if "\0" in text:
        raise ValueError("it holds a NUL. Remove that.")
    for name in PLACEHOLDER.findall(text):
        if name not in PLACEHOLDERS:
            raise ValueError(f"there is no placeholder {name!r}. {suggest(name, PLACEHOLDERS)}")
    return text


def _url(url: str) -> str:
    match = re.fullmatch(r"http://(?:127\.0\.0\.1|localhost):(?:\{port\}|([0-9]{1,5}))(?:/[!-~]*)?", url)
    if not match or not 0 < int(match[1] or 1) < 2**16:
        raise ValueError("not an address in the sandbox. Write it like http://127.0.0.1:{port}/mcp.")
    return url


StatePath = Annotated[str, AfterValidator(_inside)]
Word = Annotated[str, AfterValidator(_word)]


class Seeding(StrictModel):
    """What a server is given before the agent comes, in this order."""

    folder: str | None = Field(default=None, description="A folder beside the task, copied to `{state}`.")
    files: dict[StatePath, str] = Field(
        default={}, description="Files to write in `{state}`, with their text."
    )
    data: dict[str, JsonValue] | None = Field(default=None, description="AgentEnv: sent to `data/add`.")
    fixture: str | None = Field(default=None, description="Seahaven: the fixture to start from.")
    calls: list[Step] = []


class StateSource(StrictModel):
    """Where a server's state is."""

    files: StatePath | None = Field(
        default=None, description="A folder in `{state}`, read as the table `files`."
    )
    sqlite: StatePath | None = Field(
        default=None, description="A database in `{state}`, read table by table."
    )
    calls: list[Step] = Field(
        default=[], description="Each field of a result is a table, unless `save` names one."
    )


class TableHints(StrictModel):
    """What the state itself can't say about a table."""

    key: list[str] = Field(
        default=[], description="The columns that name a row, so that it can be `changed`."
    )
    columns: list[str] = Field(default=[], description="Columns that no seeded row shows.")
    ignore: list[str] = Field(default=[], description="Columns that are not state, such as timestamps.")


class ForeignServer(StrictModel):
    """Someone else's environment, started afresh in a sandbox for each episode."""

    protocol: Literal["mcp", "agentenv", "seahaven"] = "mcp"
    command: list[Word] = []
    image: str | None = Field(default=None, pattern=r"^\w[\w./:@-]*$")
    url: Annotated[str, AfterValidator(_url)] | None = Field(default=None, description="By default, stdio.")
    env: dict[Annotated[str, Field(pattern=r"^[A-Za-z_]\w*$")], Word] = {}
    mounts: list[str] = Field(default=[], description="Paths, from the task's folder, that it may read.")
    world: str | None = Field(default=None, description="Seahaven: the world's folder.")
    hide: list[str] = Field(default=[], description="Tools that only seed or read the state.")
    seed: Seeding = Seeding()
    state: StateSource = StateSource()
    tables: dict[str, TableHints] = {}
    prefix: str = Field(default="", description="Put before the name of each of its tables.")

    @model_validator(mode="after")
    def _fits_its_protocol(self) -> Self:
        for key, value, protocol in (
            ("seed.data", self.seed.data, "agentenv"),
            ("seed.fixture", self.seed.fixture, "seahaven"),
            ("world", self.world, "seahaven"),
        ):
            if value is not None and self.protocol != protocol:
                raise ValueError(f'`{key}` goes only with `protocol = "{protocol}"`.')
        if not self.command and not self.image:
            raise ValueError("give the `command` that starts the server, or an `image`.")
        if self.protocol == "mcp" and not (self.state.files or self.state.sqlite or self.state.calls):
            raise ValueError(
                "say how its state is read, with `state.files`, `state.sqlite` or `state.calls`."
            )
        if self.protocol == "seahaven" and self.world is None:
            raise ValueError("give the `world`: the folder that `seahaven new` made.")
        return self


class OwnEnvironment(StrictModel):
    """One of our environments, as an entry of `[[environment]]`."""

    use: str
    prefix: str = ""


def _member(value: Any) -> OwnEnvironment | ForeignServer:
    if isinstance(value, OwnEnvironment):
        return value
    if isinstance(value, str):
        return OwnEnvironment(use=value)
    return (OwnEnvironment if isinstance(value, dict) and "use" in value else ForeignServer).model_validate(
        value
    )


_MEMBERS: TypeAdapter[list[OwnEnvironment | ForeignServer]] = TypeAdapter(
    Annotated[
        list[Annotated[OwnEnvironment | ForeignServer, BeforeValidator(_member)]],
        Field(min_length=1, max_length=16),
    ]
)


def _source(value: Any) -> Any:
    """Chosen by hand, because a union would report every mistake once for each of its arms."""
    if isinstance(value, list):
        return _MEMBERS.validate_python(value)
    if not isinstance(value, str | dict | ForeignServer):
        raise ValueError("give a bundled name, a Python file, a table that describes a server, or a list.")
    return value if isinstance(value, str) else ForeignServer.model_validate(value)


Source = Annotated[str | ForeignServer | list[OwnEnvironment | ForeignServer], BeforeValidator(_source)]


def members(source: Source) -> list[tuple[Where, OwnEnvironment | ForeignServer]]:
    """Each environment of a task, with its place in the file."""
    if isinstance(source, list):
        return [(("environment", index), member) for index, member in enumerate(source)]
    return [(("environment",), OwnEnvironment(use=source) if isinstance(source, str) else source)]


def source_files(source: Source, folder: Path) -> list[Path]:
    """The environment files and seed files that are part of the task."""
    found = []
    for _, member in members(source):
        if isinstance(member, OwnEnvironment):
            found += [(folder / member.use).resolve()] if member.use.endswith(".py") else []
        elif member.seed.folder is not None:
            found += sorted(path for path in (folder / member.seed.folder).rglob("*") if path.is_file())
    return found


def bundled_environments() -> list[str]:
    return sorted(path.stem for path in (package_folder("env_server") / "bundled").glob("[!_.]*"))


def source_mistakes(source: Source, folder: Path) -> Iterator[Mistake]:
    for where, member in members(source):
        if isinstance(member, ForeignServer):
            yield from _server_mistakes(member, folder, where)
        elif not member.use.endswith(".py"):
            if member.use not in (bundled := bundled_environments()):
                fix = f"{suggest(member.use, bundled)} A file's name ends in .py."
                yield Mistake(where, f"there is no bundled environment {member.use!r}.", fix)
        elif not (folder / member.use).is_file():
            yield Mistake(where, f"there is no {member.use!r} beside the task.", "Check the name.")


def _seed_folder_mistakes(path: Path, where: Where) -> Iterator[Mistake]:
    """Yield the reasons why a server's seed folder can't be copied."""
    seed_folder = list_seed_folder(path.absolute())
    if sum(entry.size for entry in seed_folder.files) > MAX_SEED_BYTES:
        yield Mistake(where, f"larger than {MAX_SEED_BYTES >> 20} MiB.", "Make it smaller.")
    for link in seed_folder.bad_links:
        yield Mistake(
            where, f"{link.name!r} in it is a link that leads to no file.", "Put a copy in its place."
        )


def _server_mistakes(server: ForeignServer, folder: Path, where: Where) -> Iterator[Mistake]:
    for index, name in enumerate(server.mounts):
        if not (folder / name).exists():
            what = f"there is no {name!r} beside the task."
            yield Mistake((*where, "mounts", index), what, "Install the server there, or check the name.")
    for place, path in ((("world",), server.world), (("seed", "folder"), server.seed.folder)):
        if path is not None and not (folder / path).is_dir():
            yield Mistake(
                (*where, *place), f"there is no folder {path!r} beside the task.", "Check the name."
            )
    if server.seed.folder is not None:
        yield from _seed_folder_mistakes(folder / server.seed.folder, (*where, "seed", "folder"))
    folders = {str(parent) for name in server.seed.files for parent in PurePosixPath(name).parents}
    for name in sorted(folders & server.seed.files.keys()):
        yield Mistake((*where, "seed", "files", name), f"{name!r} is a file and a folder.", "Rename one.")
    for key, calls in (("seed", server.seed.calls), ("state", server.state.calls)):
        for at, what, fix in reference_mistakes(Script(calls=calls)):
            yield Mistake((*where, key, *at), what, fix)
