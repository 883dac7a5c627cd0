// The tasks of one run or two, and which rows the filters and the folds leave. A side is one run's index.

const familyFolds = new Map(); // Whether a family is open, for those that somebody has opened or closed.

// Returns each task by its name, and the groups: a family with its tasks, or one task that has none.
function joinTasks({ runs, comparison }) {
  const tasks = new Map();
  const differences = new Map(comparison?.tasks);
  const leftOut = new Map(comparison?.leftOut);
  const mixed = new Set(runs.flatMap((run) => run.mixed));
  runs.forEach((run, side) => {
    for (const { name, family, range, episodes } of run.tasks) {
      if (!tasks.has(name)) tasks.set(name, { name, ranges: runs.map(() => null), sides: runs.map(() => []) });
      const task = tasks.get(name);
      task.family ??= family;
      task.ranges[side] = range;
      task.sides[side] = episodes;
      task.difference = differences.get(name);
      task.leftOut = leftOut.get(name);
      task.isMixed = mixed.has(name);
    }
  });
  return { tasks, groups: groupTasks(tasks.values(), runs, comparison) };
}

function groupTasks(tasks, runs, comparison) {
  const familyRanges = runs.map((run) => new Map(run.familyRanges));
  const differences = new Map(comparison?.clusters);
  const families = new Map();
  const loose = [];
  for (const task of tasks) {
    const name = task.family;
    if (!name) {
      loose.push({ ...task, members: [task] });
      continue;
    }
    if (!families.has(name)) {
      const ranges = familyRanges.map((byName) => byName.get(name));
      families.set(name, { name, isFamily: true, ranges, difference: differences.get(name), members: [] });
    }
    families.get(name).members.push(task);
  }
  return [...loose, ...families.values()].sort((a, b) => (a.name < b.name ? -1 : 1));
}

const hasStatus = (task, status) => task.sides.flat().some((episode) => episode.status === status);
const isFlaky = (episodes) => ["passed", "failed"].every((status) => episodes.some((each) => each.status === status));

const TASK_FILTERS = new Map([
  ["failing", (task) => hasStatus(task, "failed")],
  ["flaky", (task) => task.sides.some(isFlaky)],
  ["errors", (task) => hasStatus(task, "error")],
  ["worse", (task) => task.difference?.[0] < 0],
  ["better", (task) => task.difference?.[0] > 0],
]);

const fitsCause = (episode) => !address.filters.cause || episode.cause === address.filters.cause;

function fittingTasks(tasks) {
  const text = searchText();
  const isShown = TASK_FILTERS.get(address.filters.show) ?? (() => true);
  const isNamed = ({ name, family }) => name.toLowerCase().includes(text) || family?.toLowerCase().includes(text);
  return tasks.filter((task) => isNamed(task) && isShown(task) && task.sides.flat().some(fitsCause));
}

// With two runs, the worst is the one whose score fell most. What has no figure comes last.
function badness({ ranges, difference }) {
  const range = ranges.length === 2 ? difference : ranges[0];
  return range?.[0] ?? 2;
}

function inOrder(rows) {
  if (address.filters.order !== "worst") return rows;
  return rows.toSorted((a, b) => badness(a) - badness(b));
}

// Returns the list's rows: tasks, and families with the tasks that fit.
function visibleRows(groups) {
  const rows = [];
  for (const group of inOrder(groups)) {
    const members = inOrder(fittingTasks(group.members));
    if (members.length === 0) continue;
    const isOpen = !group.isFamily || (familyFolds.get(group.name) ?? searchText() !== "");
    if (group.isFamily) rows.push({ ...group, members, isOpen });
    if (isOpen) rows.push(members);
  }
  return rows.flat();
}
