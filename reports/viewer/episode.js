// One episode: its checks, its prompt, its calls with what each changed, and the final diff.

const SIGNS = { added: "+", changed: "~", removed: "−" };

async function loadEpisode(run, { task, attempt, index }) {
  if (!run.batch) {
    const response = await fetch(`${encodeURIComponent(task.name)}/${attempt}`);
    if (!response.ok) throw new Error(await response.text());
    return response.json();
  }
  const packed = atob(document.getElementById(`pack-${Math.floor(index / run.batch)}`).textContent);
  const bytes = new Blob([Uint8Array.from(packed, (letter) => letter.charCodeAt(0))]);
  const batch = await new Response(bytes.stream().pipeThrough(new DecompressionStream("gzip"))).json();
  return batch[index % run.batch];
}

function drawEpisode(episode) {
  const { status, tokens, checks, score_checks: scoreChecks, diff, steps } = episode;
  const facts = [
    episode.score == null ? "no score" : `score ${+episode.score.toFixed(3)}`,
    counted(episode.calls, "call"),
    duration(episode.seconds),
    tokens && counted(tokens.input + tokens.output, "token"),
    episode.cost != null && `${money(episode.cost)} ${episode.currency}`,
    episode.ending && words(episode.ending),
    episode.answer && `${episode.answer} answer`,
  ];
  const notices = [
    ...(status === "error" ? episode.reasons : [episode.ending_detail]),
    episode.listed_tools === false && "The agent never listed the tools.",
    ...episode.retried.map((reason) => `Retried after an error: ${reason}`),
  ];
  return [
    el("div.title", el("h2", episode.task), el("span.muted", `attempt ${episode.attempt}`), badge(status)),
    el("p.muted", facts.filter(Boolean).join(" · ")),
    notices.filter(Boolean).map((text) => el("p.notice", text)),
    section("Prompt", el("blockquote", episode.prompt)),
    checks.length > 0 && section("Checks", el("ul.checks", checks.map(drawCheck))),
    scoreChecks.length > 0 && section("Named scores", el("ul.checks", scoreChecks.map(drawScoreCheck))),
    section(
      "Timeline",
      steps.length ? el("ol.timeline", steps.map(drawStep)) : el("p.muted", "The agent made no call."),
    ),
    episode.reply && section("Reply", el("blockquote.reply", episode.reply)),
    status !== "error" &&
      section("Final diff", episode.changes.length ? drawChanges(episode) : el("p.muted", "Nothing changed.")),
    status === "failed" && diff.length > 0 && section("Against the task", el("div.diff", diff.map(drawDiffLine))),
    el("details.record", el("summary", "Record"), el("dl", Object.entries(episode.facts).map(drawFact))),
  ];
}

const drawFact = ([name, value]) => [el("dt", name), el("dd", value ?? "–")];
const drawDiffLine = (line) => el("div", { "data-kind": line.split(" ")[0] }, line);

const drawScoreCheck = (check) => drawCheck({ ...check, name: `${check.score}: ${check.name}` });

function drawCheck({ name, passed, reason }) {
  const status = passed ? "passed" : "failed";
  return el("li", el(`i.cell.${status}`, MARKS[status]), el("div", name, reason && el("p.reason", reason)));
}

function drawStep(step) {
  if ("said" in step) return el("li.said", el("i", "…"), el("div", step.said));
  const ok = step.outcome === "ok";
  const timing = step.number && `at ${duration(step.started)}, took ${duration(step.seconds)}`;
  return el(
    ok ? "li" : "li.bad",
    el("i", step.number ?? "?"),
    el(
      "div",
      el(
        "div.title",
        el("b.mono", step.tool || "unreadable call"),
        !ok && badge("failed", words(step.outcome)),
        step.fault && badge("error", `fault: ${words(step.fault)}`),
        el("span.muted.timing", timing),
      ),
      el("div.mono.arguments", step.arguments),
      step.answer && drawAnswer(step.answer, ok),
      step.bug && el("pre.notice", step.bug),
      drawChanges(step),
    ),
  );
}

function drawAnswer(answer, ok) {
  const line = answer.slice(0, 300).replace(/\s+/g, " ");
  if (answer.length <= (ok ? 70 : 300)) return el("div.mono.answer", `→ ${line}`);
  return el("details.mono.answer", el("summary", line), el("pre", answer));
}

function drawChanges({ changes, moreChanges }) {
  const drawCell = ([column, value, next]) =>
    el("span", el("em", column), next == null ? value : [el("del", value), " → ", el("ins", next)]);
  return [
    ...changes.map(({ kind, table, cells }) =>
      el(`div.change.${kind}`, el("b", `${SIGNS[kind]} ${table}`), cells.map(drawCell)),
    ),
    moreChanges > 0 && el("p.muted", `and ${counted(moreChanges, "more row")} in result.json`),
  ];
}
