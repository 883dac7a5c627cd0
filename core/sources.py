"""What a task's `environment` may be: one of ours by name, someone else's server, or a list of them."""

import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path, PurePosixPath
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, JsonValue, TypeAdapter, model_validator

from mcpyard.documents import StrictModel
from mcpyard.errors import Mistake, Where, suggest
from mcpyard.listings import list_seed_folder
from mcpyard.object_sources import BenchmarkSource, ObjectFile, ObjectSource, object_source_mistakes
from mcpyard.packages import package_folder
from mcpyard.script import Script, Step, reference_mistakes

PLACEHOLDER = re.compile(r"(?<!\$)\{([a-z]+)\}")
PLACEHOLDERS = ("here", "state", "port")
MAX_SEED_BYTES = 32 * 2**20
_LOOPBACK_URL = re.compile(r"http://(?:127\.0\.0\.1|localhost):(?:\{port\}|(?P<port>[0-9]{1,5}))(?:/[!-~]*)?")


def _check_state_path(path: str) -> str:
    """Return a path in its normal form, and refuse one that leads out of the state folder."""
    leads_out = path.startswith("/") or ".." in PurePosixPath(path).parts
    if not path or "\0" in path or leads_out:
        raise ValueError(f"{path!r} is not inside the state folder. Write a relative path without `..`.")
    return str(PurePosixPath(path))


def _check_word(text: str) -> str:
    """Refuse a word of a command, or a variable's value, that has a NUL or an unknown placeholder."""
    if "\0" in text:
        raise ValueError("it holds a NUL. Remove that.")
    for name in PLACEHOLDER.findall(text):
        if name not in PLACEHOLDERS:
            raise ValueError(f"there is no placeholder {name!r}. {suggest(name, PLACEHOLDERS)}")
    return text


def _check_url(url: str) -> str:
    """Refuse a URL that is not on the sandbox's own loopback, at a valid port or at `{port}`."""
    wrong = ValueError("not an address in the sandbox. Write it like http://127.0.0.1:{port}/mcp.")
    match = _LOOPBACK_URL.fullmatch(url)
    if match is None:
        raise wrong
    if match["port"] is not None and not 0 < int(match["port"]) < 2**16:
        raise wrong
    return url


StatePath = Annotated[str, AfterValidator(_check_state_path)]
Word = Annotated[str, AfterValidator(_check_word)]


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
    url: Annotated[str, AfterValidator(_check_url)] | None = Field(
        default=None, description="By default, stdio."
    )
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
        """Refuse another protocol's keys, and a server that lacks what its own protocol needs."""
        for key, value, protocol in (
            ("seed.data", self.seed.data, "agentenv"),
            ("seed.fixture", self.seed.fixture, "seahaven"),
            ("world", self.world, "seahaven"),
        ):
            if value is not None and self.protocol != protocol:
                raise ValueError(f'`{key}` goes only with `protocol = "{protocol}"`.')

        if not self.command and not self.image:
            raise ValueError("give the `command` that starts the server, or an `image`.")
        state_can_be_read = self.state.files or self.state.sqlite or self.state.calls
        if self.protocol == "mcp" and not state_can_be_read:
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


SourceMember = OwnEnvironment | ForeignServer


def _parse_member(value: Any) -> SourceMember:
    """Validate one entry of a list of environments."""
    if isinstance(value, OwnEnvironment):
        return value
    if isinstance(value, str):
        return OwnEnvironment(use=value)
    if isinstance(value, dict) and "use" in value:
        return OwnEnvironment.model_validate(value)
    return ForeignServer.model_validate(value)


_MEMBERS: TypeAdapter[list[SourceMember]] = TypeAdapter(
    Annotated[
        list[Annotated[SourceMember, BeforeValidator(_parse_member)]], Field(min_length=1, max_length=16)
    ]
)


