// Making a task of what was played: the rules that a draft can't guess, `check`'s report, and saving.

const nameBox = el("input", { value: session.name, required: "", oninput: () => retype({ name: nameBox.value }) });
const rulesPlace = el("ul.rules");
const savingProblem = el("div", { role: "alert" });
const reportPlace = el("div.report", { tabindex: -1 });

const checkForm = drawForm(
  () => askForReport("check"),
  plainField("Name", nameBox, `a new file in ${START.folder}`),
  el("div.buttons", el("button", "Check"), el("button.primary", { type: "button", onclick: saveTask }, "Save")),
);

function saveTask() {
  if (checkForm.reportValidity()) askForReport("save");
}

function askForReport(action) {
  inTurn(async () => {
    refill(reportPlace, el("p.muted", "Checking…"));
    try {
      refill(reportPlace, drawReport(await askServer(action, session)));
    } catch (error) {
      forgetReport();
      throw error;
    }
    reportPlace.focus();
  }, savingProblem);
}

// A report goes when the task changes, since it would describe another one.
const forgetReport = () => refill(reportPlace);

function retype(changes) {
  keep(changes);
  forgetReport();
}

function setRules(rules) {
  const wasChecked = reportPlace.hasChildNodes();
  retype({ rules });
  showRules();
  if (wasChecked) askForReport("check");
  else nameBox.focus();
}

const addRule = (key, label, json) => setRules([...session.rules, { key, label, json }]);

function showRules() {
  function drawRule(rule) {
    const remove = () => setRules(session.rules.filter((other) => other !== rule));
    return el("li.item", el("span", rule.label), plainButton("Remove", remove));
  }
  refill(rulesPlace, session.rules.map(drawRule));
}

// A folded form with one line of text to fill in.
function drawQuestion(summary, label, button, onanswer) {
  const box = el("input", { required: "", pattern: ".*\\S.*" });
  const form = drawForm(() => onanswer(box.value), plainField(label, box), el("div.buttons", el("button", button)));
  return el("details", el("summary", summary), form);
}

function drawEvidenceForm() {
  const fact = el("input", { required: "" });
  const proof = el("input", { required: "" });
  const kind = el(
    "select",
    el("option", { value: "result" }, "a result holds these words"),
    el("option", { value: "otherwise" }, "this SQL statement would change a result"),
  );
  function addEvidence() {
    const evidence = { fact: fact.value };
    if (kind.value === "result") evidence.result = { contains: proof.value };
    else evidence.otherwise = proof.value;
    addRule("evidence", `Evidence: ${fact.value} (${proof.value})`, JSON.stringify(evidence));
    form.reset();
  }
  const form = drawForm(
    addEvidence,
    plainField("Fact", fact, "what a tool must have shown the agent, so that a guess fails"),
    plainField("It was shown if", kind),
    plainField("Words or SQL", proof),
    el("div.buttons", el("button", "Add evidence")),
  );
  return el("details", el("summary", "Require evidence"), form);
}

function drawReport({ file, text, exactTexts, report, isSaved }) {
  const figures = dotted(
    report.holes.length > 0 && counted(report.holes.length, "hole"),
    `${counted(report.killed, "mutant")} killed`,
    report.accepted.length > 0 && `${report.accepted.length} accepted`,
  );
  return [
    el("div.title.outcome", el("b", isSaved ? `Saved ${file}` : "Not saved yet"), badge(report.status), el("small", figures)),
    report.status === "error" && report.reasons.map(notice),
    report.holes.map((hole) => drawFinding("failed", hole)),
    report.notes.map((note) => drawFinding("note", note)),
    !isSaved && exactTexts.length > 0 && section("Texts that must match exactly", exactTexts.map(drawExactText)),
    section(file, el("pre", { tabindex: 0 }, text)),
  ];
}

function drawFinding(kind, { name, what, fix, expectation }) {
  function accept(because) {
    addRule("accept", `Accepted ${name}: ${because}`, JSON.stringify({ hole: name, because }));
  }
  return el(
    "div.finding",
    el("div.title", badge(kind, kind === "note" ? "note" : "hole"), el("b.mono", name)),
    el("p", what),
    el("p.muted", fix),
    expectation && el("pre", expectation),
    drawQuestion(`Accept ${name}`, "Why it does no harm", "Accept", accept),
  );
}

function drawExactText(text) {
  function loosen(contains) {
    addRule("loosened", `In place of “${text}”, any text with “${contains}”`, JSON.stringify({ text, contains }));
  }
  return drawQuestion(`Loosen “${text}”`, "Any text with these words", "Loosen", loosen);
}

const savingCard = drawCard("Save as a task", drawEvidenceForm(), rulesPlace, checkForm, savingProblem, reportPlace);
