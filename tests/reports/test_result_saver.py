import asyncio
import threading
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import pytest

from mcpyard import YardError
from mcpyard.reports.result_saver import ResultSaver
from mcpyard.reports.run_folder import RunFolder
from mcpyard.results import Result

from support import PATIENCE


async def test_results_saved_side_by_side_are_all_reported_and_indexed(monkeypatch):
    monkeypatch.setattr("mcpyard.reports.run_index.BATCH_ROWS", 3)
    folder = RunFolder(Path("out"))
    was_on_disk = []
    saver = ResultSaver(folder, lambda result: was_on_disk.append(folder.has(result.task, result.attempt)))
    with closing(saver):
        await asyncio.gather(*(saver.save(Result(task="t", attempt=number)) for number in range(1, 41)))
    assert was_on_disk == [True] * 40

    monkeypatch.setattr(RunFolder, "_read", None)  # Each summary must come from the index.
    assert [row.attempt for row in folder.summaries()] == list(range(1, 41))


async def test_a_cancelled_save_is_finished_and_reported():
    disk_is_ready = threading.Event()
    events = []

    def save(result):
        disk_is_ready.wait(PATIENCE)
        events.append("saved")

    with closing(ResultSaver(SimpleNamespace(save=save), events.append)) as saver:
        saving = asyncio.create_task(saver.save("result"))
        await asyncio.sleep(0)
        saving.cancel()
        disk_is_ready.set()
        with pytest.raises(asyncio.CancelledError):
            await saving
        assert events == ["saved", "result"]


async def test_a_result_that_cannot_be_saved_is_not_reported():
    Path("out").touch()
    reported = []
    saver = ResultSaver(RunFolder(Path("out")), reported.append)
    with closing(saver), pytest.raises(YardError, match="Can't write"):
        await saver.save(Result(task="t", attempt=1))
    assert reported == []
