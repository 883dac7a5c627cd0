// The page of one run or two. When it is served, it follows the folders as they change.

const { isServed, ...firstData } = pageData();
let data = firstData;
let joined = joinTasks(data);

const summary = el("div.summary");
const connection = el("div.connection", { role: "status" });
const causesBox = el("div.box");
const plotBox = el("div.box");

function drawSummary() {
  const { runs, comparison } = data;
  const [first] = runs;
  const tasks = counted(joined.tasks.size, "task");
  const started = first.started && new Date(first.started).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
  const subtitle = comparison ? tasks : dotted(first.agent, tasks, counted(first.saved, "episode"), started);
  refill(
    summary,
    drawHeader(runs.map((run) => run.name).join(" → "), subtitle),
    runs.map((run) => drawProgress(run, isServed)),
    runs.map(drawMixedWarning),
    comparison ? drawComparison(runs, comparison) : drawTiles(first),
  );
  refill(plotBox, !comparison && first.passAtK.length > 1 && drawPlot(first));
}

function drawControls() {
  const filters = { "": "All tasks", failing: "Failing", flaky: "Flaky", errors: "With errors" };
  if (data.comparison) Object.assign(filters, { worse: "Worse", better: "Better" });
  const orders = { "": "By name", worst: "Worst first" };
  return el("div.controls", drawSearch(), drawMenu("show", "Show", filters), drawMenu("order", "Order", orders));
}

function episodeOf(choice, side) {
  const episodes = joined.tasks.get(choice[0])?.sides[side];
  return episodes?.find(({ attempt }) => String(attempt) === attemptIn(choice, side));
}

// Returns the details of one run's episode, or a sentence that says why there are none.
async function loadEpisode(choice, side) {
  const [task] = choice;
  const run = data.runs[side].name;
  const attempt = attemptIn(choice, side);
  const episode = episodeOf(choice, side);
  if (!joined.tasks.get(task)?.sides[side].length) return `${run} has no task called ${task}.`;
  if (!episode) return `${run} has no attempt ${attempt} of ${task}.`;
  if (episode.status === "pending") return `Attempt ${attempt} of ${task} has not run yet.`;
  if (isServed) return fetchJson(`runs/${joinParts([side, task, attempt])}`);
  return unpack(side, episode.position);
}

async function drawDetails(choice) {
  const episodes = await Promise.all(data.runs.map((_, side) => loadEpisode(choice, side)));
  if (data.comparison) return [el("h2", choice[0]), el("div.pair", episodes.map(drawEpisodeOfPair))];
  return typeof episodes[0] === "string" ? notice(episodes[0]) : drawEpisode(episodes[0]);
}

function drawEpisodeOfPair(episode, side) {
  const name = el("b", data.runs[side].name);
  if (typeof episode === "string") return el("div", name, notice(episode));
  const title = el("div.title", name, el("span.muted", `attempt ${episode.attempt}`), badge(episode.status));
  return el("div", title, drawEpisodeBody(episode));
}

const runBoard = {
  firstChoice() {
    const isWrong = ({ status }) => status === "failed" || status === "error";
    return firstEpisode(joined.tasks, isWrong) ?? firstEpisode(joined.tasks, ({ status }) => status === "passed");
  },
  draw() {
    refill(causesBox, drawCauses(data.causes, data.runs, joined.tasks));
    refill(list, drawCauseFilter(), drawGrid(visibleRows(joined.groups), data.runs));
  },
  reveal([name]) {
    const task = joined.tasks.get(name);
    if (task?.family) familyFolds.set(task.family, true);
    turnToRow(visibleRows(joined.groups).indexOf(task));
  },
  chosenIds: (choice) => data.runs.map((_, side) => [side, choice[0], attemptIn(choice, side)]),
  version: (choice) => data.runs.map((_, side) => ({ ...episodeOf(choice, side), position: null })),
  details: drawDetails,
};

async function refresh() {
  try {
    const latest = await fetchJson("runs");
    refill(connection);
    if (JSON.stringify(latest) === JSON.stringify(data)) return;
    data = latest;
  } catch (error) {
    const text = `This page is out of date. ${error.message}`;
    if (connection.textContent !== text) refill(connection, notice(text));
    return;
  }
  joined = joinTasks(data);

  // What grows above the list must not push it away from a reader who has scrolled to it.
  const listTop = list.getBoundingClientRect().top;
  drawSummary();
  redrawBoard();
  if (scrollY > 0) scrollBy(0, list.getBoundingClientRect().top - listTop);
}

// The pause grows with the time that an answer takes, so that a large run costs its job little CPU.
async function follow() {
  let spent = 0;
  while (true) {
    const shortestPause = data.runs.some((run) => run.missing > 0) ? 1000 : 10_000;
    await new Promise((resolve) => setTimeout(resolve, Math.max(shortestPause, 10 * Math.min(spent, 6000))));
    if (document.hidden) continue;
    const start = performance.now();
    await refresh();
    spent = performance.now() - start;
  }
}

document.body.classList.toggle("two-runs", data.runs.length === 2);
drawSummary();
const gridCard = el("div.card", drawControls(), list, drawLegend(RUN_LEGEND));
startBoard(runBoard, [connection, summary], [plotBox, causesBox, gridCard]);
if (isServed) follow();
