// What the moves have come to: the timeline, the diff, the verdict and the state.

const timelinePlace = el("div.steps", { tabindex: 0, role: "group", "aria-label": "Timeline" });
const outcomePlace = el("div");
const verdictLine = el("div.title.verdict", { role: "status" });
const undoButton = plainButton("Undo", () => undoMoves(1));
const redoButton = plainButton("Redo", redoMove);
const restartButton = plainButton("Start over", () => undoMoves(Infinity));

const episodeCard = el(
  "section.card",
  { "aria-label": "Episode" },
  el("div.bar", el("h2", "Episode"), verdictLine, el("div.buttons", undoButton, redoButton, restartButton)),
  timelinePlace,
  outcomePlace,
);

function showEpisode({ episode, isOver }) {
  // A button that was truly disabled would lose the focus.
  undoButton.ariaDisabled = session.moves.length === 0;
  restartButton.ariaDisabled = session.moves.length === 0;
  redoButton.ariaDisabled = session.undone.length === 0;

  const hasLoneReply = isOver && !episode.isConversation;
  const reply = { kind: "message", by: "agent", text: episode.reply };
  refill(timelinePlace, drawTimeline(hasLoneReply ? [...episode.steps, reply] : episode.steps));
  timelinePlace.querySelector("li:last-child details")?.setAttribute("open", "");

  const hasVerdict = START.hasChecks || episode.status === "error";
  const changes = episode.changes.length ? drawChanges(episode) : el("p.muted", "Nothing has changed.");
  refill(verdictLine, hasVerdict && drawVerdictLine(episode, isOver));
  refill(outcomePlace, section("Diff", el("div.net", changes)), hasVerdict && drawVerdict(episode));
}

const revealLastStep = () => timelinePlace.querySelector("li:last-child")?.scrollIntoView({ block: "nearest" });

function drawVerdictLine({ status, score }, isOver) {
  const text = dotted(score != null && `score ${+score.toFixed(3)}`, !isOver && "if the agent stopped now");
  return [badge(status), el("small", text)];
}

function drawVerdict({ status, reasons, checks, score_checks: scoreChecks }) {
  if (status === "error") return reasons.map(notice);
  const namedChecks = scoreChecks.map((check) => ({ ...check, name: `${check.score}: ${check.name}` }));
  return section(`The checks of ${START.name}`, drawChecks([...checks, ...namedChecks]));
}

const tableChoice = el("select", { onchange: chooseRows });
const searchBox = el("input", { type: "search", value: session.search, onchange: chooseRows });
const rowsPlace = el("div.rows", { tabindex: 0, role: "group", "aria-label": "Rows" });
const rowCountLine = el("small");
const stateCard = drawCard(
  "State",
  el("div.pair", plainField("Table", tableChoice), plainField("Only rows with", searchBox)),
  rowsPlace,
  rowCountLine,
);

function chooseRows() {
  const changes = { table: tableChoice.value, search: searchBox.value };
  inTurn(() => playWith(changes));
}

function showTable({ names, name, columns, rows, count }) {
  if (tableChoice.length !== names.length) refill(tableChoice, names.map((each) => el("option", { value: each }, each)));
  tableChoice.value = name;

  const head = el("tr", columns.map((column) => el("th", { scope: "col" }, column)));
  const body = rows.map((cells) => el("tr", cells.map((cell) => el("td", cell))));
  refill(rowsPlace, el("table", el("thead", head), el("tbody", body)));
  refill(rowCountLine, count > rows.length && `The first ${rows.length} of `, counted(count, "row"));
}
