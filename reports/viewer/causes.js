// Why episodes did not pass: each cause with its count. Choosing one leaves only its episodes in the grid.

const FEW_CAUSES = 4;
const MORE_CAUSES = 50;
let causesShown = FEW_CAUSES;

function drawCauses(causes, runs, tasks) {
  if (causes.length === 0) return null;
  const shown = causes.filter((cause, index) => index < causesShown || cause.id === address.filters.cause);
  const hidden = causes.length - shown.length;
  function showMore() {
    causesShown += MORE_CAUSES;
    redrawBoard();
  }
  const names = runs.length === 2 && el("small", runs.map((run) => run.name).join(" → "));
  return el(
    "div.card.causes",
    el("div.title", el("h3", "Why episodes did not pass"), names),
    shown.map((cause) => drawCause(cause, tasks)),
    hidden > 0 && el("button.plain", { "data-id": "more", onclick: showMore }, counted(hidden, "more cause")),
  );
}

function drawCause({ id, status, text, counts }, tasks) {
  const isChosen = id === address.filters.cause;
  function onclick() {
    if (isChosen) setFilter("cause", "");
    else goTo({ choice: firstEpisode(tasks, (episode) => episode.cause === id), filters: { cause: id } });
  }
  return el(
    "button.cause",
    { "data-id": id, "aria-pressed": isChosen, title: text, onclick },
    badge(status, `${counts.map(grouped).join(" → ")} ${causeNoun(status, counts)}`),
    el("span.words", text),
  );
}

function causeNoun(status, counts) {
  if (status === "failed") return "failed";
  return counts.at(-1) === 1 ? "error" : "errors";
}

function drawCauseFilter() {
  const clear = el("button.plain", { onclick: () => setFilter("cause", "") }, "Show all");
  return address.filters.cause && el("div.pager", el("span.muted", "Only the episodes of one cause are shown."), clear);
}

// Returns the choice of the first episode that passes a test, or undefined.
function firstEpisode(tasks, test) {
  for (const task of tasks.values()) {
    for (const [side, episodes] of task.sides.entries()) {
      const found = episodes.find(test);
      if (found) return choiceOf(task, side, found.attempt);
    }
  }
}
