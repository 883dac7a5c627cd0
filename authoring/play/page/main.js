// Puts the page together, and shows what this tab has played so far.

const promptBox = el("textarea", { rows: 2, placeholder: "What is the agent asked to do?" }, session.prompt);
promptBox.oninput = () => retype({ prompt: promptBox.value });
promptBox.onchange = () => inTurn(() => playWith({}));

document.body.append(
  drawHeader(START.name, "Play the agent, then save what you did as a task."),
  el(
    "main",
    el("div.left.acting", el("div.card", plainField("Prompt", promptBox)), callCard, replyCard, userCard, problemLine),
    el("div.left.watching", episodeCard, stateCard),
    el("div.left.saving", savingCard),
  ),
);
showRules();
inTurn(() => playWith({}));
