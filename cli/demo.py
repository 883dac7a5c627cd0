"""`mcpyard demo`: one episode, end to end."""

from argparse import ArgumentParser, Namespace

from mcpyard.agent.scripted import ScriptedAgent
from mcpyard.authoring.demo import demo_providers, run_demo
from mcpyard.cli.display import Display, exit_status
from mcpyard.cli.options import add_output, run_async
from mcpyard.cli.sandbox_options import add_sandbox, sandbox_choice
from mcpyard.files import new_folder
from mcpyard.runner.runtime import Runtime
from mcpyard.task_files import BUNDLED_TASKS, load_task


def configure(parser: ArgumentParser) -> None:
    add_sandbox(parser)
    add_output(parser)


def main(options: Namespace) -> int:
    return run_async(_demo(options, Display(show_calls=True)))


async def _demo(options: Namespace, display: Display) -> int:
    task = load_task(BUNDLED_TASKS / "items" / "demo.toml")
    providers = await demo_providers(sandbox_choice(options), display.warn)
    folder = new_folder(options.output, "demo")
    runtime = Runtime(providers, folder=folder)
    store = providers.environment.name
    agent = providers.agent.name
    display.say(f"Starting the item store ({store}) and the scripted agent ({agent}).")
    display.say(f"Prompt: {task.full_prompt}")
    with display.working("Starting the sandboxes"):
        result = await run_demo(runtime, task, ScriptedAgent(), folder, display.call)
    if result.reply:
        display.say(f"Reply: {result.reply}")
    display.explain(result)
    for name, entry in runtime.sandboxes.entries.items():
        display.say(f"Sandbox {name}: {entry['state']}")
    for line in runtime.sandboxes.advice():
        display.say(line)
    display.say(f"Saved in {folder}")
    score = "no score" if result.score is None else f"score {result.score:g}"
    display.say(
        f"END-TO-END EVALUATION {result.status.upper()}: {score}",
        "bold green" if result.score else "bold red",
    )
    return exit_status([result.status])
