"""A run's folder is its record. An episode is saved at the moment that its result.json appears.

run.json                     what the run set out to do
resources.json               the sandboxes that it started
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

from mcpyard.bundles import portable_task
from mcpyard.calls import Call
from mcpyard.errors import InputError, Problem, format_path
from mcpyard.files import append_json_line, write_bytes, write_json, writing
from mcpyard.reports.atif import trajectory
from mcpyard.reports.interop_results import FILE as INTEROP_FILE
from mcpyard.reports.run_index import RunIndex, Summary
from mcpyard.results import Result
from mcpyard.task import Task

PLAN = "run.json"
EPISODES = "episodes"
_INDEX = "index.sqlite"
_DEMO = "objects"
_RESULT = "result.json"
_CALLS = "calls.jsonl"
_TASKS = "tasks"
_RECORD = (PLAN, EPISODES, _TASKS, _INDEX, _DEMO, INTEROP_FILE, "resources.json")

Record = TypeVar("Record", bound=BaseModel)


class RunFolder:
    """Saves and reads the episodes of a run or a demo."""

    def __init__(self, path: Path, *, damage_is_error: bool = False) -> None:
        """With `damage_is_error`, a result that can't be read counts as an error, and raises nothing."""
        self.path = path
        self._damage_is_error = damage_is_error
        self._damaged: set[Path] = set()
        self._index = RunIndex(path / _INDEX)
        self._is_demo = (path / _DEMO / _RESULT).is_file()

    @classmethod
    def open(cls, path: Path, *, damage_is_error: bool = False) -> Self:
        """Return the folder of an earlier `run` or `demo`, or raise `InputError`."""
        folder = cls(path, damage_is_error=damage_is_error)
        if folder._is_demo or (path / PLAN).is_file() or (path / EPISODES).is_dir():
            return folder
        what = "is not the folder of a run." if path.exists() else "doesn't exist."
        raise InputError(Problem(what, "Name a folder that `mcpyard run` saved.", str(path)))

    @contextmanager
    def locked(self, *, wait: bool = False) -> Iterator[Self]:
        """Lock the folder against other writers. The system releases the lock however this process ends.

        If another writer has it, `wait` for that one, or else raise `InputError`.
        """
        operation = fcntl.LOCK_EX
        if not wait:
            operation |= fcntl.LOCK_NB

        with writing(self.path):
            descriptor = os.open(self.path, os.O_RDONLY)
        try:
            try:
                fcntl.flock(descriptor, operation)
            except BlockingIOError:
                problem = Problem("is in use by another mcpyard.", "Wait for it to end.", str(self.path))
                raise InputError(problem) from None
            yield self
        finally:
            self._index.close()
            os.close(descriptor)

    def close(self) -> None:
        """Release the index. The folder can still be used."""
        self._index.close()

    def place(self, task: str, attempt: int) -> Path:
        """Return the folder of one episode."""
        if self._is_demo:
            return self.path / _DEMO
        return self.path.joinpath(EPISODES, task, str(attempt))

    def keep_task(self, task: Task) -> str:
        """Save a task that no file holds, so that `replay` and `regrade` can find it. Return its path."""
        portable = portable_task(task)
        folder = self.path.resolve() / _TASKS / task.name
        for name, content in portable.files.items():
            write_bytes(folder / name, content)
        return str(folder / portable.task_file)

    def begin(self, task: str, attempt: int) -> None:
        """Make an episode's folder, and drop the calls of an earlier try that never ended."""
        calls = self.place(task, attempt) / _CALLS
        with writing(calls):
            calls.unlink(missing_ok=True)

    def note(self, task: str, attempt: int, call: Call) -> None:
        """Append a call to the log of a running episode."""
        append_json_line(self.place(task, attempt) / _CALLS, call)

    def save(self, result: Result) -> None:
        """Save an episode's result. One that is there already moves to `earlier`."""
        file = self.place(result.task, result.attempt) / _RESULT
        if file.exists():
            write_bytes(_next_earlier_file(file.parent), file.read_bytes(), durable=True)
        write_json(file.with_name("trajectory.json"), trajectory(result))
        write_json(file, result, durable=True)
        self._index.add(_stamp(file), Summary.of(result))

    def set_aside(self, result: Result) -> None:
        """Keep a try that ended in an error, without making it the episode's result."""
        write_json(_next_earlier_file(self.place(result.task, result.attempt)), result)

    def has(self, task: str, attempt: int) -> bool:
        """Return whether an episode has a result."""
        return (self.place(task, attempt) / _RESULT).is_file()

    def load(self, task: str, attempt: int) -> Result:
        """Return one episode's result, or raise `InputError`."""
        return self._read(self.place(task, attempt) / _RESULT)

    def earlier(self, task: str, attempt: int) -> list[Result]:
        """Return the verdicts and errors that the episode's result has replaced, oldest first."""
        return [read_record(file, Result) for file in _earlier_files(self.place(task, attempt))]

    def results(self) -> Iterator[Result]:
        """Return every saved result, by task and attempt. They are read one at a time."""
        return map(self._read, self._result_files())

    def summaries(self) -> list[Summary]:
        """Return a summary of every saved result, by task and attempt, and bring the index up to date."""
        indexed = self._index.read()
        files = {_stamp(file): file for file in self._result_files()}

        new = {stamp: Summary.of(self._read(file)) for stamp, file in files.items() if stamp not in indexed}
        stale = indexed.keys() - files.keys()
        sound = {stamp: row for stamp, row in new.items() if files[stamp] not in self._damaged}
        if sound or stale:
            self._index.write(sound, drop=stale)
        self._index.close()

        rows = indexed | new
        return [rows[stamp] for stamp in files]

    def _result_files(self) -> list[Path]:
        if self._is_demo:
            return [self.path / _DEMO / _RESULT]
        files = (file for file in self.path.glob(f"{EPISODES}/*/*/{_RESULT}") if file.parts[-2].isdecimal())
        return sorted(files, key=_task_and_attempt)

    def _read(self, file: Path) -> Result:
        try:
            return self._read_sound(file)
        except InputError as error:
            if not self._damage_is_error or self._is_demo or not file.exists():
                raise
            self._damaged.add(file)
            task, attempt = _task_and_attempt(file)
            return Result(task=task, attempt=attempt, status="error", reasons=[str(error)])

    def _read_sound(self, file: Path) -> Result:
        result = read_record(file, Result)
        if self.place(result.task, result.attempt) != file.parent:
            what = f"holds attempt {result.attempt} of {result.task!r}, which belongs elsewhere."
            raise InputError(Problem(what, "Move it out of the run.", str(file)))
        return result


