"""The client behind a proxy under test: `behind_proxy.py PROXY... URL`. It needs only the standard library.

It starts the proxy, and speaks MCP on the proxy's standard streams. It is transparent: it keeps every rule,
reports what arrives unchanged, and neither validates nor repeats anything. So a failure is the proxy's.
"""

import itertools
import json
import os
import subprocess
import sys
import threading
import time
from contextlib import suppress
from queue import Empty, SimpleQueue

LEGACY = ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25")
MODERN = "2026-07-28"
CAN = ["timeout", "progress", "notifications", "concurrent", "slow-user", "resources", "prompts"]
CAPABILITIES = {"elicitation": {}, "sampling": {}, "roots": {}}
CLIENT_INFO = {"name": "mcpyard-behind-proxy", "version": "1"}
ANSWERS = {
    "ping": {},
    "elicitation/create": {"action": "accept", "content": {}},
    "sampling/createMessage": {
        "role": "assistant",
        "content": {"type": "text", "text": "Yes."},
        "model": "none",
    },
    "roots/list": {"roots": [{"uri": "file:///project"}]},
}
LIST_KEYS = {
    "resources/list": "resources",
    "resources/templates/list": "resourceTemplates",
    "prompts/list": "prompts",
}
USER_SECONDS = float(os.environ.get("MCPYARD_USER_SECONDS", "0"))
EXIT_SECONDS = 2


class RequestFailed(Exception):
    """A request got an error, or no answer."""


class ProxyConnection:
    """JSON-RPC on a proxy's standard streams. Any thread may send a request."""

    def __init__(self, command):
        self.progress = []
        self.notified = []
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self._ids = itertools.count(1)
        self._waiting = {}
        self._has_ended = False
        self._write_lock = threading.Lock()
        threading.Thread(target=self._read, daemon=True).start()

    def request(self, method, params, timeout=None):
        """Send a request and return its result. One that times out is cancelled."""
        request_id = next(self._ids)
        responses = SimpleQueue()
        self._waiting[request_id] = responses
        if self._has_ended:
            raise RequestFailed("The proxy has exited.")

        self.send({"id": request_id, "method": method, "params": params})
        try:
            response = responses.get(timeout=timeout)
        except Empty:
            self.send({"method": "notifications/cancelled", "params": {"requestId": request_id}})
            raise RequestFailed("The call timed out.") from None
        if not isinstance(response.get("result"), dict):
            raise RequestFailed(json.dumps(response.get("error", response)))
        return response["result"]

    def send(self, message):
        line = json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n"
        with self._write_lock, suppress(OSError, ValueError):  # The reader notices a proxy that has exited.
            self._process.stdin.write(line)
            self._process.stdin.flush()

    def close(self):
        """Close the proxy's input, and send it SIGTERM if it stays."""
        with suppress(OSError):
            self._process.stdin.close()
        try:
            self._process.wait(EXIT_SECONDS)
        except subprocess.TimeoutExpired:
            self._process.terminate()
            self._process.wait()

    def _read(self):
        try:
            for line in self._process.stdout:
                with suppress(ValueError, TypeError, KeyError, AttributeError):  # The line is no message.
                    self._receive(json.loads(line))
        finally:
            self._has_ended = True
            for responses in list(self._waiting.values()):
                responses.put({"error": "The proxy has exited."})

    def _receive(self, message):
        if "method" not in message:
            self._waiting[message["id"]].put(message)
        elif "id" in message:
            threading.Thread(target=self._respond, args=[message], daemon=True).start()
        else:
            self.notified.append(message["method"])
            if message["method"] == "notifications/progress":
                self.progress.append(message["params"]["progress"])

    def _respond(self, request):
        if request["method"] in ANSWERS:
            self.send({"id": request["id"], "result": answer_to(request["method"])})
        else:
            self.send({"id": request["id"], "error": {"code": -32601, "message": "Method not found"}})


def answer_to(method):
    if method == "elicitation/create":
        time.sleep(USER_SECONDS)
    return ANSWERS[method]


