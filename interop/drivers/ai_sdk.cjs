// Vercel's AI SDK, through the tools that it makes for a model. No model is called.
// The package is an ES module, which `require` loads from Node 22.12 on.
const { accept, follow, listing, load, oauthProvider, settings } = require("./plan.cjs");

const name = "@ai-sdk/mcp";
const { auth, createMCPClient, ElicitationRequestSchema } = load(name);

function newTransport(authProvider) {
  if (settings.transport === "stdio") {
    const { Experimental_StdioMCPTransport: Stdio } = load(`${name}/mcp-stdio`);
    return new Stdio(settings.server);
  }
  return { type: settings.transport, url: settings.url, headers: settings.headers, authProvider };
}

// Returns a connected client. A login fails the first try, as the SDK wants a new one after it.
async function newClient() {
  const provider = oauthProvider();
  const create = () => createMCPClient({ transport: newTransport(provider), capabilities: { elicitation: {} } });
  try {
    return await create();
  } catch (error) {
    if (!provider?.callback) throw error;
    const resourceMetadataUrl = await resourceMetadataUrlOf(settings.url);
    const authorizationCode = provider.callback.get("code");
    await auth(provider, { serverUrl: settings.url, resourceMetadataUrl, authorizationCode });
    return await create();
  }
}

// The SDK's `auth` doesn't remember where the server's 401 pointed, so the application must ask again.
async function resourceMetadataUrlOf(url) {
  const challenge = (await fetch(url)).headers.get("www-authenticate");
  return new URL(challenge.match(/resource_metadata="([^"]+)"/)[1]);
}

async function connect() {
  const client = await newClient();
  client.onElicitationRequest(ElicitationRequestSchema, accept);
  let tools = {};

  async function list() {
    tools = await client.tools();
    const schemas = {};
    for (const [toolName, tool] of Object.entries(tools)) schemas[toolName] = await tool.inputSchema.jsonSchema;
    return { tools: Object.keys(tools), schemas };
  }

  async function call(step) {
    const tool = tools[step.tool];
    const abortSignal = step.timeout ? AbortSignal.timeout(step.timeout * 1000) : undefined;
    const output = await tool.execute(step.arguments, { toolCallId: "1", messages: [], abortSignal });
    return { result: output, model: await tool.toModelOutput({ toolCallId: "1", input: step.arguments, output }) };
  }

  return {
    list,
    call,
    close: () => client.close(),
    "resources/list": listing((params) => client.listResources({ params }), "resources"),
    "resources/templates/list": async () => ({ result: await client.listResourceTemplates() }),
    "resources/read": async ({ uri }) => ({ result: await client.readResource({ uri }) }),
    "prompts/list": listing((params) => client.listPrompts({ params }), "prompts"),
    "prompts/get": async (step) => ({ result: await client.getPrompt({ name: step.name, arguments: step.arguments }) }),
  };
}

follow(name, "sse stdio token oauth timeout tool-checks slow-user resources prompts model".split(" "), connect);