def is_part_of_record(path: Path, run: Path) -> bool:
    """Return whether writing to a path would alter what a run, a demo or an interop run has saved."""
    return any(path.resolve().is_relative_to((run / name).resolve()) for name in _RECORD)


def read_record(file: Path, kind: type[Record]) -> Record:
    """Read a JSON file that we wrote, or raise `InputError`."""
    try:
        return kind.model_validate_json(file.read_bytes())
    except OSError as error:
        raise InputError(Problem(f"can't be read: {error.strerror}.", "Check the path.", str(file))) from None
    except ValidationError as error:
        raise InputError(_invalid_record(file, error)) from None


def _invalid_record(file: Path, error: ValidationError) -> Problem:
    first = error.errors()[0]
    if first["loc"] == ("format",):
        return Problem(f"has format {first['input']!r:.20}, which is too new.", "Upgrade mcpyard.", str(file))

    detail = f"{format_path(first['loc'])} {first['msg']}".lstrip()
    if file.name == PLAN:
        fix = "Restore it, or delete it to read the results. The run can't go on without it."
    else:
        fix = "Restore it, or delete it and run again with --resume."
    return Problem(f"is damaged: {detail}.", fix, str(file))


def _task_and_attempt(result_file: Path) -> tuple[str, int]:
    task, attempt, _ = result_file.parts[-3:]
    return task, int(attempt)


def _stamp(result_file: Path) -> str:
    """Return a name for this version of a result's file, which changes when the file does."""
    status = result_file.stat()
    episode = "/".join(result_file.parts[-3:-1])
    return f"{episode}:{status.st_size}:{status.st_mtime_ns}"


def _earlier_files(place: Path) -> list[Path]:
    files = (file for file in place.glob("earlier/*.json") if file.stem.isdecimal())
    return sorted(files, key=lambda file: int(file.stem))


def _next_earlier_file(place: Path) -> Path:
    last = max((int(file.stem) for file in _earlier_files(place)), default=0)
    return place / "earlier" / f"{last + 1}.json"
