"""A run's folder is its record. An episode is saved at the moment that its result.json appears.

run.json                     what the run set out to do
index.sqlite                 a row for each episode
episodes/TASK/ATTEMPT/       result.json, trajectory.json, calls.jsonl, earlier/N.json
objects/result.json          in a demo's folder, its one episode
"""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Self, TypeVar

from pydantic import BaseModel, ValidationError

from mcpyard.calls import Call
from mcpyard.errors import InputError, Problem, format_path
from mcpyard.files import append_json_line, write_bytes, write_json, writing
from mcpyard.reports.atif import trajectory
from mcpyard.reports.run_index import Index, Summary
from mcpyard.results import Result

PLAN = "run.json"
Record = TypeVar("Record", bound=BaseModel)


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._index = Index(path / "index.sqlite")
        self._demo = path / "objects" if (path / "objects" / "result.json").is_file() else None

    @classmethod
    def open(cls, path: Path) -> Self:
        """The folder of an earlier `run` or `demo`."""
        folder = cls(path)
        if not (folder._demo or (path / PLAN).is_file() or (path / "episodes").is_dir()):
            what = "is not the folder of a run." if path.exists() else "doesn't exist."
            raise InputError(Problem(what, "Name a folder that `mcpyard run` saved.", str(path)))
        return folder

    @contextmanager
    def locked(self) -> Iterator[Self]:
        """Be its only writer. The system lets go of the lock however this process ends."""
        descriptor = os.open(self.path, os.O_RDONLY)
        try:
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                problem = Problem("is in use by another mcpyard.", "Wait for it to end.", str(self.path))
                raise InputError(problem) from None
            yield self
        finally:
            self._index.close()
            os.close(descriptor)

    def place(self, task: str, attempt: int) -> Path:
        return self._demo or self.path / "episodes" / task / str(attempt)

    def begin(self, task: str, attempt: int) -> None:
        """Drop the calls of a try that never ended."""
        with writing(calls := self.place(task, attempt) / "calls.jsonl"):
            calls.unlink(missing_ok=True)

    def note(self, task: str, attempt: int, call: Call) -> None:
        append_json_line(self.place(task, attempt) / "calls.jsonl", call)

    def save(self, result: Result) -> None:
        """A result that is there already moves to `earlier`."""
        file = self.place(result.task, result.attempt) / "result.json"
        if file.exists():
            write_bytes(self._next_earlier(file.parent), file.read_bytes(), durable=True)
        write_json(file.with_name("trajectory.json"), trajectory(result))
        write_json(file, result, durable=True)
        self._index.write({self._stamp(file): Summary.of(result)})

    def set_aside(self, result: Result) -> None:
        """Keep a try that ended in an error, without making it the episode's result."""
        write_json(self._next_earlier(self.place(result.task, result.attempt)), result)

    def load(self, task: str, attempt: int) -> Result:
        return self._read(self.place(task, attempt) / "result.json")

    def earlier(self, task: str, attempt: int) -> list[Result]:
        """The verdicts and errors that the episode's result took the place of, oldest first."""
        return [read_record(file, Result) for file in _earlier_files(self.place(task, attempt))]

    def results(self) -> Iterator[Result]:
        """Every saved result, by task and attempt, read one at a time."""
        return map(self._read, self._files())

    def summaries(self) -> list[Summary]:
        """The same episodes from the index, which this brings up to date."""
        known, files = self._index.read(), {self._stamp(file): file for file in self._files()}
        new = {stamp: Summary.of(self._read(file)) for stamp, file in files.items() if stamp not in known}
        if new or len(known) != len(files):
            self._index.write(new, drop=known.keys() - files.keys())
        self._index.close()
        return [known.get(stamp) or new[stamp] for stamp in files]

    def _files(self) -> list[Path]:
        if self._demo:
            return [self._demo / "result.json"]
        found = (file for file in self.path.glob("episodes/*/*/result.json") if file.parts[-2].isdecimal())
        return sorted(found, key=lambda file: (file.parts[-3], int(file.parts[-2])))

    def _read(self, file: Path) -> Result:
        result = read_record(file, Result)
        if self.place(result.task, result.attempt) != file.parent:
            what = f"holds attempt {result.attempt} of {result.task!r}, which belongs elsewhere."
            raise InputError(Problem(what, "Move it out of the run.", str(file)))
        return result

    def _stamp(self, file: Path) -> str:
        status = file.stat()
        return f"{'/'.join(file.parts[-3:-1])}:{status.st_size}:{status.st_mtime_ns}"

    def _next_earlier(self, place: Path) -> Path:
        last = max((int(file.stem) for file in _earlier_files(place)), default=0)
        return place / "earlier" / f"{last + 1}.json"


def _earlier_files(place: Path) -> list[Path]:
    files = (file for file in place.glob("earlier/*.json") if file.stem.isdecimal())
    return sorted(files, key=lambda file: int(file.stem))


def read_record(file: Path, kind: type[Record]) -> Record:
    """Read a file that we wrote."""
    try:
        return kind.model_validate_json(file.read_bytes())
    except OSError as error:
        what, fix = f"can't be read: {error.strerror}.", "Check the path."
    except ValidationError as error:
        first = error.errors()[0]
        if first["loc"] == ("format",):
            what, fix = f"has format {first['input']!r:.20}, which is too new.", "Upgrade mcpyard."
        else:
            what = f"is damaged: {format_path(first['loc'])} {first['msg']}.".replace(":  ", ": ")
            fix = "Restore it, or delete it" + (
                " to read the results. The run can't go on without it."
                if file.name == PLAN
                else " and run again with --resume."
            )
    raise InputError(Problem(what, fix, str(file)))
