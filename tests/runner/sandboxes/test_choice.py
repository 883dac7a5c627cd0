"""The config, and the providers that it and `--sandbox` choose."""

from pathlib import Path

import pytest

from mcpyard.errors import InputError
from mcpyard.runner.sandboxes.choice import SandboxChoice, checked_config

from support import cli


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('[sandbox]\nagent-default = "docker"', "mcpyard.toml:2: .* Did you mean 'agent_default'"),
        ('[limits.agent]\nmemory_mb = "2g"', "mcpyard.toml:2: limits.agent.memory_mb"),
        ('[images]\nwheels = "nowhere"', "mcpyard.toml:2: .* holds no wheels"),
        ('[sandbox]\ndefault = "bwarp"', "mcpyard.toml:2: .* Did you mean 'bwrap'"),
        ('[images]\nwheels = "~nobody9/x"', "holds no wheels"),
        ("format = 2", "mcpyard.toml:1: format"),
    ],
)
def test_a_mistake_in_the_config_is_named_with_its_line(text, message):
    Path("mcpyard.toml").write_text(text)
    with pytest.raises(InputError, match=message):
        checked_config()


def test_a_config_alone_cannot_take_away_an_agents_isolation():
    Path("mcpyard.toml").write_text('[sandbox]\ndefault = "process"')
    done = cli("run", "demo", "--agent-cmd", "touch ran")
    assert done.returncode == 2 and "--sandbox process" in done.stderr and not Path("ran").exists()


@pytest.mark.parametrize(
    ("name", "warnings"), [(None, ["mcpyard.toml chooses process, which isolates nothing."]), ("process", [])]
)
async def test_only_a_config_that_gives_up_isolation_is_warned_of(name, warnings):
    Path("mcpyard.toml").write_text('[sandbox]\ndefault = "process"')
    said = []
    providers = await SandboxChoice(name).providers(trusted=True, notify=said.append)
    assert (providers.environment.name, providers.agent.name, said) == ("process", "process", warnings)


def test_images_are_not_built_for_a_provider_that_uses_none():
    done = cli("images", "build", "--sandbox", "process")
    assert done.returncode == 2 and "process uses no images" in done.stderr
