// The TypeScript SDK, 1.x.
const { load } = require("./plan.cjs");
const { followWith } = require("./typescript.cjs");

const name = "@modelcontextprotocol/sdk";
const types = load(`${name}/types.js`);
const SCHEMAS = {
  "elicitation/create": types.ElicitRequestSchema,
  "sampling/createMessage": types.CreateMessageRequestSchema,
  "roots/list": types.ListRootsRequestSchema,
};

async function callAsTask(client, params) {
  for await (const message of client.experimental.tasks.callToolStream(params)) {
    if (message.type === "result") return message.result;
    if (message.type === "error") throw message.error;
  }
}

followWith(name, {
  Client: load(`${name}/client/index.js`).Client,
  Http: load(`${name}/client/streamableHttp.js`).StreamableHTTPClientTransport,
  Sse: load(`${name}/client/sse.js`).SSEClientTransport,
  Stdio: load(`${name}/client/stdio.js`).StdioClientTransport,
  handle: (client, method, handler) => client.setRequestHandler(SCHEMAS[method], handler),
  call: (client, params, options) => client.callTool(params, undefined, options),
  callAsTask,
});
