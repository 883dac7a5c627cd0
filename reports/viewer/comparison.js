// The figures of two runs, and how the second did against the first.

function signed(value, digits = 2) {
  if (value === 0) return figure(0, digits);
  return `${value > 0 ? "+" : "−"}${figure(Math.abs(value), digits)}`;
}

function toneOfDifference(range) {
  if (range?.[0] > 0) return "passed";
  if (range?.[1] < 0) return "failed";
  return "skipped";
}

function drawComparison(runs, comparison) {
  return [
    !comparison.sameSuites && notice("The suites' digests differ, so the two scores are not on the same tasks."),
    el("div.tiles", drawDifferenceTile(comparison), el("div.card.figures", drawFiguresTable(runs))),
  ];
}

function drawDifferenceTile({ range, interval, better, worse, same, p, leftOut }) {
  const omitted = leftOut.length > 0 && el("p", `${counted(leftOut.length, "task")} left out`);
  if (!range) return tile("Difference", figure(null), el("p", "No task can be compared."), omitted);
  const split = `${better} better, ${worse} worse, ${same} the same`;
  let test = `${split} (sign test, p = ${figure(p, 3)})`;
  if (range[0] < range[1]) test = `At worst ${split} (sign test, p at most ${figure(p, 3)})`;
  return tile("Difference", figures(range, 3, signed), el("p", intervalText(interval, signed)), el("p", test), omitted);
}

// Returns a run's figures by their headings. One that the run lacks is left out.
function figuresOf({ agent, overall, scores, cost }) {
  const { passed, failed, unscored, errors, calls, seconds, input_tokens: input, output_tokens: output } = overall;
  const found = new Map([
    ["Agent", el("span.agent", { title: agent }, agent)],
    ["Score", figures(overall.score_range, 3)],
    ["Passed", `${grouped(passed)} of ${grouped(passed + failed + unscored)}`],
    ["Errors", grouped(errors)],
  ]);
  for (const score of scores) found.set(score.name, figures(score.score_range, 3));
  if (calls != null) found.set("Calls", figure(calls, 1));
  if (seconds != null) found.set("Time", duration(seconds));
  if (input != null) found.set("Tokens", `${compact(input)} in, ${compact(output)} out`);
  if (cost) found.set("Cost", `${cost.uncounted > 0 ? "at least " : ""}${money(cost.total)} ${cost.currency}`);
  return found;
}

function drawFiguresTable(runs) {
  const byRun = runs.map(figuresOf);
  const headings = [...new Set(byRun.flatMap((found) => [...found.keys()]))];
  const drawRun = (run, side) =>
    el("tr", el("th", { scope: "row" }, run.name), headings.map((heading) => el("td", byRun[side].get(heading) ?? "–")));
  return el(
    "table",
    el("thead", el("tr", el("td"), headings.map((heading) => el("th", heading)))),
    el("tbody", runs.map(drawRun)),
  );
}
