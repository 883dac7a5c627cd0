// What the drivers of the TypeScript SDK's two versions share.
const { accept, allPages, follow, heard, listing, oauthProvider, settings } = require("./plan.cjs");

const CAN = "sse stdio token oauth timeout progress tool-checks notifications slow-user resources prompts";
const HANDLERS = {
  "elicitation/create": accept,
  "sampling/createMessage": () => ({ role: "assistant", content: { type: "text", text: "Yes." }, model: "none" }),
  "roots/list": () => ({ roots: [{ uri: "file:///project" }] }),
};

function newTransport({ Http, Sse, Stdio }, authProvider) {
  const url = new URL(settings.url);
  if (settings.transport === "sse") return new Sse(url);
  if (settings.transport === "stdio") return new Stdio(settings.server);
  return new Http(url, { requestInit: { headers: settings.headers }, authProvider });
}

// Connects, and returns the transport. A login fails the first try, as the SDK wants a new one after it.
async function connectClient(client, sdk) {
  const provider = oauthProvider();
  let transport = newTransport(sdk, provider);
  try {
    await client.connect(transport);
  } catch (error) {
    if (!provider?.callback) throw error;
    await transport.finishAuth(provider.callback.get("code"));
    await client.close();
    transport = newTransport(sdk, provider);
    await client.connect(transport);
  }
  return transport;
}

async function connect(sdk) {
  const capabilities = { elicitation: {}, sampling: {}, roots: {} };
  const client = new sdk.Client({ name: "driver", version: "1" }, { capabilities });
  for (const [method, handler] of Object.entries(HANDLERS)) sdk.handle(client, method, handler);
  client.fallbackNotificationHandler = async ({ method }) => void heard.notified.push(method);
  const transport = await connectClient(client, sdk);

  async function call(step) {
    const options = {};
    if (step.timeout) options.timeout = step.timeout * 1000;
    if (step.progress) options.onprogress = (update) => heard.progress.push(update.progress);
    const send = step.task ? sdk.callAsTask : sdk.call;
    return { result: await send(client, { name: step.tool, arguments: step.arguments }, options) };
  }

  async function list() {
    const tools = await allPages((params) => client.listTools(params), "tools");
    return { tools: tools.map((tool) => tool.name) };
  }

  async function close() {
    await transport.terminateSession?.().catch(() => {});
    await client.close();
  }

  return {
    list,
    call,
    close,
    "resources/list": listing((params) => client.listResources(params), "resources"),
    "resources/templates/list": listing((params) => client.listResourceTemplates(params), "resourceTemplates"),
    "resources/read": async ({ uri }) => ({ result: await client.readResource({ uri }) }),
    "prompts/list": listing((params) => client.listPrompts(params), "prompts"),
    "prompts/get": async (step) => ({ result: await client.getPrompt({ name: step.name, arguments: step.arguments }) }),
  };
}

// Follows the plan with one version of the SDK: its classes, and the functions in which the versions differ.
function followWith(name, sdk) {
  const can = CAN.split(" ");
  if (sdk.callAsTask) can.push("tasks");
  return follow(name, can, () => connect(sdk));
}

module.exports = { followWith };
