"""The one list of a task's files. Checksums, hiding, exports and Ray all read it."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

from mcpyard.listings import Program, SeedFolder, list_program, list_seed_folder
from mcpyard.object_sources import BenchmarkSource, ObjectFile
from mcpyard.origins import Origin
from mcpyard.server_files import fixture_folders, server_digests, server_paths
from mcpyard.sources import ForeignServer, Source, members
from mcpyard.task_keys import TaskKeys


@dataclass(frozen=True)
class Manifest:
    """A task's files, listed once, when the task is made. Each path is absolute. Use `task.manifest`."""

    folder: Path
    source: Source
    task_file: Path | None
    """None for a task that was made in memory."""
    family_files: tuple[Path, ...]
    """The code and the data of the family that made the task."""
    seed_files: tuple[Path, ...]
    environments: dict[str, Program]
    """The Python environments, by the path that the task gives."""
    checks: dict[str, Program]
    """The files of the Python checks and the user's function, by the path that the task gives."""
    seed_folders: tuple[SeedFolder, ...]
    """The folders that foreign servers start from."""
    setup_files: tuple[Path, ...]
    """The files whose content is in the setup checksum, in the order in which they are hashed."""
    code_files: tuple[Path, ...]
    """The same for the checksum, which also covers the checks."""
    data_names: dict[Path, str]
    """The data files among those, each with its path from its program's folder."""

    @classmethod
    def of(cls, task: TaskKeys, origin: Origin, seed_files: Iterable[Path]) -> Self:
        """List the files of a task that has passed its static checks."""
        folder = origin.folder.absolute()
        environments: dict[str, Program] = {}
        seed_folders = []
        sources = []
        for _, member in members(task.environment):
            if isinstance(member, ForeignServer):
                if member.seed.folder is not None:
                    seed_folder = list_seed_folder(folder / member.seed.folder)
                    seed_folders.append(seed_folder)
                    sources += [entry.path for entry in seed_folder.files]
            elif member.use.endswith(".py"):
                environments[member.use] = list_program((folder / member.use).resolve())
                sources.append(environments[member.use].file)
        if isinstance(task.environment, ObjectFile):
            name = task.environment.objects
            environments[name] = list_program((folder / name).resolve())
            sources.append(environments[name].file)

        checks = {check.file: list_program((folder / check.file).resolve()) for _, check in task.programs}
        if task.user is not None and task.user.file is not None:  # The agent meets what it says.
            sources.append(checks[task.user.file].file)
        programs = [list_program(path) for path in sources if path.suffix == ".py"]
        setup_data = _data_files(environments.values())
        all_data = _data_files([*environments.values(), *checks.values()])
        return cls(
            folder=folder,
            source=task.environment,
            task_file=origin.file,
            family_files=origin.part.files if origin.part else (),
            seed_files=tuple(path.absolute() for path in seed_files),
            environments=environments,
            checks=checks,
            seed_folders=tuple(seed_folders),
            setup_files=_with_imports(sources, programs, setup_data),
            code_files=_with_imports(sources, [*checks.values(), *programs], all_data),
            data_names=all_data,
        )

    @property
    def files(self) -> list[Path]:
        """Every file that makes up the task. The agent may see none of them."""
        files = [*self.family_files, *self.seed_files, *self.code_files]
        if self.task_file is not None:
            files.insert(0, self.task_file)
        return files

    def hashed_bytes(self, file: Path) -> bytes:
        """Return what a file adds to a checksum. A data file adds its name, since code can list a folder."""
        return os.fsencode(self.data_names.get(file, "")) + file.read_bytes()

    @property
    def hidden(self) -> list[Path]:
        """What no agent may see: the files, their bytecode, and the fixtures of Seahaven worlds."""
        bytecode = {path.parent / "__pycache__" for path in self.files if path.suffix == ".py"}
        return [*self.files, *fixture_folders(self.source, self.folder), *sorted(bytecode)]

    @property
    def benchmark_folders(self) -> list[Path]:
        """The folders of an installed benchmark. Its own sandbox reads them, and no other may."""
        if isinstance(self.source, BenchmarkSource):
            return [self.folder / name for name in self.source.folders]
        return []

    @cached_property
    def server_paths(self) -> list[Path]:
        """The files and folders that foreign servers mount or name. They can be large, so they stay put."""
        return server_paths(self.source, self.folder)

    @cached_property
    def server_fingerprint(self) -> bytes:
        """What foreign servers add to a checksum: their seed folders' layout, and their code."""
        parts = []
        for seed_folder in self.seed_folders:
            parts += [ascii((entry.name, entry.is_executable)).encode() for entry in seed_folder.entries]
        parts += server_digests(self.server_paths)
        return b"".join(parts)

    def places(self) -> dict[Path, Path]:
        """Return what a copy of the task needs, as {where the task looks: the file or folder to put there}.

        The two differ where there is a symbolic link, since a copy has none. The task file is not among them.
        """
        found = {path: path for path in self.seed_files}
        for seed_folder in self.seed_folders:
            found[seed_folder.path] = seed_folder.path
            found |= {entry.path: entry.path for entry in seed_folder.entries}
        for name, check in self.checks.items():
            found |= _placed(check, check.used + check.data, self.folder / name)
        for name, environment in self.environments.items():
            found |= _placed(environment, environment.beside + environment.data, self.folder / name)

        return {self._normalised(place): path for place, path in found.items()}

    def _normalised(self, place: Path) -> Path:
        """Return a place without `..`, and without the symbolic links that lead to the task's folder."""
        if place.is_relative_to(self.folder):
            place = self.folder.resolve() / place.relative_to(self.folder)
        return Path(os.path.normpath(place))


def _data_files(programs: Iterable[Program]) -> dict[Path, str]:
    names: dict[Path, str] = {}
    for program in programs:
        names |= {path: path.relative_to(program.file.parent).as_posix() for path in program.data}
    return names


def _with_imports(sources: list[Path], programs: list[Program], data: Iterable[Path]) -> tuple[Path, ...]:
    """Return the sources, what the programs use and then the data files, each file once."""
    files = list(sources)
    for program in programs:
        files += program.used
    return tuple(dict.fromkeys([*files, *data]))


def _placed(program: Program, neighbours: Iterable[Path], place: Path) -> dict[Path, Path]:
    """Return where a program's neighbours go when the program itself is put at `place`."""
    found = {place.parent / path.relative_to(program.file.parent): path for path in neighbours}
    found[place] = program.file
    return found
