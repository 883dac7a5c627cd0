// The TypeScript SDK, 2.x.
const { follow, load } = require("./plan.cjs");

const sdk = "@modelcontextprotocol/client";
const { Client, SSEClientTransport: Sse, StreamableHTTPClientTransport: Http } = load(sdk);
const transports = { Http, Sse, Stdio: load(`${sdk}/stdio`).StdioClientTransport };

const client = new Client({ name: "driver", version: "1" }, { capabilities: { elicitation: {} } });
client.setRequestHandler("elicitation/create", () => ({ action: "accept", content: {} }));
follow(sdk, client, transports, (params, options) => client.callTool(params, options));
