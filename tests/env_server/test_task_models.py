"""A task whose model can't be asked is refused before anything is served."""

import json
from pathlib import Path

import pytest

from support import mcpyard


@pytest.mark.e2e
@pytest.mark.parametrize("wire", [[], ["--openenv"]])
def test_serve_refuses_a_model_user_with_no_service(wire):
    keys = {"prompt": "Hi.", "environment": "items", "expect": [{"added": "items"}]}
    Path("task.json").write_text(json.dumps(keys | {"user": {"model": "m", "brief": "Be brief."}}))
    done = mcpyard("serve", "task.json", *wire, env={"OPENAI_BASE_URL": "", "OPENAI_API_KEY": ""})
    assert done.returncode == 2 and "user.model: The model user has no service" in done.stderr
