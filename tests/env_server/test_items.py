import pytest

from mcpyard.env_server.bundled.items import env
from mcpyard.env_server.seeding import compile_seed
from mcpyard.env_server.state import State


@pytest.fixture
def store():
    return State(env, compile_seed(env.schema, {"items": ["nut", "Bolt", "nut", "100%"]}))


def names(store, **arguments):
    return store.call("list_items", arguments).value["items"]


def test_the_two_original_tools_keep_their_shapes(store):
    assert store.call("items_add_item", {"item": "pin", "times": 2}).text == '{"count":6}'
    assert store.call("list_items", {}).value == {"items": ["nut", "Bolt", "nut", "100%", "pin", "pin"]}


def test_remove_and_rename_take_the_first_match(store):
    store.call("items_rename_item", {"item": "nut", "to": "washer"})
    store.call("items_remove_item", {"item": "Bolt"})
    assert names(store) == ["washer", "nut", "100%"]
    assert store.call("items_remove_item", {"item": "Bolt"}).text == "There is no item called 'Bolt'."


def test_search_is_plain_text(store):
    assert (names(store, search="bol"), names(store, search="%")) == (["Bolt"], ["100%"])


def test_a_cursor_survives_a_removal(store):
    page = store.call("list_items", {"limit": 2}).value
    store.call("items_remove_item", {"item": "nut"})
    assert store.call("list_items", {"limit": 2, "cursor": page["next_cursor"]}).value == {
        "items": ["nut", "100%"]
    }


def test_a_key_makes_a_repeat_harmless(store):
    first, again = (store.call("items_add_item", {"item": "pin", "idempotency_key": "k"}) for _ in range(2))
    assert (again.value, again.changes, len(store.changes())) == (first.value, [], 1)
    assert store.call("items_add_item", {"item": "peg", "idempotency_key": "k"}).failed


@pytest.mark.parametrize(
    "arguments",
    [
        {},
        {"item": "a", "tims": 2},
        {"item": "a", "times": 10**9},
        {"item": "a", "times": 2**70},
        {"item": "a", "times": float("nan")},
        {"item": "a\0b"},
        {"item": "\ud800"},
    ],
)
def test_bad_arguments_are_the_agents_problem(store, arguments):
    reply = store.call("items_add_item", arguments)
    assert (reply.failed, reply.bug, store.changes()) == (True, None, [])


def test_every_tool_and_argument_is_described():
    for tool in env.catalog.tools.values():
        assert tool["description"] and tool["outputSchema"]["type"] == "object"
        assert tool["annotations"]["readOnlyHint"] == (tool["name"] == "list_items")
        assert all(
            each["type"] and each["description"] for each in tool["inputSchema"]["properties"].values()
        )
