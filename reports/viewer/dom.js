// Everything is drawn through `el`, which takes strings as text and never as markup.

const SVG = new Set(["svg", "g", "line", "polyline", "polygon", "circle", "text", "title"]);
const MARKS = { passed: "✓", failed: "✕", error: "!", skipped: "–" };

// el("div.card.wide", {title: "…"}, ...children). Children that are null, false or "" are left out.
function el(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = SVG.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  if (classes.length) node.setAttribute("class", classes.join(" "));
  for (const child of children.flat(2)) {
    if (child?.constructor === Object) {
      for (const [name, value] of Object.entries(child)) {
        if (name.startsWith("on")) node[name] = value;
        else if (name === "style") Object.assign(node.style, value);
        else node.setAttribute(name, value);
      }
    } else if (child || child === 0) node.append(child);
  }
  return node;
}

const figure = (value, digits = 2) => (value == null ? "–" : value.toFixed(digits));
// A score that errors leave open is a range.
function figures(range, digits = 2) {
  if (range == null) return figure(null);
  const [low, high] = range;
  return low === high ? figure(low, digits) : `${figure(low, digits)} to ${figure(high, digits)}`;
}
const percent = (share) => `${100 * share}%`;
const counted = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
const duration = (seconds) => (seconds < 1 ? `${Math.round(1000 * seconds)} ms` : `${seconds.toFixed(1)} s`);
function money(amount) {
  const digits = amount < 1 ? 4 : 2;
  return amount.toLocaleString("en", { minimumFractionDigits: digits, maximumFractionDigits: digits });
}
const words = (name) => name.replaceAll("_", " ");
const badge = (kind, text = kind) => el(`span.badge.${kind}`, text);
const section = (title, ...body) => el("section", el("h3", title), body);
const tile = (label, value, ...notes) => el("div.card.tile", el("h3", label), el("b", value), notes);

function layout(name, subtitle, tiles, left, panel) {
  document.title = `${name} · mcpyard`;
  document.body.append(
    el("header", el("span.logo", "mcpyard"), el("h1", name), el("p", { title: subtitle }, subtitle)),
    el("div.tiles", tiles),
    el("main", el("div.left", left), panel),
  );
}

function markChosen(cell) {
  document.querySelector(".chosen")?.classList.remove("chosen");
  cell.classList.add("chosen");
}
