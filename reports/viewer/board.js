// A board is a list beside a panel. It keeps both in step with the address. Each page gives it:
//   firstChoice()      what to show when the address chooses nothing, or undefined
//   draw()             redraws `list`, and whatever else depends on the filters
//   reveal(choice)     makes sure that the next `draw` includes a choice
//   chosenIds(choice)  the ids of the items that stand for it, each as a list of parts
//   details(choice)    what the panel shows. It may be async
//   version(choice)    optional: something that changes when the details do

const list = el("div.list", { onkeydown: onListKey });
let address = readAddress();
let board;
let defaultChoice;

function startBoard(page, above, beside) {
  board = page;
  panel.onkeydown = onPanelKey;
  list.addEventListener("focusin", ({ target }) => target.matches(".item") && makeTabStop(target));
  document.body.append(el("div", drawSkipLinks(), above, el("main", el("div.left", beside), panel)));
  addEventListener("popstate", () => followAddress(readAddress()));
  history.scrollRestoration = "manual";
  followAddress(address);
}

// The default is picked once, so that a running job doesn't swap the episode that is being read.
function currentChoice() {
  if (address.choice.length > 0) return address.choice;
  defaultChoice ??= board.firstChoice();
  return defaultChoice;
}

// Shows an address that came from a link or from the history, and scrolls to its item.
function followAddress(next) {
  address = next;
  for (const control of document.querySelectorAll(".controls [name]")) {
    control.value = address.filters[control.name] ?? "";
  }
  if (address.choice.length === 0) {
    redrawBoard();
    return;
  }
  board.reveal(address.choice);
  redrawBoard();
  const item = list.querySelector(".chosen");
  item?.scrollIntoView({ block: "nearest", inline: "nearest" });
  if (list.contains(document.activeElement)) item?.focus({ preventScroll: true });
}

function goTo(next) {
  pushAddress(next);
  followAddress(next);
}

function choose(choice, how) {
  address = { ...address, choice };
  showChoice();
  pushAddress(address, how);
}

function setFilter(name, value) {
  address = { ...address, filters: { ...address.filters, [name]: value } };
  listPage = 0;
  redrawBoard();
  replaceAddress(address);
}

function redrawBoard() {
  keepingFocus(board.draw);
  showChoice();
}

function showChoice() {
  const choice = currentChoice();
  document.body.classList.toggle("has-choice", address.choice.length > 0);
  markChosen(choice ? board.chosenIds(choice) : []);
  if (!choice) {
    showInPanel("", "nothing", () => el("p.muted", "No episode is saved yet."));
    return;
  }
  const version = JSON.stringify([choice, board.version?.(choice)]);
  showInPanel(choice.join(" / "), version, () => board.details(choice));
}

function markChosen(ids) {
  for (const item of list.querySelectorAll(".chosen")) {
    item.classList.remove("chosen");
    item.removeAttribute("aria-current");
  }
  const items = ids.map((parts) => elementWithId(joinParts(parts))).filter(Boolean);
  for (const item of items) {
    item.classList.add("chosen");
    item.setAttribute("aria-current", true);
  }
  makeTabStop(list.querySelector(".item:focus") ?? items[0] ?? list.querySelector(".item"));
}
