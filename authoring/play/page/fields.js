// A form field for a JSON Schema. A field is {node, read}. `read` returns JSON as text, so that no digit
// of a large number is lost, or undefined if the field is left out.
// A `spot` says where a field stands: {label, required, root, depth}.

const MAX_FORM_DEPTH = 12;
const NUMBER_PATTERNS = { integer: "-?(0|[1-9][0-9]*)", number: "-?(0|[1-9][0-9]*)(\\.[0-9]+)?([eE][+\\-]?[0-9]+)?" };

function schemaField(written, spot) {
  const schema = resolvedSchema(written, spot.root);
  if (spot.depth > MAX_FORM_DEPTH) return jsonField(schema, spot);
  if ("const" in schema) return enumField([schema.const], schema, spot);
  if (Array.isArray(schema.enum)) return enumField(schema.enum, schema, spot);

  const options = alternativesOf(schema, spot);
  if (options.length === 1) return alternativeField(options[0], schema, spot);
  if (options.length > 1) return unionField(options, schema, spot);

  if (schema.type === "string") return stringField(schema, spot);
  if (schema.type === "integer" || schema.type === "number") return numberField(schema, spot);
  if (schema.type === "boolean") return enumField([true, false], schema, spot);
  if (schema.type === "null") return enumField([null], schema, spot);
  if (schema.type === "array") return listField(schema, spot);
  if (schema.type === "object" || schema.properties) return objectField(schema, spot);
  return jsonField(schema, spot);
}

// Follows references within the schema, and an `allOf` of one part. Any other schema takes any value.
function resolvedSchema(written, root) {
  let schema = written;
  for (let hop = 0; hop < MAX_FORM_DEPTH && schema?.constructor === Object; hop++) {
    const { $ref, allOf, ...rest } = schema;
    if (typeof $ref === "string") schema = { ...referredSchema($ref, root), ...rest };
    else if (allOf?.length === 1) schema = { ...allOf[0], ...rest };
    else return schema;
  }
  return {};
}

function referredSchema(reference, root) {
  if (!reference.startsWith("#")) return {};
  let found = root;
  for (const part of reference.split("/").slice(1)) {
    found = found?.[part.replaceAll("~1", "/").replaceAll("~0", "~")];
  }
  return found;
}

// Null is no alternative where leaving the field out means the same.
function alternativesOf(schema, spot) {
  let options = schema.anyOf ?? schema.oneOf ?? [];
  if (schema.properties) options = [];
  if (Array.isArray(schema.type)) options = schema.type.map((type) => ({ ...schema, type }));

  const isNullByDefault = !spot.required && schema.default == null;
  return options.filter((option) => !(isNullByDefault && option.type === "null"));
}

function alternativeField(option, schema, spot) {
  const notes = { description: schema.description ?? option.description, default: schema.default };
  return schemaField({ ...option, ...notes }, { ...spot, depth: spot.depth + 1 });
}

function stringField(schema, spot) {
  const isDate = schema.format === "date";
  const control = isDate ? el("input", { placeholder: "YYYY-MM-DD" }) : textBox();
  function read() {
    if (control.value === "" && !spot.required) return undefined;
    return JSON.stringify(control.value);
  }
  return { node: labelled(control, schema, spot), read };
}

function numberField(schema, spot) {
  const hint = schema.type === "integer" ? "a whole number" : "a number";
  const control = el("input", { pattern: NUMBER_PATTERNS[schema.type], title: hint, placeholder: hint });
  control.required = spot.required;
  return { node: labelled(control, schema, spot), read: () => control.value || undefined };
}

function enumField(values, schema, spot) {
  const control = el("select", !spot.required && el("option", { value: "" }, "(left out)"));
  for (const value of values) {
    const json = JSON.stringify(value);
    control.append(el("option", { value: json }, typeof value === "string" ? value : json));
  }
  return { node: labelled(control, schema, spot), read: () => control.value || undefined };
}

function jsonField(schema, spot, json = "") {
  const control = textBox();
  control.classList.add("mono");
  control.placeholder = "JSON";
  control.value = json;
  control.required = spot.required;
  control.oninput = () => control.setCustomValidity(jsonProblem(control.value));
  return { node: labelled(control, schema, spot), read: () => control.value.trim() || undefined };
}

function jsonProblem(text) {
  try {
    if (text.trim()) JSON.parse(text);
    return "";
  } catch {
    return "Write JSON. Text needs double quotes.";
  }
}

// A box that grows with its text. Enter sends its form, and Shift+Enter breaks the line.
function textBox() {
  const box = el("textarea", { rows: 1 });
  box.onkeydown = (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing || !box.form) return;
    event.preventDefault();
    box.form.requestSubmit();
  };
  return box;
}

let controlCount = 0;

function labelled(control, schema, spot) {
  control.id = `control-${++controlCount}`;
  const label = el("label", { for: control.id }, spot.label);
  const notes = fieldNotes(schema, spot);
  notes.id = `${control.id}-notes`;
  control.setAttribute("aria-describedby", notes.id);
  return el("div.field", el("div.title", label, notes), control);
}

function fieldNotes(schema, spot) {
  const hasDefault = schema.default != null;
  const text = dotted(
    !spot.required && !hasDefault && "optional",
    hasDefault && `default ${JSON.stringify(schema.default)}`,
    schema.minimum != null && `at least ${schema.minimum}`,
    schema.maximum != null && `at most ${schema.maximum}`,
    schema.description,
  );
  return el("small", text);
}

// A labelled control that belongs to no schema.
const plainField = (label, control, description) => labelled(control, { description }, { label, required: true });
