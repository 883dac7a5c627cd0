// A run: its numbers, the pass^k plot, and the grid of tasks by attempts.

function drawRun(run) {
  const panel = el("aside.card", el("p.muted", "No episode is saved yet."));
  const episodes = [];
  let chosen;

  async function choose(episode) {
    chosen = episode;
    markChosen(episode.cell);
    const drawn = await loadEpisode(run, episode).then(drawEpisode, (error) => el("p.notice", `${error}`));
    if (chosen !== episode) return;
    panel.replaceChildren(el("article", drawn));
    panel.scrollTop = 0;
  }

  function pick(episode) {
    history.replaceState(null, "", episode.link);
    episode.cell.focus();
    choose(episode);
    if (matchMedia("(max-width: 900px)").matches) panel.scrollIntoView();
  }

  for (const task of run.tasks) {
    task.cells = task.episodes.map(([attempt, status, score], index) => {
      const cell = el(`button.cell.${status}`, { title: `${task.name}, attempt ${attempt}: ${status}` });
      if (status === "failed" && score > 0) cell.classList.add("partial");
      const link = `#${encodeURIComponent(task.name)}/${attempt}`;
      episodes.push((cell.episode = { task, attempt, status, cell, link, index: episodes.length }));
      cell.append(MARKS[status]);
      const unrun = attempt - 1 - (task.episodes[index - 1]?.[0] ?? 0); // They leave a gap, to keep the columns.
      if (unrun) cell.style.marginLeft = `${24 * Math.min(unrun, 10)}px`;
      return cell;
    });
    task.row = el(
      "div.row",
      el("span.name", { title: task.reason || task.name }, task.name),
      el("span.cells", task.cells),
      el(task.range[0] < task.range[1] ? "span.score.open" : "span.score", figures(task.range)),
    );
  }

  const grid = el("div.grid", {
    onclick: ({ target }) => target.episode && pick(target.episode),
    onkeydown: (event) => {
      const next = event.target.episode && neighbour(event.target, event.key);
      if (next) (event.preventDefault(), pick(next.episode));
    },
  });
  const started = run.started && new Date(run.started).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
  layout(
    run.name,
    [run.agent, counted(run.tasks.length, "task"), counted(episodes.length, "episode"), started].filter(Boolean).join(" · "),
    drawTiles(run),
    [
      run.refusals.length > 0 && drawRefusals(run),
      run.passAtK.length > 1 && drawPlot(run),
      el("div.card", drawControls(run.tasks, grid), grid),
    ],
    panel,
  );

  const linked = () => episodes.find(({ link }) => link === location.hash);
  const first = linked() ?? episodes.find(({ status }) => status !== "passed") ?? episodes[0];
  if (first) choose(first);
  onhashchange = () => linked() && choose(linked());
}

function neighbour(cell, key) {
  const row = cell.closest(".row");
  const column = [...cell.parentNode.children].indexOf(cell);
  const inRow = (other) => other && (other.children[1].children[column] ?? other.children[1].lastChild);
  return {
    ArrowLeft: cell.previousSibling,
    ArrowRight: cell.nextSibling,
    ArrowUp: inRow(row.previousSibling),
    ArrowDown: inRow(row.nextSibling),
  }[key];
}

function drawControls(tasks, grid) {
  const has = (task, status) => task.episodes.some((episode) => episode[1] === status);
  const filters = {
    "All tasks": () => true,
    Failing: (task) => has(task, "failed"),
    Flaky: (task) => has(task, "failed") && has(task, "passed"),
    "With errors": (task) => has(task, "error"),
  };
  const orders = { "By name": () => 0, "Worst first": (a, b) => (a.score ?? -1) - (b.score ?? -1) };
  const menu = (label, choices) =>
    el("select", { "aria-label": label, onchange: fill }, Object.keys(choices).map((name) => el("option", name)));
  const search = el("input", { type: "search", placeholder: "Find a task", oninput: fill });
  const [filter, order] = [menu("Show", filters), menu("Order", orders)];

  function fill() {
    const named = tasks.filter(({ name }) => name.toLowerCase().includes(search.value.toLowerCase()));
    const rows = named.filter(filters[filter.value]).sort(orders[order.value]).map(({ row }) => row);
    grid.replaceChildren(el("div", rows.length ? rows : el("p.muted", "No task fits.")));
  }
  fill();
  return el("div.controls", search, filter, order);
}

