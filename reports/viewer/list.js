// The parts of a list: its items, its filters, its legend, and the pages that keep a long one quick.

const ROWS_IN_PAGE = 200;
let listPage = 0;

// An item is a button that chooses something. `choice` is a function that says what.
function drawItem(classes, idParts, label, choice, ...children) {
  const attributes = { "data-id": joinParts(idParts), tabindex: -1, title: label, "aria-label": label };
  const item = el(`button.item.${classes}`, attributes, children);
  item.choice = choice;
  item.onclick = () => {
    choose(choice());
    item.scrollIntoView({ block: "nearest", inline: "nearest" });
  };
  return item;
}

function turnToRow(index) {
  if (index >= 0) listPage = Math.floor(index / ROWS_IN_PAGE);
}

function drawPageOf(rows, drawRow) {
  if (rows.length === 0) return el("p.muted", "No task fits.");
  const lastPage = Math.ceil(rows.length / ROWS_IN_PAGE) - 1;
  listPage = Math.min(listPage, lastPage);
  const start = listPage * ROWS_IN_PAGE;
  const shown = rows.slice(start, start + ROWS_IN_PAGE);
  const pager = el(
    "div.pager",
    el("span.muted", `Rows ${grouped(start + 1)} to ${grouped(start + shown.length)} of ${grouped(rows.length)}`),
    drawPageButton("Previous", Math.max(listPage - 1, 0)),
    drawPageButton("Next", Math.min(listPage + 1, lastPage)),
  );
  return [lastPage > 0 && pager, shown.map(drawRow)];
}

function drawPageButton(label, page) {
  function onclick() {
    listPage = page;
    redrawBoard();
  }
  return el("button.plain", { "data-id": label, "aria-disabled": page === listPage, onclick }, label);
}

function drawSearch() {
  const oninput = ({ target }) => setFilter("find", target.value);
  return el("input", { type: "search", name: "find", placeholder: "Find a task", "aria-label": "Find a task", oninput });
}

const searchText = () => (address.filters.find ?? "").trim().toLowerCase();

// `options` has each option's text by its value. The default's value is "".
function drawMenu(name, label, options) {
  const onchange = ({ target }) => setFilter(name, target.value);
  const drawOption = ([value, text]) => el("option", { value }, text);
  return el("select", { name, "aria-label": label, onchange }, Object.entries(options).map(drawOption));
}

// Each entry is a cell's classes, of which the first is its status, and what they mean.
function drawLegend(entries) {
  const drawEntry = ([classes, meaning]) => {
    const mark = el(`i.cell.${classes}`, { "aria-hidden": true }, MARKS[classes.split(".")[0]]);
    return el("li", mark, meaning);
  };
  return [
    el("ul.legend", { "aria-label": "Legend" }, entries.map(drawEntry)),
    el("p.keys", "Arrow keys move. Enter goes to the details, and Escape comes back."),
  ];
}

// A bar with a share for each status that has a count.
function drawShares(counts) {
  const present = Object.entries(counts).filter(([, count]) => count > 0);
  return el("span.track", present.map(([status, count]) => el(`span.share.${status}`, { style: { flexGrow: count } })));
}
