"""The options of the model agent. They are apart from it, because it is slow to import."""

from dataclasses import dataclass, field
from typing import Any

DEFAULT_TURNS = 50
MODEL_APIS = ["chat", "responses", "anthropic"]


@dataclass(frozen=True)
class ModelOptions:
    """The options that a model takes. None stands for the default."""

    max_turns: int | None = None
    request_fields: dict[str, Any] = field(default_factory=dict)
    api: str | None = None
    system_prompt: str | None = None
    max_tokens: int | None = None
