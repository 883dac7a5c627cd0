"""Save a job's results in threads, so that the wait for the disk holds up no other episode."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from mcpyard.reports.run_folder import RunFolder
from mcpyard.results import Result


class ResultSaver:
    """Saves results in a folder, and passes each to `on_saved` once it is on the disk."""

    def __init__(self, folder: RunFolder, on_saved: Callable[[Result], None]) -> None:
        self._folder = folder
        self._on_saved = on_saved
        self._threads = ThreadPoolExecutor()
        self._turn = asyncio.Lock()  # Results are reported in the order in which they came.

    async def save(self, result: Result) -> None:
        """Save and report a result, even if the caller is cancelled meanwhile."""
        saving = self._threads.submit(self._folder.save, result)
        try:
            async with self._turn:
                await asyncio.shield(asyncio.wrap_future(saving))
        finally:
            # If the caller was cancelled, block until the save ends. A second Ctrl-C would cancel an `await`.
            saving.result()
            self._on_saved(result)

    def close(self) -> None:
        self._threads.shutdown()
