// What the Node drivers share: the scenario's settings, and the loop over its steps.
// Packages are found from the working folder, or on NODE_PATH.
const { existsSync, readFileSync } = require("node:fs");
const { createRequire } = require("node:module");
const { join } = require("node:path");
const { setTimeout: sleep } = require("node:timers/promises");

const load = createRequire(join(process.cwd(), "driver.cjs"));
const env = process.env;
const [command, ...args] = JSON.parse(env.MCPYARD_SERVER ?? "[]");
const settings = {
  url: process.argv.at(-1),
  transport: env.MCPYARD_TRANSPORT ?? "http",
  server: { command, args },
  headers: env.MCPYARD_TOKEN ? { Authorization: `Bearer ${env.MCPYARD_TOKEN}` } : {},
};
// A driver adds to these, and each line reports them.
const heard = { progress: [], notified: [] };
const printLine = (line) => console.log(JSON.stringify(line));

function version(name) {
  const files = load.resolve.paths(name).map((folder) => join(folder, name, "package.json"));
  return JSON.parse(readFileSync(files.find(existsSync))).version;
}

// Answers a question from the server, as slowly as the scenario's user does.
async function accept() {
  await sleep(1000 * (env.MCPYARD_USER_SECONDS ?? 0));
  return { action: "accept", content: {} };
}

// Returns an OAuth provider that keeps all in memory, if the scenario has a login.
// In place of a browser it fetches the login's URL, and keeps the redirect's query as `callback`.
function oauthProvider() {
  if (!env.MCPYARD_OAUTH) return undefined;
  const redirectUrl = "http://127.0.0.1/never-opened";
  const saved = {};
  return {
    redirectUrl,
    clientMetadata: { redirect_uris: [redirectUrl], grant_types: ["authorization_code", "refresh_token"] },
    clientInformation: () => saved.client,
    saveClientInformation: (client) => void (saved.client = client),
    tokens: () => saved.tokens,
    saveTokens: (tokens) => void (saved.tokens = tokens),
    codeVerifier: () => saved.verifier,
    saveCodeVerifier: (verifier) => void (saved.verifier = verifier),
    async redirectToAuthorization(url) {
      const response = await fetch(url, { redirect: "manual" });
      this.callback = new URL(response.headers.get("location")).searchParams;
    },
  };
}

// Returns the items under `key` on all pages. `getPage` takes the request's params.
async function allPages(getPage, key) {
  let page = await getPage(undefined);
  const items = [...page[key]];
  while (page.nextCursor !== undefined) {
    page = await getPage({ cursor: page.nextCursor });
    items.push(...page[key]);
  }
  return items;
}

// Returns the operation for a step that lists resources, templates or prompts.
function listing(getPage, key) {
  return async () => ({ result: { [key]: await allPages(getPage, key) } });
}

// Takes the plan's steps over one connection, and prints a line for each.
// `connect` gives `close`, and a function for each `op`, which takes a step and returns its line.
async function follow(name, can, connect) {
  printLine({ name: `${name} ${version(name)}`, can: [...can, "concurrent"] });
  const connected = connect();

  async function takeStep(step) {
    try {
      const operations = await connected; // If connecting failed, every step fails with that error.
      return await operations[step.op](step);
    } catch (error) {
      return { error: String(error) };
    }
  }

  let started = [];
  for (const step of JSON.parse(env.MCPYARD_PLAN)) {
    started.push(takeStep(step));
    if (step.with_next) continue;
    for (const line of started) printLine({ ...(await line), ...heard });
    started = [];
  }
  await connected.then(({ close }) => close()).catch(() => {});
}

module.exports = { accept, allPages, follow, heard, listing, load, oauthProvider, settings };
