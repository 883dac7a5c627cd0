"""What the console answers to the page. It remembers nothing between requests."""

from dataclasses import dataclass
from typing import Any

from mcpyard.authoring.checking import check_tasks
from mcpyard.authoring.play.new_task import NewTask, new_task
from mcpyard.authoring.play.playthrough import Playthrough
from mcpyard.authoring.play.replaying import play_moves, played_task, result_so_far
from mcpyard.authoring.play.start import PlayStart
from mcpyard.authoring.play.tables import table_data
from mcpyard.authoring.play.task_file import save_new_file
from mcpyard.errors import Notify
from mcpyard.reports.viewer.episode_data import detail
from mcpyard.runner.runtime import Runtime
from mcpyard.runner.sandboxes.choice import SandboxChoice
from mcpyard.task import Task


@dataclass(frozen=True)
class PlayConsole:
    """Plays, checks and saves playthroughs of one task or environment."""

    start: PlayStart
    runtime: Runtime
    sandbox: SandboxChoice
    notify: Notify

    def page_data(self) -> dict[str, Any]:
        """Return what the page knows before the first move."""
        task = self.start.task
        data: dict[str, Any] = {
            "name": task.name,
            "folder": str(self.start.folder.resolve()),
            "hasChecks": self.start.has_checks,
            "prompt": "",
        }
        if self.start.has_checks:
            data["prompt"] = task.prompt
        if task.answer is not None:
            data["answerInstruction"] = task.answer.instruction
        return data

    async def view(self, playthrough: Playthrough) -> dict[str, Any]:
        """Return the tools, the state and the result after the moves."""
        async with self.runtime.episode(played_task(self.start, playthrough), agent_name="play") as episode:
            played = await play_moves(episode, playthrough)
            listing = await episode.listing()
            table = await table_data(episode, playthrough.table, playthrough.search)
            result = await result_so_far(episode, played)
        return {
            "instructions": listing.instructions,
            "tools": listing.tools,
            "table": table,
            "episode": detail(result),
            "isOver": played.last_reply is not None,
        }

    async def check(self, playthrough: Playthrough) -> dict[str, Any]:
        """Return the new task's text, and what `check` finds in it."""
        return await self._checked(await new_task(self.runtime, self.start, playthrough))

    async def save(self, playthrough: Playthrough) -> dict[str, Any]:
        """Save the new task, and then do what `check` does, which can take long."""
        task = await new_task(self.runtime, self.start, playthrough)
        save_new_file(task.document)
        self.notify(f"Saved {task.document.path}")
        return await self._checked(task) | {"isSaved": True}

    async def _checked(self, task: NewTask) -> dict[str, Any]:
        reports = await check_tasks([Task.of(task.document)], self.sandbox, self.notify, lambda report: None)
        return {
            "file": str(task.document.path),
            "text": task.document.text,
            "exactTexts": task.exact_texts,
            "report": reports[0].line(),
            "isSaved": False,
        }
