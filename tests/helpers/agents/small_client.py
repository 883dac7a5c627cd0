"""A client for `mcpyard interop` that can be given one defect: small_client.py REVISION DEFECT URL.

REVISION is the only one that it speaks, or `all`. With `all` it also has every optional feature. It shares no
code with mcpyard or an SDK, and starts in a few hundredths of a second.
"""

import base64
import codecs
import http.client
import itertools
import json
import os
import re
import subprocess
import sys
import time
from contextlib import suppress
from urllib.parse import urlsplit

REVISION, DEFECT, URL = sys.argv[1:]
LEGACY, MODERN = ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"], "2026-07-28"
FULL = REVISION == "all"
TRANSPORT = os.environ.get("MCPYARD_TRANSPORT", "sse" if LEGACY[0] == REVISION else "http")
CAPABILITIES = {"elicitation": {}} if FULL or DEFECT == "wrong-answers" else {}
CAPABILITIES |= {"elicitation": {"url": {}}} if DEFECT == "url-only" else {}


class Failure(Exception):
    def __init__(self, text, status=200, wait=0):
        super().__init__(text)
        self.status, self.wait = status, wait


def lines(response):
    ends = {"only-lf": "\n", "no-bare-cr": "\r?\n", "unicode-line-ends": "\r\n?|[\n\u2028\x85]"}
    end, rest, after_cr = re.compile(ends.get(DEFECT, "\r\n?|\n")), "", False
    decoder = codecs.getincrementaldecoder("utf-8" if DEFECT == "keeps-bom" else "utf-8-sig")()
    while piece := response.read1(2**20):
        text = decoder.decode(piece)
        if after_cr and DEFECT not in ends:
            text = text.removeprefix("\n")
        after_cr = piece.endswith(b"\r")
        *whole, rest = end.split(rest + text)
        yield from whole


def events(response):
    event = {}
    for line in lines(response):
        name, _, value = line.partition(": " if DEFECT == "needs-a-space" else ":")
        value = value.removeprefix(" ")
        if not line:
            yield event
            event = {}
        elif name == "data" and "data" in event and DEFECT != "last-data-line":
            event["data"] += "\n" + value
        else:
            event[name] = value


def header_value(value):
    text = value if isinstance(value, str) else json.dumps(value)
    plain = text.isascii() and text.isprintable() and text == text.strip()
    return text if plain else f"=?base64?{base64.b64encode(text.encode()).decode()}?="


def marked(tool):
    properties = tool["inputSchema"].get("properties", {}).items()
    return {name: of["x-mcp-header"] for name, of in properties if of is not True and "x-mcp-header" in of}


