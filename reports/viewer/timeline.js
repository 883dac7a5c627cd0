// An episode's steps: calls with what each changed, a model's thoughts, messages and events.

const ACTOR_SIGNS = { agent: "A", user: "U", world: "W" };

function drawTimeline(steps) {
  if (steps.length === 0) return el("p.muted", "The agent made no call.");
  const drawers = { call: drawCallStep, thought: drawThoughtStep, message: drawMessageStep, mark: drawMarkStep };
  return el("ol.timeline", steps.map((step) => drawers[step.kind](step)));
}

const drawThoughtStep = ({ text }) => el("li.said", el("i", "…"), el("div", text));

function drawMessageStep(step) {
  const body = el("div", el("small", originOfStep(step)), el("blockquote", step.text));
  return el(`li.message.by-${step.by}`, el("i", ACTOR_SIGNS[step.by]), body);
}

function drawMarkStep({ by, cause }) {
  const text = cause === "end" ? "The user has left." : `The ${cause} has fired.`;
  return el(`li.mark.by-${by}`, el("i", ACTOR_SIGNS[by]), el("div", text));
}

// Returns such as "user · turn 1 · fact email".
function originOfStep({ by, turn, cause }) {
  return dotted(by, turn > 0 && `turn ${turn}`, cause !== "turn" && cause);
}

function drawCallStep(step) {
  const ok = step.outcome === "ok";
  let sign = step.number ?? "?";
  let aside = step.seconds > 0 && `at ${duration(step.started)}, took ${duration(step.seconds)}`;
  if (step.by !== "agent") {
    sign = ACTOR_SIGNS[step.by];
    aside = originOfStep(step);
  }
  const title = el(
    "div.title",
    el("b.mono", step.tool || "unreadable call"),
    !ok && badge("failed", words(step.outcome)),
    step.fault && badge("error", `fault: ${words(step.fault)}`),
    el("span.muted.timing", aside),
  );
  const body = el(
    "div",
    title,
    el("div.mono.arguments", step.arguments),
    step.answer && drawToolAnswer(step.answer, ok),
    step.bug && el("pre.notice", step.bug),
    drawChanges(step),
  );
  return el(ok ? `li.call.by-${step.by}` : "li.call.bad", el("i", sign), body);
}

// Spaces are shown as they are, because a task may turn on them.
function drawToolAnswer(answer, ok) {
  const longestUnfolded = ok ? 70 : 300;
  if (answer.length <= longestUnfolded) return el("div.mono.answer", "→ ", el("samp", answer));
  const firstLine = answer.slice(0, 300).replaceAll("\n", "↵");
  return el("details.mono.answer", el("summary", firstLine), el("pre", answer));
}
