"""OpenAI's Codex CLI."""

import json
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from mcpyard.agent.harnesses.harness import NO_TIMEOUT_SECONDS, Harness, HarnessLaunch, HarnessTurn
from mcpyard.errors import PermanentError

_CONFIG = """\
model = {model}
model_provider = "mcpyard"
model_catalog_json = {catalog}
developer_instructions = {instructions}
approval_policy = "never"
web_search = "disabled"
check_for_update_on_startup = false
project_doc_max_bytes = 0
tools.experimental_request_user_input.enabled = false
skills.include_instructions = false
analytics.enabled = false
feedback.enabled = false
otel = {{ exporter = "none", trace_exporter = "none", metrics_exporter = "none" }}

[features]
apps = false
goals = false
image_generation = false
model_catalog_lookup = false
multi_agent = false
sleep_tool = false
tool_suggest = false
view_image = false
plugins = false
shell_tool = false

[model_providers.mcpyard]
name = "mcpyard"
base_url = {base_url}
env_key = "OPENAI_API_KEY"
wire_api = "responses"
request_max_retries = 0
stream_max_retries = 0
stream_idle_timeout_ms = {no_timeout}000

[mcp_servers.mcpyard]
url = {mcp_url}
required = true
default_tools_approval_mode = "approve"
startup_timeout_sec = {no_timeout}
tool_timeout_sec = {no_timeout}

[mcp_servers.mcpyard.http_headers]
{headers}
"""

_NO_OWN_TOOLS: dict[str, object] = {
    "tool_mode": "direct",
    "multi_agent_version": "disabled",
    "apply_patch_tool_type": None,
    "experimental_supported_tools": [],
    "supports_search_tool": False,
}
"""Codex's catalog gives each model more tools, which no setting takes away. We give it a changed copy."""


class _CodexCatalog(BaseModel):
    models: list[dict[str, Any]]


class Codex(Harness):
    """`codex exec`, with none of its own tools."""

    program = "codex"
    provider = "openai"
    inquiry = ("debug", "models", "--bundled")

    def files(self, found: Path) -> list[Path]:
        """Return the native program and its package. What npm puts on PATH only starts that, with Node."""
        native = _native_program(found)
        package = native.parent.parent
        if (package / "codex-package.json").is_file():
            return [native, package]
        return [native]

    def launch(self, turn: HarnessTurn) -> HarnessLaunch:
        if not turn.is_first:
            return HarnessLaunch(["exec", "--skip-git-repo-check", "resume", "--last", "-"])

        headers = [f"{name} = {_toml_string(value)}" for name, value in turn.mcp_headers.items()]
        config = _CONFIG.format(
            catalog=_toml_string(f"{turn.home}/models.json"),
            model=_toml_string(turn.model),
            instructions=_toml_string(turn.instructions),  # Codex cuts those that it gets from the server.
            base_url=_toml_string(turn.base_url),
            mcp_url=_toml_string(turn.mcp_url),
            headers="\n".join(headers),
            no_timeout=NO_TIMEOUT_SECONDS,
        )
        models = [model | _NO_OWN_TOOLS for model in _models_in(turn.inquiry_output)]
        files = {".codex/config.toml": config, "models.json": json.dumps({"models": models})}
        return HarnessLaunch(["exec", "--skip-git-repo-check", "-"], files=files)


def _models_in(printed: str) -> list[dict[str, Any]]:
    """Return the models in the catalog that Codex has printed, or raise `PermanentError`."""
    try:
        return _CodexCatalog.model_validate_json(printed).models
    except ValidationError:
        what = f"`codex debug models --bundled` printed no catalog of models: {printed!r:.200}."
        raise PermanentError(f"{what} Update Codex.") from None


def _native_program(found: Path) -> Path:
    """Return the program that a launcher for Node would start, or the file itself if it is no launcher."""
    if found.suffix == ".js":
        for folder in found.parents:  # Node looks for a package in the same order.
            for native in sorted(folder.glob("node_modules/@openai/codex-*/vendor/*/bin/codex")):
                return native.resolve()
    return found


def _toml_string(text: str) -> str:
    """Return a text in TOML's quotes. They are JSON's, but for surrogates and the character DEL."""
    return json.dumps(text, ensure_ascii=False).replace("\x7f", r"\u007f")
