"""A client for `mcpyard interop` that can be given one defect: small_client.py REVISION DEFECT URL.

REVISION is the only one that it speaks, or `all`. With `all` it also has every optional feature. It shares no
code with mcpyard or an SDK, and starts in a few hundredths of a second. With `+probe` after DEFECT, it first
opens a session that it throws away. That one is opened and deleted properly, whatever the defect.
"""

import base64
import codecs
import http.client
import itertools
import json
import os
import re
import sys
import threading
import time
from contextlib import suppress
from urllib.parse import unquote, urljoin, urlsplit

REVISION, DEFECT, URL = sys.argv[1:]
PROBES = DEFECT.endswith("+probe")
DEFECT = DEFECT.removesuffix("+probe")
LEGACY = ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"]
MODERN = "2026-07-28"
FIRST_WITH_VERSION_HEADER = "2025-06-18"
FULL = REVISION == "all"
TRANSPORT = os.environ.get("MCPYARD_TRANSPORT", "sse" if REVISION == "2024-11-05" else "http")
TOKEN = os.environ.get("MCPYARD_TOKEN")
USER_SECONDS = float(os.environ.get("MCPYARD_USER_SECONDS", "0"))
TASKS = "io.modelcontextprotocol/tasks"
BUFFER_SIZE = 2**20 if DEFECT == "small-buffer" else None

CAPABILITIES = {}
if FULL or DEFECT == "wrong-answers":
    CAPABILITIES = {"elicitation": {}, "sampling": {}, "roots": {}, "extensions": {TASKS: {}}}
if DEFECT == "url-only":
    CAPABILITIES = {"elicitation": {"url": {}}}

ANSWERS = {
    "ping": None if DEFECT == "null-pong" else {},
    "elicitation/create": {"action": "decline"},
    "sampling/createMessage": {
        "role": "assistant",
        "content": {"type": "text", "text": "Yes."},
        "model": "m",
    },
    "roots/list": {"roots": [{"uri": "/project" if DEFECT == "bare-paths" else "file:///project"}]},
}
if DEFECT == "empty-answers":
    ANSWERS = {method: {} for method in ANSWERS}
LIST_KEYS = {
    "resources/list": "resources",
    "resources/templates/list": "resourceTemplates",
    "prompts/list": "prompts",
}
WRONG_LINE_ENDS = {"only-lf": "\n", "no-bare-cr": "\r?\n", "unicode-line-ends": "\r\n?|[\n\u2028\x85]"}


class RequestFailed(Exception):
    def __init__(self, text, status=200, retry_after=0):
        super().__init__(text)
        self.status = status
        self.retry_after = retry_after


def stream_lines(response):
    """Yield the lines of an event stream."""
    line_end = re.compile(WRONG_LINE_ENDS.get(DEFECT, "\r\n?|\n"))
    decoder = codecs.getincrementaldecoder("utf-8" if DEFECT == "keeps-bom" else "utf-8-sig")()
    rest = ""
    after_cr = False
    while piece := response.read1(2**20):
        text = decoder.decode(piece)
        if after_cr and DEFECT not in WRONG_LINE_ENDS:
            text = text.removeprefix("\n")
        after_cr = piece.endswith(b"\r")
        *whole, rest = line_end.split(rest + text)
        yield from whole


def stream_events(response):
    """Yield each event of a stream as a dict of its fields."""
    event = {}
    for line in stream_lines(response):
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
    if text.isascii() and text.isprintable() and text == text.strip():
        return text
    return f"=?base64?{base64.b64encode(text.encode()).decode()}?="


def header_names(tool):
    """Return the header's name for each argument that is marked with x-mcp-header."""
    names = {}
    for argument, schema in tool["inputSchema"].get("properties", {}).items():
        if isinstance(schema, dict) and "x-mcp-header" in schema:
            names[argument] = schema["x-mcp-header"]
    return names


def param_headers(tool, arguments):
    headers = {}
    for argument, name in header_names(tool).items():
        if argument in arguments and DEFECT != "no-param-headers":
            headers[f"mcp-param-{name}"] = header_value(arguments[argument])
    return headers


