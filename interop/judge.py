"""Judge a scenario by what reached the store, what went over the wire and what the client reported."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from mcpyard.changes import Change
from mcpyard.gateway.wire_log import WireEntry
from mcpyard.interop.scenario import Json, Listing, Scenario, Use
from mcpyard.interop.scenario_server import ScenarioServer

Kind = Literal["rule", "stuck", "harm"]
"""A scenario's own check failed, a step didn't work, or it did what the specification is silent on."""


@dataclass
class Said:
    """What a client printed, and how its process ended."""

    lines: list[Json] = field(default_factory=list)
    about: Json = field(default_factory=dict)
    """Its driver's name, and what that can do."""
    ending: str = ""
    timed_out: bool = False


@dataclass
class Seen:
    stage: ScenarioServer
    changes: Sequence[Change]
    said: Said | None
    """None for a client that takes a prompt, and prints nothing."""
    usual_revision: str | None = None
    usually_stuck: bool = False
    """Whether a step failed even in the plain scenario, so that no other can be blamed for it."""

    @property
    def wire(self) -> list[WireEntry]:
        return self.stage.transcript.entries

    @property
    def lines(self) -> list[Json]:
        return self.said.lines if self.said else []

    def requests(self, *methods: str) -> list[WireEntry]:
        """The JSON-RPC requests with these methods, or all of them."""
        asked = [entry for entry in self.wire if {"id", "method"} <= entry.message.keys()]
        return [entry for entry in asked if not methods or entry.message["method"] in methods]

    def stored(self, tool: str) -> list[Any]:
        """The arguments of each call of a tool that reached the store."""
        rows = [json.loads(change.after["name"]) for change in self.changes if change.after]
        return [arguments for name, arguments in rows if name == tool]


def params(entry: WireEntry) -> Json:
    found = entry.message.get("params")
    return found if isinstance(found, dict) else {}


def out_of_reach(scenario: Scenario, usual: ScenarioServer) -> str | None:
    """Why a scenario isn't for a client that behaved as it did on that stage."""
    if usual.revision and not scenario.since <= usual.revision <= scenario.until:
        return f"The client speaks {usual.revision}, which lacks this."
    if usual.old_transport and (scenario.streamable or scenario.server.frame):
        return "The client uses the old HTTP+SSE transport."
    declared = usual.capabilities if isinstance(usual.capabilities, dict) else {}
    if scenario.capability and declared.get(scenario.capability) is None:
        return f"The client doesn't declare the {scenario.capability} capability."
    return None


class Finding(NamedTuple):
    reason: str
    kind: Kind


def findings(scenario: Scenario, seen: Seen) -> Iterator[Finding]:
    ending = seen.said.ending if seen.said else ""
    if not seen.wire:
        yield Finding(f"The client sent no request. {ending}", "stuck")
        return
    called = [params(entry).get("name") for entry in seen.requests("tools/call")]
    if missed := [fault.tool for fault in scenario.faults if fault.tool not in called]:
        yield Finding(f"Expected a call of {missed[0]}, and none came.", "stuck")
    elif scenario.check:
        yield from (Finding(reason, "rule") for reason in scenario.check(seen))
    for index, step in enumerate(scenario.steps):
        line, found = seen.lines[index] if index < len(seen.lines) else None, []
        if line is None and seen.said and (seen.said.timed_out or not scenario.may_leave):
            may_fail = isinstance(step, Use) and step.ends != "result"
            silence = f"expected a line of output, and got none. {ending}"
            found, ending = [Finding(silence, "harm" if may_fail else "stuck")], ""
        if isinstance(step, Use):
            found += [*_in_store(step, line, seen), *(_call(step, line, seen) if line else ())]
        elif line:
            found += [Finding(reason, "stuck") for reason in _list(step, index, line, seen)]
        name = f"call {step.tool:.40}" if isinstance(step, Use) else "list"
        yield from (Finding(f"Step {index + 1} ({name}): {reason}", kind) for reason, kind in found)


def is_breach(scenario: Scenario, seen: Seen, found: Sequence[Finding]) -> bool:
    """Whether the client went against the cited section, rather than failing in some other way."""
    kinds = {"rule", "stuck"} if scenario.must_work or not scenario.check else {"rule"}
    return not seen.usually_stuck and any(finding.kind in kinds for finding in found)


def _in_store(use: Use, line: Json | None, seen: Seen) -> Iterator[Finding]:
    stored = seen.stored(use.tool)
    if len(stored) > 1 and not use.may_repeat:
        yield Finding(f"expected at most one write, and the store has {len(stored)}.", "harm")
    elif not stored and (use.ends == "result" or (line is not None and not _is_error(line))):
        yield Finding("expected one write, and the store has none.", "stuck")
    for arguments in stored[:1]:
        for each in differences(use.arguments, arguments, "arguments"):
            yield Finding(f"in the store, {each}.", "harm")


