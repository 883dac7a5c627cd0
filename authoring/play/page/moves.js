// The forms for making a move: call a tool, reply to the user, or go on as the user.

const toolChoice = el("select", { onchange: showToolForm });
const toolBody = el("div.fields");
const asJsonBox = el("input", { type: "checkbox", onchange: showToolForm });
const instructionsPlace = el("div");
let listedTools = [];
let shownTool = null;
let argumentsField = null;

const callForm = drawForm(
  callTool,
  plainField("Tool", toolChoice),
  toolBody,
  el("div.buttons", el("button.primary", "Call"), el("label.tick", asJsonBox, "Write the arguments as JSON")),
);

function callTool() {
  if (!shownTool) return;
  makeMove("call", [["tool", JSON.stringify(shownTool.name)], ["arguments", argumentsField.read()]]);
}

function showToolForm() {
  const tool = listedTools.find(({ name }) => name === toolChoice.value);
  if (!tool) {
    refill(toolBody, el("p.muted", "The agent has no tool now."));
  } else {
    const typedSoFar = tool.name === shownTool?.name ? argumentsField.read() : "{}";
    if (asJsonBox.checked) argumentsField = jsonField({}, { label: "Arguments", required: true }, typedSoFar);
    else argumentsField = schemaForm(tool.inputSchema);
    refill(toolBody, el("p.description", tool.description), argumentsField.node);
  }
  shownTool = tool;
}

// A turn can change the tools. The form is left alone otherwise, with all that is typed in it.
function showTools(tools) {
  if (shownTool !== null && JSON.stringify(tools) === JSON.stringify(listedTools)) return;
  listedTools = tools;
  refill(toolChoice, tools.map(({ name }) => el("option", { value: name }, name)));
  showToolForm();
}

const replyBox = textBox();
const typedAnswer = answerField();
const replyForm = drawForm(
  sendReply,
  plainField("Message", replyBox),
  typedAnswer.node,
  el("div.buttons", el("button.primary", "Reply")),
);

function sendReply() {
  makeMove("reply", [["text", JSON.stringify(replyBox.value)], ["answer", typedAnswer.read()]], () => {
    replyBox.value = "";
    if (!userCard.hidden) userBox.focus();
  });
}

const userBox = textBox();
const userForm = drawForm(
  openTurn,
  el("p.muted", "The user has left, so the episode is over. Save it, undo the reply, or go on as the user."),
  plainField("The user's next message", userBox),
  el("div.buttons", el("button.primary", "Add a turn")),
);

function openTurn() {
  makeMove("turn", [["say", JSON.stringify(userBox.value)]], () => {
    userBox.value = "";
    toolChoice.focus();
  });
}

const drawCard = (title, ...body) => el("section.card", { "aria-label": title }, el("h2", title), body);
const callCard = drawCard("Call a tool", instructionsPlace, callForm);
const replyCard = drawCard("Reply as the agent", START.answerInstruction && el("p.muted", START.answerInstruction), replyForm);
const userCard = drawCard("Go on as the user", { hidden: "" }, userForm);

function showMoveForms({ instructions, tools, isOver }) {
  if (instructions && !instructionsPlace.hasChildNodes()) {
    instructionsPlace.append(el("details", el("summary", "The environment's instructions"), el("pre", instructions)));
  }
  showTools(tools);
  callCard.hidden = isOver;
  replyCard.hidden = isOver;
  userCard.hidden = !isOver;
}
