"""Compiled seeds stay within a budget, and a dropped one is compiled again."""

import gc
import weakref

import pytest

from mcpyard import Episode, Task
from mcpyard.env_server import template
from mcpyard.env_server.seed_cache import SeedCache
from mcpyard.runner.runtime import Runtime
from mcpyard.runner.sandboxes.choice import Providers


def warehouse(number):
    return Task(prompt="p", environment="warehouse", generate={"size": 5 + 40 * number, "seed": number})


def test_the_least_recently_used_goes_first_and_the_newest_always_stays():
    cache = SeedCache(max_values=3, max_bytes=100)
    for key in "abc":
        cache.add(key, key, 10)
    cache.get("a")
    cache.add("d", "d", 10)
    assert [cache.get(key) for key in "abcd"] == ["a", None, "c", "d"]
    cache.add("e", "e", 1000)
    assert [cache.get(key) for key in "acde"] == [None, None, None, "e"]


def test_a_dropped_seed_is_freed_once_its_episodes_have_ended(monkeypatch):
    monkeypatch.setattr(template, "_seeds", SeedCache(max_values=1))
    first = Episode(Task(prompt="p", environment="items", seed={"items": ["dropped"]}))
    held = weakref.ref(template.task_template(first.task))
    Episode(Task(prompt="p", environment="items", seed={"items": ["newer"]}))
    assert first.call("list_items").data == {"items": ["dropped"]}

    del first
    gc.collect()
    assert held() is None


def test_seeds_that_share_a_connection_see_only_their_own_rows():
    episodes = [Episode(warehouse(number)) for number in range(3)]
    for number in (0, 2, 1, 0, 1, 2):
        episode = episodes[number]
        sku = f"NEW-{len(episode.calls)}"
        episode.call("add_product", sku=sku, name=f"Mark{number}", category="tools", price_cents=1)
        found = episode.call("search_products", words="tools", limit=100).data["products"]
        tools = episode.query("SELECT sku FROM products WHERE category = 'tools'")
        assert sorted(row["sku"] for row in found) == sorted(row["sku"] for row in tools)
        assert {row["name"] for row in found if row["sku"].startswith("NEW")} == {f"Mark{number}"}


@pytest.mark.e2e
async def test_a_sandbox_compiles_a_seed_again_after_dropping_it(tmp_path):
    (tmp_path / "small.py").write_text(
        "from mcpyard.env_server.bundled.items import env\n"
        "from mcpyard.env_server.seed_cache import SeedCache\n"
        "SeedCache._is_over_budget = lambda self: True\n"
    )
    tasks = [Task(prompt="p", environment="small.py", seed={"items": [name]}) for name in "abab"]
    async with Runtime(Providers.plain_processes()) as runtime:
        for task in tasks:
            async with runtime.episode(task) as episode:
                assert await episode.state.rows() == task.seed
