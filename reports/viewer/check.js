// The page of a report of `check`. A choice is a task's name, and perhaps the name of one of its findings.

const { tasks } = pageData();
const FINDING_TONES = { hole: "failed", note: "note", accepted: "skipped" };
const CHECK_LEGEND = [
  ["passed", "no hole"],
  ["failed", "hole"],
  ["error", "not checked"],
  ["note", "note"],
  ["skipped", "accepted hole"],
];

const holesOf = (task) => task.findings.filter(({ kind }) => kind === "hole");
const sumOverTasks = (count) => tasks.reduce((sum, task) => sum + count(task), 0);

function fittingTasks() {
  const text = searchText();
  const { show } = address.filters;
  return tasks.filter(({ name, status }) => name.toLowerCase().includes(text) && (!show || status === show));
}

function drawCheckedTask(task) {
  const { name, status, findings } = task;
  const cell = drawItem(`cell.${status}`, ["task", name], `${name}: ${status}`, () => [name], MARKS[status]);
  const drawChip = (finding) => {
    const tone = FINDING_TONES[finding.kind];
    const choice = [name, finding.name];
    const label = `${name}, ${finding.kind}: ${finding.name}`;
    return drawItem(`badge.chip.${tone}`, ["task", ...choice], label, () => choice, `${MARKS[tone]} ${finding.name}`);
  };
  return el("div.row.checked", { "data-row": "" }, cell, el("span.name", name), el("span.cells", findings.map(drawChip)));
}

async function drawCheckDetails([taskName, findingName]) {
  const task = tasks.find(({ name }) => name === taskName);
  if (!task) return notice(`The report has no task called ${taskName}.`);
  if (findingName === undefined) return drawTaskReport(task);
  const finding = task.findings.find(({ name }) => name === findingName);
  if (!finding) return notice(`${taskName} has no hole called ${findingName}.`);
  return drawFinding(finding, await unpack(0, finding.position));
}

function drawTaskReport(task) {
  const { name, status, killed, reorderings, error, sampled, untried } = task;
  const counts = dotted(
    counted(holesOf(task).length, "hole"),
    `${counted(killed, "mutant")} killed`,
    `${counted(reorderings, "reordering")} passed`,
  );
  return [
    el("div.title", el("h2", name), badge(status)),
    el("p.muted", counts),
    error && notice(error),
    sampled && notice(`Sampled ${sampled.writes} of the solution's ${sampled.of} writes. --every-write mutates them all.`),
    section("Prompt", el("blockquote", task.prompt)),
    untried.length > 0 && section("Never tried as an extra write", el("p.mono", untried.join(", "))),
  ];
}

function drawFinding({ name, kind }, { place, what, fix, expectation, script, run }) {
  return [
    el("div.title", el("h2", name), badge(FINDING_TONES[kind], kind)),
    el("p.muted", place),
    section("What was found", el("blockquote.what", what)),
    el("section.fix", el("h3", "Fix"), el("p", fix), expectation && el("pre", expectation)),
    script && section("The script that shows it", el("pre", script)),
    run && el("section.run", el("div.title", el("b", "The run that shows it"), badge(run.status)), drawEpisodeBody(run)),
  ];
}

function drawCheckTiles() {
  const counts = { passed: 0, failed: 0, error: 0 };
  for (const { status } of tasks) counts[status] += 1;
  const notes = sumOverTasks((task) => task.findings.filter(({ kind }) => kind === "note").length);
  return el(
    "div.tiles",
    tile("Passed", [grouped(counts.passed), el("small", `of ${counted(tasks.length, "task")}`)], drawShares(counts)),
    tile("Holes", grouped(sumOverTasks((task) => holesOf(task).length)), el("p", `in ${counted(counts.failed, "task")}`)),
    tile("Notes", grouped(notes), el("p", "which fail no task")),
    tile("Mutants killed", grouped(sumOverTasks((task) => task.killed)), el("p", "wrong episodes that failed")),
  );
}

const checkBoard = {
  firstChoice() {
    const task = tasks.find(({ status }) => status !== "passed") ?? tasks[0];
    return task && [task.name, ...holesOf(task).slice(0, 1).map(({ name }) => name)];
  },
  draw: () => refill(list, drawPageOf(fittingTasks(), drawCheckedTask)),
  reveal: ([taskName]) => turnToRow(fittingTasks().findIndex(({ name }) => name === taskName)),
  chosenIds: (choice) => [["task", ...choice]],
  details: drawCheckDetails,
};
const checkFilter = drawMenu("show", "Show", { "": "All tasks", failed: "With holes", error: "With errors" });
startBoard(
  checkBoard,
  [drawHeader("check", counted(tasks.length, "task")), drawCheckTiles()],
  el("div.card", el("div.controls", drawSearch(), checkFilter), list, drawLegend(CHECK_LEGEND)),
);
