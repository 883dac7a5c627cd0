"""How hosts, variables and mounts are named."""

from pathlib import Path

import pytest

from mcpyard.errors import InputError
from mcpyard.grants import Grants


@pytest.mark.parametrize(
    ("text", "addresses"),
    [
        ("API.Example.com.", {("api.example.com", 443), ("api.example.com", 80)}),
        ("https://example.com/", {("example.com", 443)}),
        ("localhost:8000", {("localhost", 8000)}),
        ("[fd00::1]:81", {("fd00::1", 81)}),
    ],
)
def test_a_host_is_read_as_people_write_it(text, addresses):
    assert Grants(hosts=(text,)).addresses() == addresses


@pytest.mark.parametrize(
    "text", ["", "*", "*.example.com", "a.com,b.com", "a:0", "a:70000", "localhost", "a/v1"]
)
def test_a_host_that_is_not_one_exact_place_is_refused(text):
    with pytest.raises(InputError):
        Grants(hosts=(text,))


@pytest.mark.parametrize(
    "text", ["NOT_SET_ANYWHERE", 'sk-te"st-0123456789abcdef', "hf_abcdef0123456789abcdef"]
)
def test_a_wrong_variable_is_refused_without_showing_a_secret(text):
    with pytest.raises(InputError) as refusal:
        Grants.named([], [], [text])
    assert "0123456789" not in str(refusal.value)


@pytest.mark.parametrize("path", ["/", "/tmp"])
def test_a_mount_cannot_replace_the_sandboxes_own_folders(path):
    with pytest.raises(InputError, match="has its own"):
        Grants((Path(path),))
