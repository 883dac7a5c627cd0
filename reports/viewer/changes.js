// Changed rows, and the grader's account of them.

const SIGNS = { added: "+", changed: "~", removed: "−" };

function drawChanges({ changes, moreChanges }) {
  return [changes.map(drawChange), moreChanges > 0 && el("p.muted", `and ${counted(moreChanges, "more row")}`)];
}

function drawChange({ kind, table, cells }) {
  return el(`div.change.${kind}`, el("b", `${SIGNS[kind]} ${table}`), cells.map(drawChangedCell));
}

function drawChangedCell([column, value, next]) {
  if (next === undefined) return el("span", el("em", column), value);
  return el("span", el("em", column), el("del", value), " → ", el("ins", next));
}

function drawDiff(lines) {
  return el("div.diff", lines.map((line) => el("div", { "data-kind": line.split(" ")[0] }, line)));
}
