// A run's figures, and what a reader must know before trusting them.

const compact = new Intl.NumberFormat("en", { notation: "compact" }).format;
const intervalText = ([low, high], format = figure) => `95% interval ${format(low)} to ${format(high)}`;

function drawTiles(run) {
  const { overall, scores, cost } = run;
  return el(
    "div.tiles",
    drawScoreTile(run),
    drawPassedTile(run),
    "right" in overall.answers && drawAnswersTile(overall.answers),
    scores.map(drawNamedScoreTile),
    run.passHatK.length > 1 && drawReliabilityTile(run),
    overall.calls != null && tile("Calls", figure(overall.calls, 1), el("p", "an episode")),
    overall.seconds != null && tile("Time", duration(overall.seconds), el("p", "an episode")),
    overall.input_tokens != null && drawTokensTile(overall),
    cost && drawCostTile(cost),
  );
}

function drawScoreTile({ overall, missing }) {
  const { score_range: range, interval, errors, unscored } = overall;
  const notes = [];
  if (interval) notes.push(drawIntervalTrack(range, interval), el("p", intervalText(interval)));
  if (unscored > 0) {
    const what = unscored > errors ? "Errors and episodes not run" : "Errors";
    notes.push(el("p", `${what} count as 0, and as 1`));
  }
  const errorCount = badge(errors ? "error" : "skipped", counted(errors, "error"));
  return tile(missing > 0 ? "Score so far" : "Score", [figures(range, 3), errorCount], notes);
}

function drawIntervalTrack(range, interval) {
  const span = ([low, high]) => ({ style: { left: percent(low), right: percent(1 - high) } });
  const isOpen = range[0] < range[1];
  const score = isOpen ? el("span.range.open", span(range)) : el("span.point", { style: { left: percent(range[0]) } });
  return el("div.track", el("span.range", span(interval)), score);
}

function drawPassedTile({ overall, missing }) {
  const { passed, failed, errors, unscored, retries } = overall;
  const total = `of ${grouped(passed + failed + unscored)} ${unscored ? "episodes" : "graded"}`;
  return tile(
    "Passed",
    [grouped(passed), el("small", total)],
    drawShares({ passed, failed, error: errors, pending: missing }),
    el("p", `${grouped(failed)} failed`, retries > 0 && `, ${grouped(retries)} retried`),
  );
}

function drawAnswersTile({ right, wrong, missing, malformed }) {
  return tile("Right answers", grouped(right), el("p", `${wrong} wrong, ${missing} missing, ${malformed} malformed`));
}

function drawNamedScoreTile({ name, score_range: range, interval, tasks }) {
  return tile(name, figures(range, 3), el("p", `${intervalText(interval)}, on ${counted(tasks, "task")}`));
}

function drawReliabilityTile({ overall, passAtK, passHatK }) {
  const k = passHatK.length;
  const isBound = overall.unscored > 0;
  const note = el("p", `pass@${k} is `, isBound && "at least ", figure(passAtK.at(-1)));
  return tile(`pass^${k}`, [isBound && el("small", "at least"), figure(passHatK.at(-1))], note);
}

function drawTokensTile({ input_tokens: input, output_tokens: output }) {
  return tile("Tokens in", compact(input), el("p", `${compact(output)} out`));
}

function drawCostTile({ total, currency, uncounted, retries, per_episode: perEpisode }) {
  return tile(
    "Cost",
    [uncounted > 0 && el("small", "at least"), money(total), el("small", currency)],
    el("p", `${money(perEpisode)} an episode`, retries > 0 && `, ${money(retries)} on retries`),
  );
}

function drawProgress({ name, saved, missing }, isServed) {
  if (missing === 0) return null;
  let advice = "It was exported before the job had ended.";
  if (isServed) advice = "This page follows the job. If that has stopped, go on with --resume.";
  return el(
    "div.card.progress",
    el("b", `${name} is unfinished: ${grouped(saved)} of ${counted(saved + missing, "episode")}`),
    el("progress", { value: saved, max: saved + missing, "aria-label": "Episodes saved" }),
    el("small", advice),
  );
}

function drawMixedWarning({ name, mixed }) {
  if (mixed.length === 0) return null;
  let names = mixed.slice(0, 5).join(", ");
  if (mixed.length > 5) names += ` and ${grouped(mixed.length - 5)} more`;
  return notice(`In ${name}, not every attempt was graded against the same version of ${names}.`);
}
