"""Mistakes in a foreign server's keys that show without starting it."""

import pytest

from mcpyard import InputError

from foreign_tasks import LEDGER, task_with

RUNNING = {"command": [], "url": "https://example.com/mcp", "state": {"calls": [{"tool": "dump"}]}}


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
        ({"headers": {"A": "b"}}, "goes only with the `url`"),
        ({"hosts": ["localhost:5432"]}, "goes only with a running server"),
        ({"state": {"sqlite": "a.db", "exclude": ["*"]}}, "goes only with `state.files`"),
        (RUNNING | {"headers": {"A": "${HOME}"}}, "Call it MCPYARD_SECRET_HOME"),
        (RUNNING | {"headers": {"A": "b\r\nC: d"}}, "only printable ASCII"),
        (RUNNING | {"url": "https://me:secret@example.com/mcp"}, "put any secret in `headers`"),
        (RUNNING | {"url": "http://127.0.0.1:{port}/mcp"}, "names a running server"),
        (RUNNING | {"url": "http://[:]/mcp"}, "names a running server"),
        (RUNNING | {"seed": {}}, "how the running server is reset"),
        (RUNNING | {"state": {"files": "."}}, "can't see `{state}`"),
        (RUNNING | {"hosts": ["*"]}, "is not a host"),
        ({"seed": {"fixture": "f"}}, "goes only with"),
    ],
)
def test_a_mistake_in_the_servers_keys_is_refused(keys, words):
    with pytest.raises(InputError) as refused:
        task_with(LEDGER | keys)
    assert str(refused.value).startswith("t.json:")
    assert words in str(refused.value)
