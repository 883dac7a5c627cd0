"""What a task's `environment` may be: one of ours by name, someone else's server, or a list of them."""

import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path, PurePosixPath
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, JsonValue, TypeAdapter, model_validator

from mcpyard.documents import StrictModel
from mcpyard.errors import InputError, Mistake, Where, suggest
from mcpyard.grants import Grants
from mcpyard.listings import exists, is_file, list_seed_folder
from mcpyard.object_sources import BenchmarkSource, ObjectFile, ObjectSource, object_source_mistakes
from mcpyard.packages import package_folder
from mcpyard.script import Script, Step, reference_mistakes
from mcpyard.server_access import ServerAddress, check_header, is_outside_url, is_sandbox_url

PLACEHOLDER = re.compile(r"(?<!\$)\{([a-z]+)\}")
PLACEHOLDERS = ("here", "state", "port")
MAX_SEED_BYTES = 32 * 2**20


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


def _check_host(host: str) -> str:
    """Refuse what a sandbox can't be allowed to connect to."""
    try:
        Grants(hosts=(host,))
    except InputError as error:
        raise ValueError(str(error)) from None
    return host


StatePath = Annotated[str, AfterValidator(_check_state_path)]
Word = Annotated[str, AfterValidator(_check_word)]
HeaderName = Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]+$")]


class Seeding(StrictModel):
    """What a server is given before the agent comes, in this order."""

    folder: str | None = Field(default=None, description="A folder beside the task, copied to `{state}`.")
    files: dict[StatePath, str] = Field(
        default={}, description="Files to write in `{state}`, with their text."
    )
    command: list[Word] = Field(default=[], description="A program to run in `{state}` before the server.")
    data: dict[str, JsonValue] | None = Field(default=None, description="AgentEnv: sent to `data/add`.")
    fixture: str | None = Field(default=None, description="Seahaven: the fixture to start from.")
    calls: list[Step] = []
    hash: str | None = Field(default=None, description="The hash that the seeded state must have.")


class StateSource(StrictModel):
    """Where a server's state is."""

    files: StatePath | None = Field(
        default=None, description="A folder in `{state}`, read as the table `files`."
    )
    exclude: list[StatePath] = Field(default=[], description="Patterns for paths to leave out of `files`.")
    sqlite: StatePath | None = Field(
        default=None, description="A database in `{state}`, read table by table."
    )
    calls: list[Step] = Field(
        default=[], description="Each field of a result is a table, unless `save` names one."
    )
    resources: dict[str, str] = Field(
        default={}, description="By table, the URI of a resource that holds it."
    )
    command: list[Word] = Field(default=[], description="A program that prints a JSON object of tables.")


class TableHints(StrictModel):
    """What the state itself can't say about a table."""

    key: list[str] = Field(
        default=[], description="The columns that name a row, so that it can be `changed`."
    )
    columns: list[str] = Field(default=[], description="Columns that no seeded row shows.")
    ignore: list[str] = Field(default=[], description="Columns that are not state, such as timestamps.")


