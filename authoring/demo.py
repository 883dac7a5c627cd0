"""The demo: one episode of the bundled task, with a record of the state, the calls and the clean-up."""

from collections.abc import Callable
from pathlib import Path

from mcpyard.calls import Call
from mcpyard.errors import Notify, PermanentError
from mcpyard.files import write_json
from mcpyard.interfaces import Agent, EpisodeState
from mcpyard.results import Result
from mcpyard.runner.episode import run_episode
from mcpyard.runner.runtime import Runtime
from mcpyard.runner.sandboxes.choice import Providers, SandboxChoice
from mcpyard.runner.sandboxes.provider import Spec
from mcpyard.task import Task


async def demo_providers(sandbox: SandboxChoice, notify: Notify) -> Providers:
    """Choose the demo's providers. Only our code runs, so `auto` passes over an engine that can't build."""
    providers = await sandbox.providers(trusted=True, notify=notify)
    is_auto = (sandbox.name or sandbox.config().sandbox.default) == "auto"
    if is_auto and providers.environment.runs_images:
        try:
            await providers.environment.prepare(Spec("demo", "environment"))
        except PermanentError as error:
            notify(f"Running as plain processes, with no isolation: {error}")
            return Providers.plain_processes()
    return providers


async def run_demo(
    runtime: Runtime, task: Task, agent: Agent, folder: Path, show: Callable[[str, Call], None]
) -> Result:
    """Run the episode. success.json is written only if it passed and its sandboxes are seen to be gone."""

    def on_call(call: Call) -> None:
        write_json(folder / "objects" / f"call-{call.number:04}.json", call)
        show(task.name, call)

    async def save_state(state: EpisodeState) -> None:
        write_json(folder / "environment-state.json", await state.rows())

    async with runtime:
        await runtime.prepare([task], agent)
        result = await run_episode(runtime, task, agent, on_call=on_call, on_finish=save_state)
        write_json(folder / "objects" / "result.json", result)

    if result.status != "passed":
        return result
    gone = {name: entry["state"] == "removed" for name, entry in runtime.sandboxes.entries.items()}
    left = [f"The sandbox {name} is still there." for name, is_gone in gone.items() if not is_gone]
    if left:
        result.set_error("\n".join(left), retryable=False)
    else:
        write_json(
            folder / "success.json", {"format": 1, **result.line(), "cleanup": {"sandboxes_gone": gone}}
        )
    return result
