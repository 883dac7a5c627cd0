// An interop run: scenarios by clients.

function drawMatrix(name, { clients }) {
  const panel = el("aside.card");
  const groups = new Map();
  clients.forEach((client, column) => {
    for (const outcome of client.scenarios) {
      if (!groups.has(outcome.group)) groups.set(outcome.group, new Map());
      const rows = groups.get(outcome.group);
      if (!rows.has(outcome.scenario)) rows.set(outcome.scenario, clients.map(() => null));
      rows.get(outcome.scenario)[column] = outcome;
    }
  });

  function drawCell(outcome, column) {
    if (!outcome) return el("td");
    const client = clients[column];
    const onclick = ({ target }) => {
      markChosen(target);
      panel.replaceChildren(el("article", drawOutcome(client, outcome)));
    };
    const title = `${client.name}, ${outcome.scenario}: ${outcome.verdict}`;
    const kind = outcome.verdict + (outcome.known && outcome.verdict === "failed" ? ".partial" : "");
    return el("td", el(`button.cell.${kind}`, { title, onclick }, MARKS[outcome.verdict]));
  }

  function drawRow([scenario, outcomes]) {
    // An outcome that failed outside the scenario's rule cites no section, and has a lower level.
    const { level } = outcomes.find((each) => each?.spec) ?? outcomes.find(Boolean);
    return el("tr", el("th", scenario), el("td.muted", level), outcomes.map(drawCell));
  }

  const table = el(
    "table.matrix",
    el("thead", el("tr", el("th"), el("th"), clients.map((client) => el("th", client.name)))),
    [...groups].map(([group, rows]) =>
      el("tbody", el("tr", el("th", { colspan: clients.length + 2 }, el("h3", group))), [...rows].map(drawRow)),
    ),
  );
  layout(name, `interop · ${counted(clients.length, "client")}`, clients.map(drawClient), el("div.card", table), panel);
  (table.querySelector(".failed") ?? table.querySelector(".cell"))?.click();
}

function drawClient({ name, revision, scenarios }) {
  const count = (verdict) => scenarios.filter((outcome) => outcome.verdict === verdict).length;
  const shares = ["passed", "failed", "skipped"].filter(count);
  return tile(
    name,
    [count("passed"), el("small", `of ${count("passed") + count("failed")} passed`)],
    el("div.track", shares.map((verdict) => el(`span.share.${verdict}`, { style: { flexGrow: count(verdict) } }))),
    el("p", revision && `revision ${revision}`),
  );
}

function drawOutcome(client, { scenario, verdict, known, level, spec, summary, reasons, rerun, exchange }) {
  return [
    el("div.title", el("h2", scenario), el("span.muted", client.name), badge(verdict), known && badge("error", "known")),
    el("p.muted", [level, spec].filter(Boolean).join(" · ")),
    section("Scenario", el("blockquote", summary)),
    reasons.length > 0 && section("Reasons", reasons.map((reason) => el("p.reason", reason))),
    exchange.length > 0 && section("On the wire", el("pre", exchange.join("\n"))),
    rerun && section("Run it again", el("pre", rerun)),
  ];
}
