// The list is one stop for Tab. The arrow keys move in it, Enter goes to the panel, and Escape comes back.

const hasModifier = (event) => event.altKey || event.ctrlKey || event.metaKey || event.shiftKey;
const itemsIn = (node) => [...node.querySelectorAll(".item")];

function onListKey(event) {
  const item = event.target;
  if (hasModifier(event) || !item.matches(".item")) return;
  if (event.key === "Enter" && item.choice) {
    event.preventDefault();
    choose(item.choice());
    panel.focus();
    return;
  }
  const next = neighbourOf(item, event.key);
  if (next === undefined) return;
  event.preventDefault();
  next.focus({ preventScroll: true });
  if (next.choice) choose(next.choice(), { isWalk: true });
  next.scrollIntoView({ block: "nearest", inline: "nearest" });
}

// Returns the item that a key leads to. At an edge that is the same item, and for other keys undefined.
function neighbourOf(item, key) {
  const rows = [...list.querySelectorAll("[data-row]")];
  const row = item.closest("[data-row]");
  const items = itemsIn(row);
  const column = items.indexOf(item);
  const inRow = (offset) => {
    const others = itemsIn(rows[rows.indexOf(row) + offset] ?? row);
    return others[column] ?? others.at(-1);
  };
  return {
    ArrowLeft: items[column - 1] ?? item,
    ArrowRight: items[column + 1] ?? item,
    ArrowUp: inRow(-1),
    ArrowDown: inRow(1),
    Home: items[0],
    End: items.at(-1),
  }[key];
}

function onPanelKey(event) {
  if (event.key === "Escape") focusList();
}

const focusList = () => list.querySelector(".item[tabindex='0']")?.focus();

function makeTabStop(item) {
  list.querySelector(".item[tabindex='0']")?.setAttribute("tabindex", -1);
  item?.setAttribute("tabindex", 0);
}

// Redraws, and gives the focus to whatever has taken the place of the element that had it.
function keepingFocus(redraw) {
  const id = document.activeElement?.dataset.id;
  redraw();
  if (id) elementWithId(id)?.focus({ preventScroll: true });
}

const elementWithId = (id) => document.querySelector(`[data-id="${CSS.escape(id)}"]`);

function drawSkipLinks() {
  return el(
    "nav.skip",
    el("button.plain", { onclick: () => panel.focus() }, "Go to the details"),
    el("button.plain", { onclick: focusList }, "Go to the list"),
  );
}