class TransparentClient:
    """MCP in either era."""

    def __init__(self, connection):
        self._connection = connection
        self._meta = {}

    def open(self):
        """Shake hands, or else speak 2026-07-28. Older proxies die of a method that they don't know."""
        params = {"protocolVersion": LEGACY[-1], "capabilities": CAPABILITIES, "clientInfo": CLIENT_INFO}
        try:
            offered = self._connection.request("initialize", params).get("protocolVersion")
        except RequestFailed as refusal:
            self._open_modern(refusal)
            return

        if offered not in LEGACY:
            raise RequestFailed(f"The revision {offered} is unknown.")
        self._connection.send({"method": "notifications/initialized"})

    def take(self, step):
        """Take one step, and return its line."""
        operation = step["op"]
        if operation == "list":
            return {"tools": [tool["name"] for tool in self._all_pages("tools/list", "tools")]}
        if operation in LIST_KEYS:
            key = LIST_KEYS[operation]
            return {"result": {key: self._all_pages(operation, key)}}
        if operation != "call":
            return {"result": self._request(operation, {key: step[key] for key in step if key != "op"})}

        params = {"name": step["tool"], "arguments": step["arguments"]}
        if step.get("progress"):
            params["_meta"] = {"progressToken": "progress-1"}
        return {"result": self._call(params, step.get("timeout"))}

    def _open_modern(self, refusal):
        self._meta = {
            "io.modelcontextprotocol/protocolVersion": MODERN,
            "io.modelcontextprotocol/clientCapabilities": CAPABILITIES,
            "io.modelcontextprotocol/clientInfo": CLIENT_INFO,
        }
        try:
            discovered = self._request("server/discover", {})
        except RequestFailed as error:
            raise RequestFailed(f"initialize: {refusal}, server/discover: {error}") from None
        if MODERN not in discovered.get("supportedVersions", []):
            raise refusal

    def _request(self, method, params, timeout=None):
        if self._meta:
            params = params | {"_meta": params.get("_meta", {}) | self._meta}
        return self._connection.request(method, params, timeout)

    def _all_pages(self, method, key):
        page = self._request(method, {})
        items = page[key]
        while page.get("nextCursor") is not None:
            page = self._request(method, {"cursor": page["nextCursor"]})
            items += page[key]
        return items

    def _call(self, params, timeout):
        """Call a tool, in as many rounds as the server asks for."""
        result = self._request("tools/call", params, timeout)
        while result.get("resultType") == "input_required":
            retry = dict(params)
            if "requestState" in result:
                retry["requestState"] = result["requestState"]
            if "inputRequests" in result:
                questions = result["inputRequests"]
                retry["inputResponses"] = {key: answer_to(questions[key]["method"]) for key in questions}
            result = self._request("tools/call", retry, timeout)
        return result


def start_step(client, step):
    """Start a step in a thread, and return the queue that will get its line."""
    lines = SimpleQueue()

    def take():
        try:
            lines.put(client.take(step))
        except RequestFailed as error:
            lines.put({"error": str(error)})
        except (KeyError, TypeError) as error:
            lines.put({"error": f"The proxy's answer is malformed: {error!r}"})

    threading.Thread(target=take, daemon=True).start()
    return lines


def print_line(line):
    print(json.dumps(line), flush=True)


def follow(steps, connection):
    client = TransparentClient(connection)
    try:
        client.open()
    except RequestFailed as error:
        for _ in steps:
            print_line({"error": str(error)})
        return

    started = []
    for step in steps:
        started.append(start_step(client, step))
        if step.get("with_next"):
            continue
        for lines in started:
            print_line(lines.get() | {"progress": connection.progress, "notified": connection.notified})
        started = []


def main():
    print_line({"can": CAN})
    connection = ProxyConnection(sys.argv[1:])
    follow(json.loads(os.environ["MCPYARD_PLAN"]), connection)
    connection.close()


main()