def _parse_source(value: Any) -> Any:
    """Validate `environment` by its own type. A plain union would report each mistake three times."""
    if isinstance(value, str | ObjectSource):
        return value
    if isinstance(value, dict) and "objects" in value:
        return ObjectFile.model_validate(value)
    if isinstance(value, dict) and "benchmark" in value:
        return BenchmarkSource.model_validate(value)
    if isinstance(value, list):
        return _MEMBERS.validate_python(value)
    if isinstance(value, dict | ForeignServer):
        return ForeignServer.model_validate(value)
    raise ValueError("give a bundled name, a Python file, a table that describes a server, or a list.")


Source = Annotated[
    str | ForeignServer | ObjectFile | BenchmarkSource | list[SourceMember], BeforeValidator(_parse_source)
]


def members(source: Source) -> list[tuple[Where, SourceMember]]:
    """Return each environment of a task, with its place in the task. Python objects are no such member."""
    if isinstance(source, ObjectSource):
        return []
    if isinstance(source, list):
        return [(("environment", index), member) for index, member in enumerate(source)]
    if isinstance(source, str):
        return [(("environment",), OwnEnvironment(use=source))]
    return [(("environment",), source)]


@cache
def bundled_environments() -> list[str]:
    """Return the names of the environments that come with mcpyard."""
    return sorted(path.stem for path in (package_folder("env_server") / "bundled").glob("[!_.]*"))


def source_mistakes(source: Source, folder: Path) -> Iterator[Mistake]:
    """Yield each file, folder and bundled name that a task's `environment` gives and that isn't there."""
    if isinstance(source, ObjectSource):
        yield from object_source_mistakes(source, folder)
    for where, member in members(source):
        if isinstance(member, ForeignServer):
            yield from _server_mistakes(member, folder, where)
        else:
            yield from _own_mistakes(member.use, folder, where)


def _own_mistakes(name: str, folder: Path, where: Where) -> Iterator[Mistake]:
    """Yield a mistake unless the name is that of a Python file or a bundled environment."""
    if name.endswith(".py"):
        if not (folder / name).is_file():
            yield Mistake(where, f"there is no {name!r} beside the task.", "Check the name.")
        return

    bundled = bundled_environments()
    if name not in bundled:
        fix = f"{suggest(name, bundled)} A file's name ends in .py."
        yield Mistake(where, f"there is no bundled environment {name!r}.", fix)


def _server_mistakes(server: ForeignServer, folder: Path, where: Where) -> Iterator[Mistake]:
    """Yield the mistakes in a foreign server's paths, seed and calls."""
    for index, name in enumerate(server.mounts):
        if not (folder / name).exists():
            what = f"there is no {name!r} beside the task."
            yield Mistake((*where, "mounts", index), what, "Install the server there, or check the name.")
    if server.world is not None:
        yield from _folder_mistakes(server.world, folder, (*where, "world"))
    if server.seed.folder is not None:
        yield from _seed_folder_mistakes(server.seed.folder, folder, (*where, "seed", "folder"))

    seeded_folders: set[str] = set()
    for name in server.seed.files:
        seeded_folders.update(map(str, PurePosixPath(name).parents))
    for name in sorted(seeded_folders & server.seed.files.keys()):
        yield Mistake((*where, "seed", "files", name), f"{name!r} is a file and a folder.", "Rename one.")

    for key, calls in (("seed", server.seed.calls), ("state", server.state.calls)):
        for place, what, fix in reference_mistakes(Script(calls=calls)):
            yield Mistake((*where, key, *place), what, fix)


def _folder_mistakes(name: str, folder: Path, where: Where) -> Iterator[Mistake]:
    if not (folder / name).is_dir():
        yield Mistake(where, f"there is no folder {name!r} beside the task.", "Check the name.")


def _seed_folder_mistakes(name: str, folder: Path, where: Where) -> Iterator[Mistake]:
    """Yield the reasons why a server's seed folder can't be copied."""
    yield from _folder_mistakes(name, folder, where)
    seed_folder = list_seed_folder(folder.absolute() / name)
    if sum(entry.size for entry in seed_folder.files) > MAX_SEED_BYTES:
        yield Mistake(where, f"larger than {MAX_SEED_BYTES >> 20} MiB.", "Make it smaller.")
    for link in seed_folder.bad_links:
        what = f"{link.name!r} in it is a link that leads to no file."
        yield Mistake(where, what, "Put a copy in its place.")
