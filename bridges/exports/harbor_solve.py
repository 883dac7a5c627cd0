"""The reference solution: its tool calls in order, then its reply."""

import json
import urllib.request
from pathlib import Path

SETTINGS = json.loads("{}")

if __name__ == "__main__":
    headers = {"content-type": "application/json", "accept": "application/json, text/event-stream"}
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    for number, call in enumerate(SETTINGS["calls"], 1):
        body = json.dumps({"jsonrpc": "2.0", "id": number, "method": "tools/call", "params": call})
        with opener.open(urllib.request.Request(SETTINGS["url"], body.encode(), headers)) as response:
            print(response.read().decode())
    Path(SETTINGS["to"]).write_text(SETTINGS["reply"], encoding="utf-8")
