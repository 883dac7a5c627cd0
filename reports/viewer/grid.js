// The grid's rows: a task with a cell for each attempt, or a family with a bar of its episodes.

const RUN_LEGEND = [
  ["passed", "passed"],
  ["failed", "failed"],
  ["failed.partial", "partial credit"],
  ["error", "error"],
  ["pending", "not run yet"],
];

function drawGrid(rows, runs) {
  const heading = el("div.row.heading", el("span"), runs.map((run) => el("span", run.name)), el("span.score", "change"));
  const drawRow = (row) => (row.isFamily ? drawFamilyRow(row) : drawTaskRow(row, runs));
  return el("div.grid", runs.length === 2 && heading, drawPageOf(rows, drawRow));
}

function drawTaskRow(task, runs) {
  const drawSide = (episodes, side) =>
    el("span.cells", episodes.filter(fitsCause).map((episode) => drawEpisodeCell(task, episode, side, runs)));
  return el(
    task.family ? "div.row.member" : "div.row",
    { "data-row": "" },
    el("span", el("span.name", task.name), task.isMixed && [" ", badge("error", "mixed versions")]),
    task.sides.map(drawSide),
    drawRowScore(task),
  );
}

function drawEpisodeCell(task, { attempt, status, score }, side, runs) {
  const isPartial = status === "failed" && score > 0;
  let label = `${task.name}, attempt ${attempt}: ${status === "pending" ? "not run yet" : status}`;
  if (isPartial) label += `, score ${figure(score)}`;
  if (runs.length === 2) label = `${runs[side].name}, ${label}`;
  const classes = isPartial ? "cell.failed.partial" : `cell.${status}`;
  return drawItem(classes, [side, task.name, attempt], label, () => choiceOf(task, side, attempt), MARKS[status]);
}

// A choice is a task's name, and an attempt for each run.
const attemptIn = (choice, side) => choice[side + 1] ?? choice[1] ?? "1";

// The other run keeps its attempt within a task. In a new task it takes the same one, or else its first.
function choiceOf(task, chosenSide, attempt) {
  const attempts = task.sides.map((episodes, side) => {
    if (side === chosenSide) return attempt;
    const wanted = address.choice[0] === task.name ? attemptIn(address.choice, side) : attempt;
    return (episodes.find((episode) => episode.attempt === Number(wanted)) ?? episodes[0])?.attempt ?? attempt;
  });
  return [task.name, ...attempts.map(String)];
}

function drawFamilyRow(family) {
  const { name, members, isOpen, ranges } = family;
  function onclick() {
    familyFolds.set(name, !isOpen);
    redrawBoard();
  }
  const attributes = { "data-id": joinParts(["family", name]), tabindex: -1, "aria-expanded": isOpen, onclick };
  return el(
    "div.row.family",
    { "data-row": "" },
    el("button.item.fold", attributes, el("span.name", name), " ", el("small", counted(members.length, "task"))),
    ranges.map((_, side) => drawFamilyBar(members.flatMap((task) => task.sides[side]).filter(fitsCause))),
    drawRowScore(family),
  );
}

function drawFamilyBar(episodes) {
  const counts = { passed: 0, failed: 0, error: 0, pending: 0 };
  for (const { status } of episodes) counts[status] += 1;
  const label = Object.entries(counts).map(([status, count]) => `${count} ${status}`).join(", ");
  return el("span.bar", { role: "img", title: label, "aria-label": label }, drawShares(counts));
}

function drawRowScore({ ranges, difference, leftOut }) {
  if (ranges.length === 1) return el("span.score", figures(ranges[0]));
  if (leftOut) return el("small.score", leftOut);
  return el(`span.score.${toneOfDifference(difference)}`, figures(difference, 2, signed));
}
