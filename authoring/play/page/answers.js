// The form for a typed answer. It reads as the keys of a task's `[answer]`.

const TEXT_SCHEMA = { type: "string" };

function answerOption(type, properties, required = [type]) {
  return { title: type, type: "object", properties, required };
}

const textsSchema = (description, minItems = 0) => ({ type: "array", items: TEXT_SCHEMA, description, minItems });

const ANSWER_VALUES = [
  answerOption("number", {
    number: { type: "number" },
    within: { type: "number", description: "how far off an answer may be" },
    unit: TEXT_SCHEMA,
  }),
  answerOption("date", { date: { type: "string", format: "date" } }),
  answerOption(
    "choice",
    { choice: TEXT_SCHEMA, among: textsSchema("all that the agent may pick, the right one too", 1) },
    ["choice", "among"],
  ),
  answerOption("set", { set: textsSchema("in any order"), among: textsSchema("all that the agent may pick") }),
  answerOption("text", { text: TEXT_SCHEMA }),
];
const ANSWER_FIELDS = answerOption("fields", { fields: { type: "object", additionalProperties: { anyOf: ANSWER_VALUES } } });

function answerField() {
  const schema = { anyOf: [...ANSWER_VALUES, ANSWER_FIELDS], description: "adds the line “Answer: VALUE”" };
  return schemaField(schema, { root: schema, depth: 0, label: "Typed answer", required: false });
}