class ForeignServer(StrictModel):
    """Someone else's environment, started afresh in a sandbox for each episode, or already running."""

    protocol: Literal["mcp", "agentenv", "seahaven"] = "mcp"
    command: list[Word] = []
    image: str | None = Field(default=None, pattern=r"^\w[\w./:@-]*$")
    url: str | None = Field(default=None, description="By default, stdio. Alone, it names a running server.")
    headers: dict[HeaderName, Annotated[str, AfterValidator(check_header)]] = {}
    hosts: list[Annotated[str, AfterValidator(_check_host)]] = Field(
        default=[], description="A running server: what `seed.command` and `state.command` may connect to."
    )
    env: dict[Annotated[str, Field(pattern=r"^[A-Za-z_]\w*$")], Word] = {}
    mounts: list[str] = Field(default=[], description="Paths, from the task's folder, that it may read.")
    world: str | None = Field(default=None, description="Seahaven: the world's folder.")
    hide: list[str] = Field(default=[], description="Tools that only seed or read the state.")
    path_arguments: list[str] = Field(
        default=[], description="Arguments in which the agent and the solution may write `{state}`."
    )
    seed: Seeding = Seeding()
    state: StateSource = StateSource()
    tables: dict[str, TableHints] = {}
    prefix: str = Field(default="", description="Put before the name of each of its tables.")

    @property
    def running_at(self) -> ServerAddress | None:
        """The address of a server that is already running, or None for one that we start."""
        if self.command or self.image or self.url is None:
            return None
        return ServerAddress.of(self.url)

    @property
    def commands(self) -> list[list[str]]:
        """Each command that runs in the sandbox."""
        return [command for command in (self.command, self.seed.command, self.state.command) if command]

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

        if self.command or self.image:
            self._check_started()
        else:
            self._check_running()
        self._check_state()
        if self.protocol == "seahaven" and self.world is None:
            raise ValueError("give the `world`: the folder that `seahaven new` made.")
        return self

    def _check_started(self) -> None:
        """Refuse the keys that don't fit a server that we start."""
        if self.url is not None and not is_sandbox_url(self.url):
            raise ValueError(
                "`url` is not an address in the sandbox. Write it like http://127.0.0.1:{port}/mcp."
            )
        if self.headers and (self.url is None or self.protocol != "mcp"):
            raise ValueError("`headers` goes only with the `url` of a plain MCP server.")
        if self.hosts:
            raise ValueError("`hosts` goes only with a running server, because episodes would share them.")

    def _check_running(self) -> None:
        """Refuse the keys that don't fit a server that is already running."""
        if self.url is None or self.protocol != "mcp":
            raise ValueError("give the `command` that starts the server, or an `image`.")
        if not is_outside_url(self.url):
            raise ValueError(
                "with no `command`, `url` names a running server. "
                "Write it like https://example.com/mcp, and put any secret in `headers`."
            )
        if self.state.files or self.state.sqlite or self.path_arguments:
            raise ValueError(
                "a running server can't see `{state}`, so `state.files`, `state.sqlite` "
                "and `path_arguments` don't apply. Remove them, or give a `command`."
            )
        if not self.seed.calls and not self.seed.command:
            raise ValueError("say how the running server is reset, with `seed.calls` or `seed.command`.")

    def _check_state(self) -> None:
        """Refuse a state that can't be read."""
        state = self.state
        has_source = state.files or state.sqlite or state.calls or state.resources or state.command
        if self.protocol == "mcp" and not has_source:
            raise ValueError(
                "say how its state is read, with `state.files`, `state.sqlite`, `state.calls`, "
                "`state.resources` or `state.command`."
            )
        if state.exclude and not state.files:
            raise ValueError("`state.exclude` goes only with `state.files`.")
        if self.protocol == "seahaven" and (state.resources or state.command):
            raise ValueError("a world's state is its change log. Remove `state`.")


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
    ],
    config={"defer_build": True},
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
    has_running_server = False
    for where, member in members(source):
        if isinstance(member, ForeignServer):
            yield from _server_mistakes(member, folder, where)
            if member.running_at and has_running_server:  # Two episodes could each wait for the other's.
                yield Mistake(where, "a task can have only one running server.", "Give this one a `command`.")
            has_running_server = has_running_server or member.running_at is not None
        else:
            yield from _own_mistakes(member.use, folder, where)


def _own_mistakes(name: str, folder: Path, where: Where) -> Iterator[Mistake]:
    """Yield a mistake unless the name is that of a Python file or a bundled environment."""
    if name.endswith(".py"):
        if not is_file(folder / name):
            yield Mistake(where, f"there is no {name!r} beside the task.", "Check the name.")
        return

    bundled = bundled_environments()
    if name not in bundled:
        fix = f"{suggest(name, bundled)} A file's name ends in .py."
        yield Mistake(where, f"there is no bundled environment {name!r}.", fix)


def _server_mistakes(server: ForeignServer, folder: Path, where: Where) -> Iterator[Mistake]:
    """Yield the mistakes in a foreign server's paths, seed and calls."""
    for index, name in enumerate(server.mounts):
        if not exists(folder / name):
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
    if not exists(folder / name) or not (folder / name).is_dir():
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
