// What went over the wire in a scenario. A line is such as `> 0.01s POST [name: value; …] body`.

const WIRE_LINE = /^([<>]) (?:([\d.]+s) )?(\S+) \[(.*?)\](?: (.*))?$/s;
const BODY_TOKEN = /"(?:\\.|[^"\\])*"?|\{\}|\[\]|[{}[\],]|[^"{}[\],]+/gs;
const DEEPEST_INDENT = 12;

const drawExchange = (lines) => el("ol.exchange", lines.map(drawWireLine));

function drawWireLine(line) {
  const side = { "> ": "client", "< ": "server" }[line.slice(0, 2)];
  if (!side) return el("li.muted", line);
  const [, , time, head = line.slice(2), headers, body] = line.match(WIRE_LINE) ?? [];
  return el(
    `li.from-${side}`,
    el("div.title", el("small", side), el("b.mono", head), el("span.muted.timing", time)),
    headers && el("div.mono.muted.headers", headers.replace(/; (?=[\w-]+: )/g, "\n")),
    body && el("pre", indentBody(body)),
  );
}

// Adds only line breaks and indents. Parsing would hide what may be the fault, and a body may be cut short.
function indentBody(body) {
  let depth = 0;
  let text = "";
  const newLine = () => `\n${"  ".repeat(Math.min(depth, DEEPEST_INDENT))}`;
  for (const token of body.match(BODY_TOKEN)) {
    if (token === "{" || token === "[") {
      depth += 1;
      text += token + newLine();
    } else if (token === "}" || token === "]") {
      depth = Math.max(depth - 1, 0);
      text += newLine() + token;
    } else if (token === "," && depth > 0) {
      text += token + newLine();
    } else if (token.startsWith('"')) {
      text += token;
    } else {
      const bare = text.endsWith("  ") ? token.trimStart() : token;
      text += bare.replace(/(\\r)?\\n/g, "\n");
    }
  }
  return text.trimEnd();
}
