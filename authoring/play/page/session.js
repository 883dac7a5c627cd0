// What has been played. The page keeps it, and the server plays it afresh for each request.

const START = pageData();

// Each move and each rule is JSON text. A rule is {key, label, json}, and goes into the list `key`.
const NEW_SESSION = { prompt: START.prompt, name: "", moves: [], undone: [], rules: [], table: "", search: "" };
let session = JSON.parse(sessionStorage.getItem(location.pathname)) ?? NEW_SESSION;

const problemLine = el("div.problem", { role: "alert" });
let lastWork = Promise.resolve();
let pendingCount = 0;

// Runs some work after all earlier work, and shows its error in `place`.
function inTurn(work, place = problemLine) {
  document.body.setAttribute("aria-busy", ++pendingCount > 0);
  lastWork = lastWork.then(async () => {
    refill(place);
    try {
      await work();
    } catch (error) {
      refill(place, notice(error.message));
      place.scrollIntoView({ block: "nearest" });
    }
    document.body.setAttribute("aria-busy", --pendingCount > 0);
  });
}

function askServer(action, state) {
  const members = ["prompt", "name", "table", "search"].map((key) => [key, JSON.stringify(state[key])]);
  members.push(["moves", jsonList(state.moves)]);
  for (const key of ["evidence", "accept", "loosened"]) {
    const rules = state.rules.filter((rule) => rule.key === key);
    members.push([key, jsonList(rules.map((rule) => rule.json))]);
  }
  return fetchJson(action, { method: "POST", body: jsonObject(members) });
}

function keep(changes) {
  session = { ...session, ...changes };
  sessionStorage.setItem(location.pathname, JSON.stringify(session));
}

// Plays the session with some changes, and keeps them only if the server takes them.
async function playWith(changes) {
  const view = await askServer("view", { ...session, ...changes });
  keep(changes);
  showMoveForms(view);
  showEpisode(view);
  showTable(view.table);
  if (changes.moves) {
    forgetReport();
    revealLastStep();
  }
}

// `members` are the move's, as for `jsonObject`. `then` runs if the move was made.
function makeMove(kind, members, then) {
  const move = jsonObject([["kind", JSON.stringify(kind)], ...members]);
  inTurn(async () => {
    await playWith({ moves: [...session.moves, move], undone: [] });
    then?.();
  });
}

// Takes back the last moves, so that `redoMove` can make them again.
function undoMoves(count) {
  inTurn(() => {
    const kept = Math.max(0, session.moves.length - count);
    return playWith({ moves: session.moves.slice(0, kept), undone: [...session.moves.slice(kept), ...session.undone] });
  });
}

function redoMove() {
  inTurn(() => playWith({ moves: [...session.moves, ...session.undone.slice(0, 1)], undone: session.undone.slice(1) }));
}

function drawForm(onsubmit, ...children) {
  const form = el("form.fields", children);
  form.onsubmit = (event) => {
    event.preventDefault();
    onsubmit();
  };
  return form;
}
