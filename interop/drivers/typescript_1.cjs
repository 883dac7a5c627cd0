// The TypeScript SDK, 1.x.
const { follow, load } = require("./plan.cjs");

const sdk = "@modelcontextprotocol/sdk";
const { Client } = load(`${sdk}/client/index.js`);
const transports = {
  Http: load(`${sdk}/client/streamableHttp.js`).StreamableHTTPClientTransport,
  Sse: load(`${sdk}/client/sse.js`).SSEClientTransport,
  Stdio: load(`${sdk}/client/stdio.js`).StdioClientTransport,
};

const client = new Client({ name: "driver", version: "1" }, { capabilities: { elicitation: {} } });
client.setRequestHandler(load(`${sdk}/types.js`).ElicitRequestSchema, () => ({ action: "accept", content: {} }));
follow(sdk, client, transports, (params, options) => client.callTool(params, undefined, options));
