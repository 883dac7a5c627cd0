// One episode: its prompt, its checks, its timeline and the final diff.

function drawEpisode(episode) {
  const { task, attempt, status } = episode;
  return [
    el("div.title", el("h2", task), el("span.muted", `attempt ${attempt}`), badge(status)),
    drawEpisodeBody(episode),
  ];
}

function drawEpisodeBody(episode) {
  const { status, checks, score_checks: scoreChecks, judgements, diff, isConversation } = episode;
  const namedChecks = scoreChecks.map((check) => ({ ...check, name: `${check.score}: ${check.name}` }));
  const finalChanges = episode.changes.length ? drawChanges(episode) : el("p.muted", "Nothing changed.");
  return [
    el("p.muted", episodeFigures(episode)),
    episodeNotices(episode).map(notice),
    episode.instructions && el("details.system", el("summary", "System message"), el("pre", episode.instructions)),
    episode.prompt && !isConversation && section("Prompt", el("blockquote", episode.prompt)),
    checks.length > 0 && section("Checks", drawChecks(checks)),
    namedChecks.length > 0 && section("Named scores", drawChecks(namedChecks)),
    judgements.length > 0 && section("Judges", judgements.map(drawJudgement)),
    section(isConversation ? "Conversation" : "Timeline", drawTimeline(episode.steps)),
    episode.reply && !isConversation && section("Reply", el("blockquote.reply", episode.reply)),
    status !== "error" && section("Final diff", finalChanges),
    status === "failed" && diff.length > 0 && section("Against the task", drawDiff(diff)),
    el("details.record", el("summary", "Record"), drawFacts(episode.facts)),
  ];
}

function episodeFigures(episode) {
  const { score, tokens } = episode;
  return dotted(
    score == null ? "no score" : `score ${+score.toFixed(3)}`,
    counted(episode.calls, "call"),
    duration(episode.seconds),
    tokens && counted(tokens.input + tokens.output, "token"),
    episode.cost != null && `${money(episode.cost)} ${episode.currency}`,
    episode.ending && words(episode.ending),
    episode.answer && `${episode.answer} answer`,
  );
}

function episodeNotices(episode) {
  const texts = episode.status === "error" ? [...episode.reasons] : [episode.ending_detail];
  texts.push(episode.promptCut);
  if (episode.listed_tools === false) texts.push("The agent never listed the tools.");
  for (const reason of episode.retried) texts.push(`Retried after an error: ${reason}`);
  return texts.filter(Boolean);
}

const drawChecks = (checks) => el("ul.checks", checks.map(drawCheck));

function drawCheck({ name, passed, reason }) {
  const status = passed ? "passed" : "failed";
  const mark = el(`i.cell.${status}`, { role: "img", "aria-label": status }, MARKS[status]);
  return el("li", mark, el("div", name, reason && el("p.reason", reason)));
}

function drawJudgement({ question, model, answer, text }) {
  return el(
    "div.judgement",
    el("p", question),
    el("div.title", badge("changed", answer ?? "no answer"), el("small", model)),
    el("blockquote.reply", text),
  );
}

function drawFacts(facts) {
  return el("dl", Object.entries(facts).map(([name, value]) => [el("dt", name), el("dd", value || "–")]));
}