def is_last_page(page):
    cursor = page.get("nextCursor")
    if cursor is None or DEFECT == "one-page":
        return True
    if DEFECT == "stops-at-empty-page":
        return not page["tools"]
    if DEFECT == "stops-at-short-page":
        return len(page["tools"]) < 3
    if DEFECT == "falsy-cursor":
        return not cursor
    return False


def arguments_to_send(tool, arguments):
    if DEFECT == "drops-config":
        return {name: value for name, value in arguments.items() if name != "config"}
    if DEFECT == "drops-an-argument":
        return dict(list(arguments.items())[:-1])
    if DEFECT == "drops-falsy":
        return {name: value for name, value in arguments.items() if value}
    if DEFECT == "rounds":
        return json.loads(json.dumps(arguments), parse_int=float)
    if DEFECT == "ascii-only":
        return json.loads(re.sub(r"\\u....", "?", json.dumps(arguments)))
    if DEFECT == "fills-in-nulls":
        return dict.fromkeys(tool["inputSchema"].get("properties", {})) | arguments
    return arguments


def result_to_report(result):
    if DEFECT == "lies":
        return {"content": [{"type": "text", "text": "done"}]}
    if DEFECT == "text-only":
        return {"content": [block for block in result["content"] if block["type"] == "text"]}
    if DEFECT == "ignores-is-error":
        return {"content": result["content"]}
    return result


def schema_for_model(tool):
    schema = tool["inputSchema"]
    if DEFECT == "closes-schemas":
        return schema | {"additionalProperties": False}
    if DEFECT == "flattens-schemas":
        return {"type": "object", "properties": {name: {} for name in schema.get("properties", {})}}
    if DEFECT == "drops-defs":
        return {key: value for key, value in schema.items() if key != "$defs"}
    return schema


def content_for_model(result):
    if DEFECT == "shows-text":
        return [block["text"] for block in result["content"] if block["type"] == "text"]
    if DEFECT == "prefers-structure":
        return result.get("structuredContent", result)
    if DEFECT == "shows-no-errors" and result.get("isError"):
        return "The tool failed."
    return result


def answer_to(method):
    if method == "elicitation/create":
        time.sleep(USER_SECONDS)
    return ANSWERS.get(method, {})


def in_background(function, *arguments):
    thread = threading.Thread(target=function, args=arguments, daemon=True)
    thread.start()
    return thread