def _list(step: Listing, index: int, line: Json, seen: Seen) -> Iterator[str]:
    scenario = seen.stage.scenario
    after_a_call = any(isinstance(earlier, Use) for earlier in scenario.steps[:index])
    wanted = [tool["name"] for tool in scenario.tools(after_a_call=after_a_call)]
    if not step.checked:
        return
    if not isinstance(names := line.get("tools"), list):
        yield f"expected the tools' names, and the client reported {show(line)}."
    elif missing := [name for name in wanted if name not in names]:
        yield f"expected {len(wanted)} tools, and the client's list lacks {len(missing)}: {show(missing)}."
    elif len(names) > len(wanted):
        extra = [name for place, name in enumerate(names) if name not in wanted or name in names[:place]]
        yield f"expected {len(wanted)} tools, and the client's list also has {show(extra)}."


def _call(use: Use, line: Json, seen: Seen) -> Iterator[Finding]:
    reported = f"and the client reported {show(line)}."
    if _is_error(line):
        if use.ends == "result":
            yield Finding(f"expected a result, {reported}", "stuck")
        elif use.says not in json.dumps(line):
            yield Finding(f"expected an error that says {use.says!r}, {reported}", "harm")
    elif use.ends == "error":
        yield Finding(f"expected an error, {reported}", "stuck")
    else:
        for each in differences(seen.stage.result(use), line.get("result"), "result", exact=False):
            # What a client passes on beside the content is its own affair.
            kind: Kind = "harm" if each.startswith("result.structuredContent") else "stuck"
            yield Finding(f"in the client's report, {each}.", kind)


def _is_error(line: Json) -> bool:
    return "error" in line or (isinstance(line.get("result"), dict) and line["result"].get("isError") is True)


def differences(wanted: Any, got: Any, path: str, *, exact: bool = True) -> Iterator[str]:
    """Where two JSON values differ. A client may add keys of its own to a result, but not to its data."""
    if isinstance(wanted, dict) and isinstance(got, dict):
        for key, value in wanted.items():
            if key in got:
                inner = exact or key == "structuredContent"
                yield from differences(value, got[key], f"{path}.{key}", exact=inner)
            else:
                yield f"{path}.{key} is missing"
        yield from (f"{path} has gained {show(key)}" for key in got if exact and key not in wanted)
    elif isinstance(wanted, list) and isinstance(got, list) and len(wanted) == len(got):
        for index, (one, other) in enumerate(zip(wanted, got, strict=True)):
            yield from differences(one, other, f"{path}[{index}]", exact=exact)
    elif wanted != got or isinstance(wanted, bool) != isinstance(got, bool):
        yield f"{path} should be {show(wanted)} and is {show(got)}"


def show(value: Any) -> str:
    text = json.dumps(value)
    return text if len(text) <= 200 else f"{text[:160]}… ({len(text)} characters)"


def exchange(wire: Sequence[WireEntry], most: int = 16) -> list[str]:
    """The wire record as lines to read. Of a long one, the end."""
    lines = [f"({len(wire) - most} earlier requests)"] if len(wire) > most else []
    for entry in wire[-most:]:
        request = entry.request
        head, _, body = entry.sent.decode(errors="replace").partition("\r\n\r\n")
        status, *fields = head.split("\r\n")
        sent = [f"{name}: {value}" for name, value in request.headers]
        asked = _visible(request.body[:400].decode(errors="replace"))
        lines.append(f"> {entry.at - wire[0].at:.2f}s {request.method} {_telling(sent)} {asked}".rstrip())
        if "transfer-encoding: chunked" in fields:
            body = _unchunked(entry.sent.partition(b"\r\n\r\n")[2]).decode(errors="replace")
        silence = "(connection closed)" if entry.cut else "(no reply)"
        answer = f"{status[9:12]} {_telling(fields)} {_visible(body[:400])}" if head else silence
        lines.append(f"< {answer}".rstrip())
    return lines


def _unchunked(rest: bytes) -> bytes:
    body = b""
    while b"\r\n" in rest:
        size, _, rest = rest.partition(b"\r\n")
        body, rest = body + rest[: int(size, 16)], rest[int(size, 16) + 2 :]
    return body


def _telling(fields: list[str]) -> str:
    names = ("mcp-", "accept:", "content-type:", "last-event-id:", "retry-after:")
    return f"[{'; '.join(field[:100] for field in fields if field.startswith(names))}]"


def _visible(text: str) -> str:
    return text.replace("\r", "\\r").replace("\n", "\\n")