function drawTiles({ overall, scores, passAtK, passHatK, missing, cost }) {
  const { passed, failed, errors, unscored, retries, answers } = overall;
  const atLeast = unscored > 0 && el("small", "at least");
  const k = passHatK.length;
  const shares = Object.entries({ passed, failed, error: errors }).filter(([, count]) => count);
  const tokens = new Intl.NumberFormat("en", { notation: "compact" }).format;
  return [
    drawScore(overall),
    tile(
      "Passed",
      [passed.toLocaleString("en"), el("small", `of ${(passed + failed + unscored).toLocaleString("en")} ${unscored ? "episodes" : "graded"}`)],
      el("div.track", shares.map(([status, count]) => el(`span.share.${status}`, { style: { flexGrow: count } }))),
      el("p", `${failed.toLocaleString("en")} failed`, retries > 0 && `, ${retries} retried`, missing > 0 && `, ${missing} not run yet`),
    ),
    "right" in answers &&
      tile(
        "Right answers",
        answers.right.toLocaleString("en"),
        el("p", `${answers.wrong} wrong, ${answers.missing} missing, ${answers.malformed} malformed`),
      ),
    scores.map(drawNamedScore),
    k > 1 &&
      tile(`pass^${k}`, [atLeast, figure(passHatK[k - 1])], el("p", `pass@${k} is `, atLeast && "at least ", figure(passAtK[k - 1]))),
    overall.calls != null && [
      tile("Calls", figure(overall.calls, 1), el("p", "an episode")),
      tile("Time", duration(overall.seconds), el("p", "an episode")),
    ],
    overall.input_tokens != null &&
      tile("Tokens in", tokens(overall.input_tokens), el("p", `${tokens(overall.output_tokens)} out`)),
    cost &&
      tile(
        "Cost",
        [cost.uncounted > 0 && el("small", "at least"), money(cost.total), el("small", cost.currency)],
        el("p", `${money(cost.per_episode)} an episode`, cost.retries > 0 && `, ${money(cost.retries)} on retries`),
      ),
  ].flat();
}

function drawScore({ score_range: range, interval, errors, unscored }) {
  const span = ([low, high]) => ({ style: { left: percent(low), right: percent(1 - high) } });
  const counts = unscored > errors ? "Errors and episodes not run" : "Errors";
  return tile(
    "Score",
    [figures(range, 3), badge(errors ? "error" : "skipped", counted(errors, "error"))],
    interval && [
      el(
        "div.track",
        el("span.range", span(interval)),
        unscored ? el("span.range.open", span(range)) : el("span.point", { style: { left: percent(range[0]) } }),
      ),
      el("p", `95% interval ${figure(interval[0])} to ${figure(interval[1])}`),
    ],
    unscored > 0 && el("p", `${counts} count as 0, and as 1`),
  );
}

function drawNamedScore({ name, score_range: range, interval: [low, high], tasks }) {
  const note = `95% interval ${figure(low)} to ${figure(high)}, on ${counted(tasks, "task")}`;
  return tile(name, figures(range, 3), el("p", note));
}

function drawRefusals({ overall, refusals }) {
  const others = overall.service_refusals - refusals.reduce((sum, { episodes }) => sum + episodes, 0);
  return el(
    "div.card.refusals",
    el("h3", `The model's service kept refusing ${counted(overall.service_refusals, "conversation")}`),
    refusals.map(({ words, episodes }) => el("p.notice", `${episodes} with: ${words}`)),
    others > 0 && el("p.muted", `${others} with other words`),
  );
}

function drawPlot({ overall, passAtK, passHatK }) {
  const last = passAtK.length;
  const x = (k) => 36 + (474 * (k - 1)) / (last - 1);
  const y = (share) => 130 - 120 * share;
  const points = (values) => values.map((value, index) => `${x(index + 1)},${y(value)}`);
  const curve = (kind, sign, values) =>
    el(
      `g.${kind}`,
      el("polyline", { points: points(values).join(" ") }),
      values.map((value, index) =>
        el("circle", { cx: x(index + 1), cy: y(value), r: last > 30 ? 1.5 : 3 }, el("title", `pass${sign}${index + 1} = ${figure(value, 3)}`)),
      ),
      el("text", { x: x(last) + 9, y: y(values[last - 1]) + (kind === "any" ? -1 : 10) }, figure(values[last - 1])),
    );
  const ticks = passAtK.map((_, index) => index + 1).filter((k) => k === 1 || k % Math.ceil(last / 10) === 0);
  return el(
    "div.card",
    el(
      "div.title",
      el("h3", "Reliability over k attempts", overall.unscored > 0 && ", at least"),
      el("span.legend.any", "pass@k: any passes"),
      el("span.legend.all", "pass^k: all pass"),
    ),
    el(
      "svg.plot",
      { viewBox: "0 0 550 152", role: "img", "aria-label": "pass@k and pass^k against k" },
      [0, 0.5, 1].map((share) => [
        el("line", { x1: x(1), x2: x(last), y1: y(share), y2: y(share) }),
        el("text.axis", { x: 14, y: y(share) + 4 }, `${share}`),
      ]),
      ticks.map((k) => el("text.axis", { x: x(k), y: 149 }, `${k}`)),
      el("polygon", { points: [...points(passAtK), ...points(passHatK).reverse()].join(" ") }),
      curve("any", "@", passAtK),
      curve("all", "^", passHatK),
    ),
  );
}
function layout(name, subtitle, tiles, left, panel) {
  document.title = `${name} · mcpyard`;
  document.body.append(
    el("header", el("span.logo", "mcpyard"), el("h1", name), el("p", { title: subtitle }, subtitle)),
    el("div.tiles", tiles),
    el("main", el("div.left", left), panel),
  );
}

function markChosen(cell) {
  document.querySelector(".chosen")?.classList.remove("chosen");
  cell.classList.add("chosen");
}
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
