// What the TypeScript SDK's drivers share. Packages are found from the working folder, or on NODE_PATH.
const { existsSync, readFileSync } = require("node:fs");
const { createRequire } = require("node:module");
const { join } = require("node:path");

const load = createRequire(join(process.cwd(), "driver.cjs"));
const env = process.env;
const say = (line) => console.log(JSON.stringify(line));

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

async function take(step, client, call) {
  if (step.op === "list") {
    const pages = [await client.listTools()];
    while (pages.at(-1).nextCursor !== undefined) pages.push(await client.listTools({ cursor: pages.at(-1).nextCursor }));
    return { tools: pages.flatMap((page) => page.tools.map((tool) => tool.name)) };
  }
  const progress = [];
  const options = {};
  if (step.timeout) options.timeout = step.timeout * 1000;
  if (step.progress) options.onprogress = (update) => progress.push(update.progress);
  return { result: await call({ name: step.tool, arguments: step.arguments }, options), progress };
}

async function follow(name, client, transports, call) {
  say({ name: `${name} ${version(name)}`, can: ["sse", "stdio", "token", "timeout", "progress", "tool-checks"] });
  const connection = transport(transports);
  const connected = client.connect(connection);
  for (const step of JSON.parse(env.MCPYARD_PLAN)) {
    say(await connected.then(() => take(step, client, call)).catch((error) => ({ error: String(error) })));
  }
  await connection.terminateSession?.().catch(() => {});
  await client.close();
}

module.exports = { follow, load };
