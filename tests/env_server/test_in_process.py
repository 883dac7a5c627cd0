from mcpyard import load_task
from mcpyard.env_server.in_process import InProcessEnvironment


async def test_a_finished_state_takes_no_more_calls():
    task = load_task("tidy")
    async with InProcessEnvironment(task).start(task, "token") as state:
        await state.tools.call("items_add_item", {"item": "bolt"})
        assert len((await state.finish()).changes) == 1
        assert (await state.tools.call("items_add_item", {"item": "late"})).outcome == "refused"
        assert await state.rows() == {"items": ["nut", "scrap", "bolt"]}