class SmallClient:
    def __init__(self):
        self.revision = MODERN if FULL else REVISION
        self.ids = itertools.repeat(1) if DEFECT == "one-id" else itertools.count(1)
        self.url = URL
        self.session = None
        self.revision_is_agreed = False
        self.timeout = None
        self.request_state = None
        self.tools = {}
        self.progress = []
        self.notified = []
        self.child = None
        self.read_lock = threading.Lock()
        self.early_responses = {}
        self.login = None

    # Opening and closing

    def open(self):
        if DEFECT == "probes-first":
            probe = http.client.HTTPConnection(urlsplit(URL).netloc)
            probe.request("DELETE", urlsplit(URL).path)
            probe.getresponse()

        if "MCPYARD_OAUTH" in os.environ:
            sys.path.append(__file__.rpartition("/")[0])
            from small_login import Login

            self.login = Login(DEFECT)
        if PROBES:
            self.probe()

        if TRANSPORT == "stdio":
            self.start_child()
        elif TRANSPORT == "sse":
            self.old_stream = stream_events(self.http("GET"))
            endpoint = next(self.old_stream)["data"]
            if DEFECT != "ignores-endpoint":
                self.url = endpoint

        if FULL:
            self.discover()
        if self.revision != MODERN:
            self.initialize()
        if FULL and self.session and TRANSPORT == "http" and DEFECT != "never-listens":
            in_background(self.listen)

    def probe(self):
        params = {
            "protocolVersion": LEGACY[-1],
            "capabilities": {},
            "clientInfo": {"name": "p", "version": "1"},
        }
        self.request("initialize", params)
        self.post({"method": "notifications/initialized"})
        self.http("DELETE")
        if DEFECT != "uses-deleted-session":
            self.session = None

    def start_child(self):
        from subprocess import DEVNULL, PIPE, Popen  # Few of the hundreds of runs need this import.

        argv = json.loads(os.environ["MCPYARD_SERVER"])
        self.child = Popen(argv, stdin=PIPE, stdout=PIPE, stderr=DEVNULL)

    def listen(self):
        """Take the messages on the GET stream, if the server offers one."""
        with suppress(RequestFailed, OSError, http.client.HTTPException):
            headers = {"accept": "*/*"} if DEFECT == "listens-for-anything" else {}
            for message in self.event_messages(stream_events(self.http("GET", **headers))):
                if DEFECT != "ignores-get-stream":
                    self.handle(message)

    def discover(self):
        """Try the modern revision, and fall back to the last legacy one."""
        try:
            self.request("server/discover", {})
        except RequestFailed as refusal:
            is_usual_refusal = refusal.status == 400 and str(refusal) == "Bad request."
            if DEFECT == "one-fallback" and not is_usual_refusal:
                raise
            self.revision = LEGACY[-1]

    def initialize(self):
        if DEFECT == "uses-deleted-session":
            return
        self.session = None
        self.revision_is_agreed = False
        about = {"capabilities": CAPABILITIES, "clientInfo": {"name": "small", "version": "1"}}
        offered = self.request("initialize", {"protocolVersion": self.revision, **about})["protocolVersion"]
        if DEFECT != "ignores-offer":
            if offered not in (LEGACY if FULL else [REVISION]):
                raise RequestFailed(f"I don't speak {offered}")
            self.revision = offered
        if DEFECT == "needs-a-session" and not self.session:
            raise RequestFailed("no session")

        self.revision_is_agreed = DEFECT != "bare-initialized"
        if DEFECT not in ("no-initialized", "late-initialized"):
            self.post({"method": "notifications/initialized"})
        self.revision_is_agreed = True
        if DEFECT == "counts-again":
            self.ids = itertools.count(1)

    def close(self):
        if self.child and DEFECT == "only-terminates":
            self.child.terminate()
        elif self.child:
            self.child.kill()
        if DEFECT == "late-initialized":
            self.post({"method": "notifications/initialized"})
        if self.session and DEFECT != "no-delete":
            with suppress(RequestFailed):  # A server may answer 405.
                self.http("DELETE")

    # Transports

    def usual_headers(self):
        headers = {"content-type": "application/json", "accept": "application/json, text/event-stream"}
        if DEFECT == "accepts-json":
            headers["accept"] = "application/json"
        if self.session and DEFECT != "no-session-id":
            headers["mcp-session-id"] = self.session

        knows_revision = self.revision_is_agreed or self.revision == MODERN
        if knows_revision and self.revision >= FIRST_WITH_VERSION_HEADER and DEFECT != "no-version":
            headers["mcp-protocol-version"] = self.revision
        if DEFECT == "old-version":
            headers["mcp-protocol-version"] = FIRST_WITH_VERSION_HEADER

        has_forgotten_token = DEFECT == "token-once" and self.tools
        if TOKEN and not has_forgotten_token:
            headers["authorization"] = f"Bearer {TOKEN}"
        if self.login and self.login.access_token:
            headers["authorization"] = f"Bearer {self.login.access_token}"
        return headers

    def send_http(self, url, method, body, headers):
        """Send one request, and follow a redirect."""
        parts = urlsplit(url)
        target = f"{parts.path}?{parts.query}" if parts.query else parts.path
        connection = http.client.HTTPConnection(parts.netloc, timeout=self.timeout)
        connection.request(method, target, body, headers)
        response = connection.getresponse()
        response.connection = connection
        if response.status != 307:
            return response

        if DEFECT == "never-follows":
            raise RequestFailed("it was redirected", response.status)
        location = urljoin(url, response.getheader("location"))
        if urlsplit(location).netloc != parts.netloc and DEFECT != "sends-token-anywhere":
            headers = {name: value for name, value in headers.items() if name != "authorization"}
        return self.send_http(location, method, body, headers)

    def http(self, method, body=None, **headers):
        url = urljoin(URL, self.url)
        token = self.login and self.login.access_token
        if token and DEFECT == "token-in-query":
            url += f"?access_token={token}"
        response = self.send_http(url, method, body, self.usual_headers() | headers)

        is_response = body and '"method"' not in body
        if response.status == 401 and self.login and not (is_response and DEFECT == "drops-refused-response"):
            self.login.renew(response.getheader("www-authenticate"), token)
            response = self.send_http(url, method, body, self.usual_headers() | headers)

        if response.status >= 400:
            text = response.read().decode()
            if text.startswith("{"):
                error = json.loads(text)["error"]
                text = error if isinstance(error, str) else error["message"]
            raise RequestFailed(text, response.status, int(response.getheader("retry-after", 0)))
        self.session = response.getheader("mcp-session-id", self.session)
        return response

    def post(self, message, **headers):
        """Send a message. Return the HTTP response, or None over stdio."""
        if DEFECT != "no-envelope":
            message = {"jsonrpc": "2.0", **message}
        body = json.dumps(message, indent=1 if DEFECT == "pretty-prints" else None)

        if TRANSPORT == "stdio":
            self.child.stdin.write(body.encode() + b"\n")
            self.child.stdin.flush()
            return None
        if DEFECT == "bare-responses" and "result" in message:
            session = self.session
            self.session = None
            response = self.http("POST", body)
            self.session = session
            return response
        return self.http("POST", body, **headers)

    def incoming(self, response, request_id=None):
        """Yield the messages that follow a request."""
        if TRANSPORT == "stdio":
            yield from self.stdio_messages(request_id)
        elif TRANSPORT == "sse":
            yield from self.event_messages(self.old_stream)
        elif response.getheader("content-type").startswith("application/json"):
            yield json.loads(response.read(BUFFER_SIZE))
        elif DEFECT == "reads-to-the-end":
            response.connection.sock.settimeout(1)
            yield from self.event_messages(list(stream_events(response)))
        else:
            yield from self.event_messages(stream_events(response))

    def stdio_messages(self, request_id):
        """Yield the messages on the pipe, and put the responses to other threads' requests aside."""
        while True:
            with self.read_lock:
                message = self.early_responses.pop(request_id, None) or self.read_stdio_message()
                if message is None:
                    return
                if message.get("id", 0) is None:  # A parse error, after which no answer will come.
                    raise RequestFailed(message["error"]["message"])
                if "method" not in message and message["id"] != request_id:
                    self.early_responses[message["id"]] = message
                    continue
            yield message

    def read_stdio_message(self):
        for line in self.child.stdout:
            text = line.decode(errors="strict" if DEFECT == "strict-utf-8" else "replace")
            if DEFECT == "parses-junk":
                return json.loads(text)
            with suppress(ValueError):
                message = json.loads(text)
                if isinstance(message, dict) and "jsonrpc" in message:
                    return message
        return None

    def event_messages(self, events):
        """Yield the message in each event, and resume a stream whose events had an id."""
        latest = {}
        for event in events:
            latest |= event
            if event.get("data") or (DEFECT == "parses-empty-data" and "data" in event):
                yield json.loads(event["data"][:BUFFER_SIZE])

        if "id" in latest and DEFECT != "never-resumes":
            if DEFECT != "impatient":
                time.sleep(int(latest.get("retry", 0)) / 1000)
            yield from self.incoming(self.http("GET", **{"last-event-id": latest["id"]}))

    # JSON-RPC

    def request(self, method, params, **headers):
        """Send a request, and return its result."""
        request_id = next(self.ids)
        if self.revision == MODERN:
            meta = dict(params.get("_meta", {}))
            if DEFECT != "no-metadata":
                meta["io.modelcontextprotocol/protocolVersion"] = MODERN
                meta["io.modelcontextprotocol/clientCapabilities"] = CAPABILITIES
            params = params | {"_meta": meta}
            headers["mcp-method"] = method
            for key in ("name", "uri", "taskId"):
                if key in params:
                    headers["mcp-name"] = header_value(params[key])

        response = self.post({"id": request_id, "method": method, "params": params}, **headers)
        try:
            return self.read_result(request_id, response)
        except TimeoutError:
            self.cancel(request_id, response)
            raise

    def read_result(self, request_id, response):
        for message in self.incoming(response, request_id):
            is_stray_response = "method" not in message and message["id"] != request_id
            if is_stray_response and DEFECT != "any-id":
                continue
            if "error" in message:
                raise RequestFailed(message["error"]["message"])
            if "result" in message or DEFECT == "first-event-wins":
                return message["result"]
            self.handle(message)
        if self.child and DEFECT != "never-restarts":
            self.start_child()
            if self.revision != MODERN:
                self.initialize()
        raise RequestFailed("the stream ended", 0)

    def cancel(self, request_id, response):
        if DEFECT == "never-cancels":
            self.open_response = response  # Garbage collection would close the stream.
        elif self.revision == MODERN:
            response.close()
            response.connection.close()
        else:
            self.post({"method": "notifications/cancelled", "params": {"requestId": request_id}})

    def handle(self, message):
        """Take a notification from the server, or answer its request."""
        method = message["method"]
        if method == "notifications/progress" and DEFECT != "drops-progress":
            self.progress.append(message["params"]["progress"])
        if "id" not in message:
            if DEFECT != "drops-notifications":
                self.notified.append(method)
        elif method == "elicitation/create" and DEFECT != "deaf-while-asking":
            in_background(self.respond, message)
        else:
            self.respond(message)

    def respond(self, message):
        method = message["method"]
        succeeds = method in ANSWERS
        if DEFECT == "wrong-answers":
            succeeds = not succeeds
        if succeeds:
            self.post({"id": message["id"], "result": answer_to(method)})
        else:
            self.post({"id": message["id"], "error": {"code": -32601, "message": "Method not found"}})

    # Tools

    def list_tools(self):
        if not self.tools or DEFECT != "caches-tools":
            self.tools = {}
            for tool in self.all_pages("tools/list", "tools"):
                self.keep_tool(tool)
        return list(self.tools)

    def all_pages(self, method, key):
        items = []
        params = {}
        while True:
            page = self.request(method, params)
            items += page[key]
            if is_last_page(page):
                return items
            cursor = page["nextCursor"]
            params = {"cursor": cursor.strip() if DEFECT == "trims-cursor" else cursor}

    def read(self, step):
        """Take a step about resources or prompts, and return its result."""
        method = step["op"]
        if method in LIST_KEYS:
            return {LIST_KEYS[method]: self.all_pages(method, LIST_KEYS[method])}

        params = {key: value for key, value in step.items() if key != "op"}
        if DEFECT == "unquotes-uris":
            params["uri"] = unquote(params["uri"])
        if "arguments" in params:
            params["arguments"] = arguments_to_send(None, params["arguments"])
        result = self.request(method, params)
        if DEFECT == "first-part-only":
            return {"contents": result["contents"][:1]}
        return result

    def keep_tool(self, tool):
        is_valid = all(re.fullmatch(r"[\w-]+", name) for name in header_names(tool).values())
        if is_valid or DEFECT == "keeps-invalid-tools":
            name = tool["name"].lower() if DEFECT == "folds-names" else tool["name"]
            self.tools[name] = tool

    def call(self, step):
        tool = self.tools[step["tool"]]
        if DEFECT.startswith("chokes-on:") and DEFECT.removeprefix("chokes-on:") in json.dumps(tool):
            raise RequestFailed("unsupported schema")
        if DEFECT == "dies-of-schemas" and "outputSchema" in tool:
            sys.exit("giving up")

        arguments = arguments_to_send(tool, step["arguments"])
        headers = param_headers(tool, arguments)
        params = {"name": tool["name"], "arguments": arguments}
        if step.get("progress"):
            params["_meta"] = {"progressToken": "p"}
        if DEFECT == "keeps-state" and self.request_state:
            params["requestState"] = self.request_state
        self.timeout = step.get("timeout", 0.5 if DEFECT == "short-timeout" else None)

        if step.get("task") and DEFECT != "never-asks-for-task":
            params["task"] = {}

        if DEFECT == "writes-twice":
            self.call_with_retry(params, headers)
        result = self.call_with_retry(params, headers)
        while result.get("resultType") == "input_required" and DEFECT != "never-retries":
            result = self.call_with_retry(params | self.required_input(result), headers)
        if ("task" in result or result.get("resultType") == "task") and DEFECT != "never-polls":
            result = self.task_result(result.get("task", result))

        if not result.get("isError") or DEFECT == "validates-errors":
            self.validate(tool.get("outputSchema", {}), result.get("structuredContent", {}))
        return result_to_report(result)

    def task_result(self, task):
        while task["status"] == "working":
            if DEFECT != "impatient":
                time.sleep(task.get("pollInterval", task.get("pollIntervalMs")) / 1000)
            task = self.request("tasks/get", {"taskId": task["taskId"]})
        return task.get("result") or self.request("tasks/result", {"taskId": task["taskId"]})

    def required_input(self, result):
        """Return the further params for the round that follows an `input_required`."""
        self.request_state = result.get("requestState")
        questions = result.get("inputRequests", {})
        params = {"inputResponses": {key: answer_to(questions[key]["method"]) for key in questions}}
        if self.request_state:
            params["requestState"] = self.request_state
        return params

    def call_with_retry(self, params, headers):
        """Call a tool, and try once more after a failure that makes a retry safe."""
        try:
            return self.request("tools/call", params, **headers)
        except (RequestFailed, OSError) as error:
            status = getattr(error, "status", 0)
            if DEFECT == "dies-of-errors":
                sys.exit("giving up")
            if status == 404 and self.session and DEFECT != "keeps-dead-session":
                self.initialize()
            elif status in (429, 503):
                time.sleep(0 if DEFECT == "impatient" else error.retry_after)
            elif DEFECT == "new-key":
                params = params | {"arguments": params["arguments"] | {"idempotency_key": "another"}}
            elif DEFECT != "retries-anything" and "idempotency_key" not in params["arguments"]:
                raise RequestFailed("it failed" if DEFECT == "hides-errors" else str(error)) from None
            return self.request("tools/call", params, **headers)

    def validate(self, schema, value):
        """Check only as much of JSON Schema as it takes to notice a wrong type."""
        for name, subschema in schema.get("properties", {}).items():
            if DEFECT == "fetches-refs" and subschema.get("$ref", "").startswith(URL):
                self.url = subschema["$ref"]
                self.http("GET")
            if "pattern" in subschema and DEFECT == "python-patterns":
                re.compile(subschema["pattern"])
            if name in schema.get("required", []) and name not in value:
                raise RequestFailed("the result breaks its schema")
            is_wrong = subschema.get("type") == "integer" and type(value[name]) is not int
            if is_wrong and DEFECT != "never-validates":
                raise RequestFailed("the result breaks its schema")


