// The page of an interop run: scenarios by clients. A choice is a client's name and a scenario.

const { name: runName, clients } = pageData();
const MATRIX_LEGEND = [
  ["passed", "passed"],
  ["failed", "failed"],
  ["failed.partial", "known failure"],
  ["skipped", "skipped"],
];

// Returns each group's scenarios, and for each of those every client's outcome or null.
function groupOutcomes() {
  const groups = new Map();
  clients.forEach((client, column) => {
    for (const outcome of client.scenarios) {
      if (!groups.has(outcome.group)) groups.set(outcome.group, new Map());
      const rows = groups.get(outcome.group);
      if (!rows.has(outcome.scenario)) rows.set(outcome.scenario, clients.map(() => null));
      rows.get(outcome.scenario)[column] = outcome;
    }
  });
  return groups;
}

function drawMatrix() {
  const drawGroup = ([group, rows]) => {
    const heading = el("tr", el("th", { colspan: clients.length + 2 }, el("h3", group)));
    return el("tbody", heading, [...rows].map(drawScenarioRow));
  };
  const head = el("thead", el("tr", el("th"), el("th"), clients.map((client) => el("th", client.name))));
  return el("table.matrix", head, [...groupOutcomes()].map(drawGroup));
}

function drawScenarioRow([scenario, outcomes]) {
  // An outcome that failed outside the scenario's rule cites no section, and has a lower level.
  const { level } = outcomes.find((each) => each?.spec) ?? outcomes.find(Boolean);
  return el("tr", { "data-row": "" }, el("th", scenario), el("td.muted", level), outcomes.map(drawOutcomeCell));
}

function drawOutcomeCell(outcome, column) {
  if (!outcome) return el("td");
  const { scenario, verdict, known } = outcome;
  const choice = [clients[column].name, scenario];
  const isKnownFailure = known && verdict === "failed";
  const label = `${choice.join(", ")}: ${isKnownFailure ? "known failure" : verdict}`;
  const classes = isKnownFailure ? "cell.failed.partial" : `cell.${verdict}`;
  return el("td", drawItem(classes, choice, label, () => choice, MARKS[verdict]));
}

function drawClientTile({ name, revision, revisions, scenarios }) {
  const counts = { passed: 0, failed: 0, skipped: 0 };
  for (const { verdict } of scenarios) counts[verdict] += 1;
  const total = el("small", `of ${counts.passed + counts.failed} passed`);
  const testedIn = revisions.join(" and ") || revision; // An older run names only one.
  return tile(name, [counts.passed, total], drawShares(counts), el("p", testedIn && `tested in ${testedIn}`));
}

function drawOutcome([clientName, scenario]) {
  const client = clients.find(({ name }) => name === clientName);
  if (!client) return notice(`${runName} has no client called ${clientName}.`);
  const outcome = client.scenarios.find((each) => each.scenario === scenario);
  if (!outcome) return notice(`${clientName} has no scenario called ${scenario ?? '""'}.`);

  const { verdict, known, level, spec, summary, reasons, rerun, exchange } = outcome;
  return [
    el("div.title", el("h2", scenario), el("span.muted", clientName), badge(verdict), known && badge("error", "known")),
    el("p.muted", dotted(level, spec)),
    section("Scenario", el("blockquote", summary)),
    reasons.length > 0 && section("Reasons", reasons.map((reason) => el("p.reason", reason))),
    exchange.length > 0 && section("On the wire", drawExchange(exchange)),
    rerun && section("Run it again", el("pre", rerun)),
  ];
}

const matrix = drawMatrix();
const matrixBoard = {
  firstChoice: () => (matrix.querySelector(".failed") ?? matrix.querySelector(".item"))?.choice(),
  draw: () => refill(list, matrix),
  reveal() {},
  chosenIds: (choice) => [choice],
  details: drawOutcome,
};
startBoard(
  matrixBoard,
  [drawHeader(runName, `interop · ${counted(clients.length, "client")}`), el("div.tiles", clients.map(drawClientTile))],
  el("div.card", list, drawLegend(MATRIX_LEGEND)),
);
