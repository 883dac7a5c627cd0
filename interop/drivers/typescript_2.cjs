// The TypeScript SDK, 2.x.
const { load } = require("./plan.cjs");
const { followWith } = require("./typescript.cjs");

const name = "@modelcontextprotocol/client";
const { Client, SSEClientTransport, StreamableHTTPClientTransport } = load(name);

followWith(name, {
  Client,
  Http: StreamableHTTPClientTransport,
  Sse: SSEClientTransport,
  Stdio: load(`${name}/stdio`).StdioClientTransport,
  handle: (client, method, handler) => client.setRequestHandler(method, handler),
  call: (client, params, options) => client.callTool(params, options),
});
