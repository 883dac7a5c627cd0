"""Mistakes in a foreign server's keys that show without starting it."""

import pytest

from mcpyard import InputError

from foreign_tasks import LEDGER, task_with


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"comand": []}, "environment.comand: unknown key. Did you mean 'command'?"),
        ({"state": {}}, "say how its state is read"),
        ({"env": {"A": "{stat}"}}, "Did you mean 'state'?"),
        ({"url": "http://example.com/mcp"}, "not an address in the sandbox"),
        ({"mounts": ["nope"]}, "there is no 'nope' beside the task"),
        ({"seed": {"files": {"../x": ""}}}, "not inside the state folder"),
        ({"seed": {"files": {"a": "", "a/b": ""}}}, "is a file and a folder"),
        ({"seed": {"fixture": "f"}}, "goes only with"),
    ],
)
def test_a_mistake_in_the_servers_keys_is_refused(keys, words):
    with pytest.raises(InputError) as refused:
        task_with(LEDGER | keys)
    assert str(refused.value).startswith("t.json:")
    assert words in str(refused.value)