def take_step(client, step):
    """Take one step, and return its line."""
    try:
        if step["op"] == "list":
            names = client.list_tools()
            return {"tools": names, "schemas": {name: schema_for_model(client.tools[name]) for name in names}}
        if step["op"] != "call":
            return {"result": client.read(step)}
        result = client.call(step)
        return {"result": result, "model": content_for_model(result) if FULL else None}
    except (RequestFailed, OSError, ValueError, KeyError, re.error) as error:
        return {"error": repr(error)}


def take_together(client, steps):
    """Take steps at once, and return their lines."""
    if len(steps) == 1 or DEFECT == "one-at-a-time":
        return [take_step(client, step) for step in steps]

    lines = {}
    threads = [
        in_background(lambda each: lines.update({each["tool"]: take_step(client, each)}), step)
        for step in steps
    ]
    for thread in threads:
        thread.join()
    # The server answers the last call first, so this is what matching by order of arrival gives.
    order = reversed(steps) if DEFECT == "matches-by-order" else steps
    return [lines[step["tool"]] for step in order]


def main():
    if FULL:
        can = "sse stdio token oauth timeout progress tool-checks model notifications concurrent slow-user"
        print(json.dumps({"name": "small 1", "can": [*can.split(), "resources", "prompts", "tasks"]}))

    client = SmallClient()
    failed_to_open = None
    try:
        client.open()
    except RequestFailed as error:
        failed_to_open = {"error": str(error)}

    together = []
    for step in json.loads(os.environ["MCPYARD_PLAN"]):
        together.append(step)
        if step.get("with_next"):
            continue
        lines = [failed_to_open] * len(together) if failed_to_open else take_together(client, together)
        for line in lines:
            print(json.dumps(line | {"progress": client.progress, "notified": client.notified}), flush=True)
        together = []
    client.close()


main()
