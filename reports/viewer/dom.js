// Everything is drawn through `el`, which takes strings as text and never as markup.

const SVG = new Set(["svg", "g", "line", "polyline", "polygon", "circle", "text", "title"]);
const MARKS = { passed: "✓", failed: "✕", error: "!", skipped: "–", pending: "·", note: "i" };

// el("div.card.wide", {title: "…"}, ...children). Children that are null, false or "" are left out.
function el(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = SVG.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  if (classes.length) node.setAttribute("class", classes.join(" "));
  for (const child of children.flat(Infinity)) {
    if (child?.constructor === Object) setAttributes(node, child);
    else if (child || child === 0) node.append(child);
  }
  return node;
}

function setAttributes(node, attributes) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node[name] = value;
    else if (name === "style") Object.assign(node.style, value);
    else node.setAttribute(name, value);
  }
}

// Replaces a node's children, which are given as to `el`.
const refill = (node, ...children) => node.replaceChildren(...el("div", children).childNodes);

const badge = (kind, text = kind) => el(`span.badge.${kind}`, text);
const section = (title, ...body) => el("section", el("h3", title), body);
const tile = (label, value, ...notes) => el("div.card.tile", el("h3", label), el("b", value), notes);
const notice = (text) => el("p.notice", text);

function drawHeader(name, subtitle) {
  document.title = `${name} · mcpyard`;
  return el("header", el("span.logo", "mcpyard"), el("h1", name), el("p", { title: subtitle }, subtitle));
}

const pageData = () => JSON.parse(document.getElementById("data").textContent);

// Asks the page's own server. What it throws has a message for the reader.
async function fetchJson(url, options) {
  let response;
  let text;
  try {
    response = await fetch(url, options);
    text = await response.text();
  } catch {
    throw new Error("The server doesn't answer. It may have been stopped.");
  }
  if (!response.ok) throw new Error(text);
  return JSON.parse(text);
}