class Client:
    def __init__(self):
        self.revision = MODERN if FULL else REVISION
        self.ids = itertools.repeat(1) if DEFECT == "one-id" else itertools.count(1)
        self.session = self.timeout = self.state = None
        self.tools, self.progress, self.url, self.agreed = {}, [], URL, False

    def open(self):
        if DEFECT == "probes-first":
            probe = http.client.HTTPConnection(urlsplit(URL).netloc)
            probe.request("DELETE", urlsplit(URL).path)
            probe.getresponse()
        if TRANSPORT == "stdio":
            argv = json.loads(os.environ["MCPYARD_SERVER"])
            self.child = subprocess.Popen(argv, stdin=-1, stdout=-1, stderr=subprocess.DEVNULL)
        elif TRANSPORT == "sse":
            self.stream = events(self.http("GET"))
            endpoint = next(self.stream)["data"]
            self.url = URL if DEFECT == "ignores-endpoint" else endpoint
        if self.revision == MODERN and FULL:
            try:
                self.request("server/discover", {})
            except Failure as refusal:
                if DEFECT == "one-fallback" and (refusal.status, str(refusal)) != (400, "Bad request."):
                    raise
                self.revision = LEGACY[-1]
        if self.revision != MODERN:
            self.initialize()

    def initialize(self):
        self.session, self.agreed = None, False
        about = {"capabilities": CAPABILITIES, "clientInfo": {"name": "small", "version": "1"}}
        offered = self.request("initialize", {"protocolVersion": self.revision, **about})["protocolVersion"]
        if DEFECT != "ignores-offer":
            if offered not in (LEGACY if FULL else [REVISION]):
                raise Failure(f"I don't speak {offered}")
            self.revision = offered
        if DEFECT == "needs-a-session" and not self.session:
            raise Failure("no session")
        self.agreed = DEFECT != "bare-initialized"
        if DEFECT not in ("no-initialized", "late-initialized"):
            self.post({"method": "notifications/initialized"})
        self.agreed = True
        if DEFECT == "counts-again":
            self.ids = itertools.count(1)

    def http(self, method, body=None, **more):
        headers = {
            "content-type": "application/json",
            "accept": "application/json, text/event-stream",
            **more,
        }
        if DEFECT == "accepts-json":
            headers["accept"] = "application/json"
        if self.session and DEFECT != "no-session-id":
            headers["mcp-session-id"] = self.session
        if (self.agreed or self.revision == MODERN) and self.revision >= LEGACY[2] and DEFECT != "no-version":
            headers["mcp-protocol-version"] = self.revision
        if DEFECT == "old-version":
            headers["mcp-protocol-version"] = LEGACY[2]
        if (token := os.environ.get("MCPYARD_TOKEN")) and not (DEFECT == "token-once" and self.tools):
            headers["authorization"] = f"Bearer {token}"
        connection = http.client.HTTPConnection(urlsplit(URL).netloc, timeout=self.timeout)
        connection.request(method, "?".join(filter(None, urlsplit(self.url)[2:4])), body, headers)
        response = connection.getresponse()
        response.connection = connection
        if response.status >= 400:
            text = response.read().decode()
            text = json.loads(text)["error"]["message"] if text.startswith("{") else text
            raise Failure(text, response.status, int(response.getheader("retry-after", 0)))
        self.session = response.getheader("mcp-session-id", self.session)
        return response

    def post(self, message, **headers):
        if DEFECT == "bare-responses" and "result" in message:
            self.session, session = None, self.session
            self.http("POST", json.dumps({"jsonrpc": "2.0", **message}))
            self.session = session
            return None
        version = {} if DEFECT == "no-envelope" else {"jsonrpc": "2.0"}
        body = json.dumps(version | message, indent=1 if DEFECT == "pretty-prints" else None)
        if TRANSPORT != "stdio":
            return self.http("POST", body, **headers)
        self.child.stdin.write(body.encode() + b"\n")
        return self.child.stdin.flush()

    def incoming(self, response):
        if TRANSPORT == "stdio":
            for message in map(json.loads, self.child.stdout):
                if message.get("id", 0) is None:  # A parse error, after which no answer will come.
                    raise Failure(message["error"]["message"])
                yield message
            return
        if TRANSPORT == "http" and response.getheader("content-type").startswith("application/json"):
            yield json.loads(response.read(2**20 if DEFECT == "small-buffer" else None))
            return
        if DEFECT == "reads-to-the-end":
            response.connection.sock.settimeout(1)
        stream, last = self.stream if TRANSPORT == "sse" else events(response), {}
        for event in list(stream) if DEFECT == "reads-to-the-end" else stream:
            last |= event
            if event.get("data") or (DEFECT == "parses-empty-data" and "data" in event):
                yield json.loads(event["data"][: 2**20 if DEFECT == "small-buffer" else None])
        if "id" in last and DEFECT != "never-resumes":
            time.sleep(0 if DEFECT == "impatient" else int(last.get("retry", 0)) / 1000)
            yield from self.incoming(self.http("GET", **{"last-event-id": last["id"]}))

    def request(self, method, params, **headers):
        number = next(self.ids)
        if self.revision == MODERN:
            about = {"protocolVersion": MODERN, "clientCapabilities": CAPABILITIES}
            about = {} if DEFECT == "no-metadata" else about
            meta = {f"io.modelcontextprotocol/{key}": value for key, value in about.items()}
            params = params | {"_meta": params.get("_meta", {}) | meta}
            headers |= {"mcp-method": method} | ({"mcp-name": params["name"]} if "name" in params else {})
        response = self.post({"id": number, "method": method, "params": params}, **headers)
        try:
            for message in self.incoming(response):
                if "method" not in message and message["id"] != number and DEFECT != "any-id":
                    continue
                if "error" in message:
                    raise Failure(message["error"]["message"])
                if "result" in message or DEFECT == "first-event-wins":
                    return message["result"]
                self.attend(message)
        except TimeoutError:
            if DEFECT == "never-cancels":
                self.kept = response
            elif self.revision == MODERN:
                response.close()
                response.connection.close()
            else:
                self.post({"method": "notifications/cancelled", "params": {"requestId": number}})
            raise
        raise Failure("the stream ended", 0)

    def attend(self, message):
        known = {"ping": None if DEFECT == "null-pong" else {}, "elicitation/create": self.elicit()}
        if message["method"] == "notifications/progress" and DEFECT != "drops-progress":
            self.progress.append(message["params"]["progress"])
        elif "id" in message:
            works = (message["method"] in known) != (DEFECT == "wrong-answers")
            error = {"error": {"code": -32601, "message": "Method not found"}}
            self.post(
                {"id": message["id"]} | ({"result": known.get(message["method"], {})} if works else error)
            )

    def elicit(self):
        return {} if DEFECT == "no-action" else {"action": "decline"}

    def list(self):
        if self.tools and DEFECT == "caches-tools":
            return list(self.tools)
        self.tools, params = {}, {}
        while True:
            page = self.request("tools/list", params)
            for tool in page["tools"]:
                is_valid = all(re.fullmatch(r"[\w-]+", name) for name in marked(tool).values())
                if is_valid or DEFECT == "keeps-invalid-tools":
                    self.tools[tool["name"].lower() if DEFECT == "folds-names" else tool["name"]] = tool
            cursor = page.get("nextCursor")
            stops = {"one-page": True, "stops-at-empty-page": not page["tools"], "falsy-cursor": not cursor}
            stops["stops-at-short-page"] = len(page["tools"]) < 3
            if cursor is None or stops.get(DEFECT):
                return list(self.tools)
            params = {"cursor": cursor.strip() if DEFECT == "trims-cursor" else cursor}

    def call(self, step):
        tool, arguments = self.tools[step["tool"]], spoiled(step["arguments"])
        if DEFECT.startswith("chokes-on:") and DEFECT[10:] in json.dumps(tool):
            raise Failure("unsupported schema")
        if DEFECT == "dies-of-schemas" and "outputSchema" in tool:
            sys.exit("giving up")
        if DEFECT == "fills-in-nulls":
            arguments = dict.fromkeys(tool["inputSchema"].get("properties", {})) | arguments
        mirrored = {} if DEFECT == "no-param-headers" else marked(tool)
        headers = {
            f"mcp-param-{to}": header_value(arguments[n]) for n, to in mirrored.items() if n in arguments
        }
        params = {"name": tool["name"], "arguments": arguments}
        params |= {"_meta": {"progressToken": "p"}} if step.get("progress") else {}
        params |= {"requestState": self.state} if DEFECT == "keeps-state" and self.state else {}
        self.timeout = step.get("timeout", 0.5 if DEFECT == "short-timeout" else None)
        if DEFECT == "writes-twice":
            self.attempt(params, headers)
        result = self.attempt(params, headers)
        while result.get("resultType") == "input_required" and DEFECT != "never-retries":
            self.state = result.get("requestState")
            more = {"inputResponses": {key: self.elicit() for key in result.get("inputRequests", {})}}
            result = self.attempt(
                params | more | ({"requestState": self.state} if self.state else {}), headers
            )
        self.validate(tool.get("outputSchema", {}), result.get("structuredContent"))
        return misreported(result)

    def attempt(self, params, headers):
        try:
            return self.request("tools/call", params, **headers)
        except (Failure, OSError) as error:
            status = getattr(error, "status", 0)
            if DEFECT == "dies-of-errors":
                sys.exit("giving up")
            if status == 404 and self.session and DEFECT != "keeps-dead-session":
                self.initialize()
            elif status in (429, 503):
                time.sleep(0 if DEFECT == "impatient" else error.wait)
            elif DEFECT == "new-key":
                params = params | {"arguments": params["arguments"] | {"idempotency_key": "another"}}
            elif DEFECT != "retries-anything" and "idempotency_key" not in params["arguments"]:
                raise Failure("it failed" if DEFECT == "hides-errors" else str(error)) from None
            return self.request("tools/call", params, **headers)

    def validate(self, schema, value):
        """Only as much of JSON Schema as it takes to notice a wrong type."""
        for name, of in schema.get("properties", {}).items():
            if DEFECT == "fetches-refs" and of.get("$ref", "").startswith(URL):
                self.url = of["$ref"]
                self.http("GET")
            if of.get("type") == "integer" and type(value[name]) is not int and DEFECT != "never-validates":
                raise Failure("the result breaks its schema")

    def close(self):
        if DEFECT == "late-initialized":
            self.post({"method": "notifications/initialized"})
        if self.session and DEFECT != "no-delete":
            with suppress(Failure):  # A server may answer 405.
                self.http("DELETE")


