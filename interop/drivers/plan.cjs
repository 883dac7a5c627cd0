// What the TypeScript SDK's drivers share. Packages are found from the working folder, or on NODE_PATH.
const { existsSync, readFileSync } = require("node:fs");
const { createRequire } = require("node:module");
const { join } = require("node:path");

const load = createRequire(join(process.cwd(), "driver.cjs"));
const env = process.env;
const printLine = (line) => console.log(JSON.stringify(line));

function version(name) {
  const files = load.resolve.paths(name).map((folder) => join(folder, name, "package.json"));
  return JSON.parse(readFileSync(files.find(existsSync))).version;
}

function transport({ Http, Sse, Stdio }) {
  const url = new URL(process.argv.at(-1));
  if (env.MCPYARD_TRANSPORT === "sse") return new Sse(url);
  if (env.MCPYARD_TRANSPORT === "stdio") {
    const [command, ...args] = JSON.parse(env.MCPYARD_SERVER);
    return new Stdio({ command, args });
  }
  const headers = env.MCPYARD_TOKEN ? { Authorization: `Bearer ${env.MCPYARD_TOKEN}` } : {};
  return new Http(url, { requestInit: { headers } });
}

// Returns the names of the tools on all pages.
async function toolNames(client) {
  let page = await client.listTools();
  const tools = [...page.tools];
  while (page.nextCursor !== undefined) {
    page = await client.listTools({ cursor: page.nextCursor });
    tools.push(...page.tools);
  }
  return tools.map((tool) => tool.name);
}

// Takes one step, and returns its line.
async function takeStep(step, client, call) {
  if (step.op === "list") return { tools: await toolNames(client) };

  const progress = [];
  const options = {};
  if (step.timeout) options.timeout = step.timeout * 1000;
  if (step.progress) options.onprogress = (update) => progress.push(update.progress);
  return { result: await call({ name: step.tool, arguments: step.arguments }, options), progress };
}

// Takes the plan's steps over one connection, and prints a line for each.
async function follow(name, client, transports, call) {
  printLine({ name: `${name} ${version(name)}`, can: ["sse", "stdio", "token", "timeout", "progress", "tool-checks"] });
  const connection = transport(transports);
  const connected = client.connect(connection);
  for (const step of JSON.parse(env.MCPYARD_PLAN)) {
    try {
      await connected; // If connecting failed, every step fails with that error.
      printLine(await takeStep(step, client, call));
    } catch (error) {
      printLine({ error: String(error) });
    }
  }

  await connection.terminateSession?.().catch(() => {});
  await client.close();
}

module.exports = { follow, load };
