"""A fault is data: what the gateway does to which calls. The same calls always meet the same faults."""

from typing import Literal, Self

from pydantic import Field, model_validator

from mcpyard.documents import StrictModel

Kind = Literal[
    "delay",
    "hang",
    "http_status",
    "rpc_error",
    "tool_error",
    "cut",
    "lost_reply",
    "stream_end",
    "expired_session",
]

_COMMON_KEYS = {"kind", "tool", "call", "times"}
_OWN_KEYS: dict[str, set[str]] = {
    "delay": {"seconds"},
    "hang": {"applied"},
    "http_status": {"status", "retry_after", "applied"},
    "rpc_error": {"code", "message"},
    "tool_error": {"message"},
    "stream_end": {"applied"},
}


class Fault(StrictModel):
    """Something that goes wrong between the agent and the environment."""

    kind: Kind
    tool: str | None = Field(default=None, description="Only calls of this tool count. By default, all do.")
    call: int = Field(default=1, ge=1, description="The first of those calls that it strikes.")
    times: int = Field(default=1, ge=1, description="How many of them in a row.")
    seconds: float = Field(default=1, gt=0, le=3600, description="With `delay`: how long.")
    status: int = Field(default=503, ge=400, le=599, description="With `http_status`.")
    retry_after: int | None = Field(default=None, ge=0, description="With `http_status`: in seconds.")
    code: int = Field(default=-32603, description="With `rpc_error`.")
    message: str = Field(
        default="The service is unavailable. Try again.", description="With `rpc_error` or `tool_error`."
    )
    applied: bool = Field(
        default=False, description="With `hang`, `http_status` or `stream_end`: the call runs first."
    )

    @model_validator(mode="after")
    def _only_its_own_keys(self) -> Self:
        """Refuse a key that this kind of fault would ignore."""
        stray = self.model_fields_set - _COMMON_KEYS - _OWN_KEYS.get(self.kind, set())
        if stray:
            key = min(stray)
            kinds = ", ".join(f"`{kind}`" for kind, keys in _OWN_KEYS.items() if key in keys)
            raise ValueError(f"`{key}` doesn't go with `{self.kind}`. It goes with {kinds}.")
        return self