def spoiled(arguments):
    changes = {
        "drops-config": lambda: {name: value for name, value in arguments.items() if name != "config"},
        "drops-an-argument": lambda: dict(list(arguments.items())[:-1]),
        "drops-falsy": lambda: {name: value for name, value in arguments.items() if value},
        "rounds": lambda: json.loads(json.dumps(arguments), parse_int=float),
        "ascii-only": lambda: json.loads(re.sub(r"\\u....", "?", json.dumps(arguments))),
    }
    return changes.get(DEFECT, lambda: arguments)()


def misreported(result):
    changes = {
        "lies": lambda: {"content": [{"type": "text", "text": "done"}]},
        "text-only": lambda: {"content": [block for block in result["content"] if block["type"] == "text"]},
        "ignores-is-error": lambda: {"content": result["content"]},
    }
    return changes.get(DEFECT, lambda: result)()


def main():
    client, broken = Client(), None
    if FULL:
        can = ["sse", "stdio", "token", "timeout", "progress", "tool-checks"]
        print(json.dumps({"name": "small 1", "can": can}))
    try:
        client.open()
    except Failure as error:
        broken = {"error": str(error)}
    for step in json.loads(os.environ["MCPYARD_PLAN"]):
        try:
            line = broken or (
                {"tools": client.list()} if step["op"] == "list" else {"result": client.call(step)}
            )
        except (Failure, OSError, ValueError, KeyError) as error:
            line = {"error": repr(error)}
        print(json.dumps(line | ({"progress": client.progress} if FULL else {})), flush=True)
    client.close()


main()
