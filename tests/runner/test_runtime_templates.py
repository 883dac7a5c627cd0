"""A runtime holds the templates of its in-process tasks, however many there are."""

from mcpyard import Task
from mcpyard.env_server import template
from mcpyard.runner.runtime import Runtime
from mcpyard.runner.sandboxes.choice import SandboxChoice

MORE_THAN_THE_CACHES_HOLD = 70


async def test_cycling_through_many_tasks_compiles_each_seed_once(monkeypatch):
    compiled = []
    build_seed = template.build_seed

    def counting_build(*arguments, **options):
        compiled.append(arguments)
        return build_seed(*arguments, **options)

    monkeypatch.setattr(template, "build_seed", counting_build)
    common = {"prompt": "Add one.", "environment": "items", "expect": [{"added": "items"}]}
    tasks = [
        Task(name=f"t{number}", seed={"items": [f"held-{number}"]}, **common)
        for number in range(MORE_THAN_THE_CACHES_HOLD)
    ]

    async with await Runtime.without_agents(tasks, SandboxChoice(), print) as runtime:
        await runtime.prepare(tasks)
        for number, task in enumerate(tasks):
            async with runtime.episode(task) as episode:
                assert await episode.state.rows() == {"items": [f"held-{number}"]}
    assert len(compiled) == len(tasks)
