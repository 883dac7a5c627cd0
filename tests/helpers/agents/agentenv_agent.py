"""An agent on AgentEnv's own SDK. It adds its prompt as an item, through each MCP server that it has."""

import json
import sys
import urllib.request

from agentenv_protocol.a2a_agent import (
    MCP_CONFIG_V1,
    AgentEnvAgent,
    AgentIdentity,
    TaskRequest,
    TaskResult,
    a2a_agent,
)


@a2a_agent(
    identity=AgentIdentity(name="adder", description="Adds.", version="1"), extensions=(MCP_CONFIG_V1,)
)
class Adder(AgentEnvAgent):
    async def run(self, request: TaskRequest) -> TaskResult:
        params = {"name": "items_add_item", "arguments": {"item": request.parts[0].text}}
        body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}).encode()
        headers = {"content-type": "application/json", "accept": "application/json, text/event-stream"}
        for server in request.mcp_servers.values():
            urllib.request.urlopen(urllib.request.Request(server["url"], body, headers)).read()
        return TaskResult.builder().succeeded().add_text("Added.").build()


Adder().serve(host="127.0.0.1", port=int(sys.argv[1]))
