// Fields that hold other fields: objects, lists, and a choice between schemas.

const innerSpot = (spot, label, required = true) => ({ root: spot.root, depth: spot.depth + 1, label, required });
const focusFirst = (node) => node.querySelector("input, select, textarea, button")?.focus();
const plainButton = (text, onclick) => el("button", { type: "button", onclick }, text);

// Returns an object as JSON text, given each member's name and JSON text. Undefined members are left out.
function jsonObject(members) {
  const given = members.filter(([, json]) => json !== undefined);
  return `{${given.map(([name, json]) => `${JSON.stringify(name)}: ${json}`).join(", ")}}`;
}

const jsonList = (items) => `[${items.join(", ")}]`;

// The fields of a whole schema, such as a tool's arguments.
const schemaForm = (schema, label = "") => schemaField(schema, { root: schema, depth: 0, label, required: true });

function drawGroup(schema, spot, ...children) {
  if (!spot.label) return el("div.fields", children);
  return el("fieldset.fields", el("legend", spot.label), fieldNotes(schema, spot), children);
}

function objectField(schema, spot) {
  if (!spot.required) return optionalObjectField(schema, spot);

  const fields = Object.entries(schema.properties ?? {}).map(([name, inner]) => {
    const required = schema.required?.includes(name) ?? false;
    return [name, schemaField(inner, innerSpot(spot, name, required))];
  });
  const isOpen = schema.additionalProperties ?? !schema.properties;
  const others = repeatedFields("Add a key", () => memberField(schema.additionalProperties, spot));
  function read() {
    const named = fields.map(([name, field]) => [name, field.read()]);
    return jsonObject([...named, ...others.read()]);
  }
  return { node: drawGroup(schema, spot, fields.map(([, field]) => field.node), isOpen && others.node), read };
}

// Its fields are made only when it is given, so a schema may contain itself.
function optionalObjectField(schema, spot) {
  const body = el("div");
  const box = el("input", { type: "checkbox" });
  let field = null;
  box.onchange = () => {
    field = box.checked ? objectField(schema, innerSpot(spot, "")) : null;
    refill(body, field?.node);
  };
  const toggle = el("label.tick", box, `Give ${spot.label}`);
  return { node: drawGroup(schema, spot, toggle, body), read: () => field?.read() };
}

// A member whose name the person chooses. It reads as [name, JSON text].
function memberField(schema, spot) {
  const name = el("input", { required: "" });
  const value = schemaField(schema, innerSpot(spot, "value"));
  return { node: el("div.fields", plainField("key", name), value.node), read: () => [name.value, value.read()] };
}

function listField(schema, spot) {
  const newItem = (inner, label) => schemaField(inner, innerSpot(spot, label));
  if (schema.prefixItems && spot.required) {
    const parts = schema.prefixItems.map((inner, index) => newItem(inner, `${spot.label} ${index + 1}`));
    const read = () => jsonList(parts.map((part) => part.read()));
    return { node: drawGroup(schema, spot, parts.map((part) => part.node)), read };
  }
  if (schema.prefixItems) return jsonField(schema, spot);

  const label = `${spot.label} item`;
  const items = repeatedFields(`Add to ${spot.label}`, () => newItem(schema.items, label));
  if (spot.required && schema.minItems > 0) items.add();
  function read() {
    const values = items.read();
    if (values.length === 0 && !spot.required) return undefined;
    return jsonList(values);
  }
  return { node: drawGroup(schema, spot, items.node), read };
}

// Any number of fields of one kind, with buttons that add and remove them.
function repeatedFields(addText, newField) {
  const fields = new Set();
  const rows = el("div.fields");
  const addButton = plainButton(addText, () => focusFirst(add()));

  function add() {
    const field = newField();
    const removeButton = plainButton("Remove", () => {
      fields.delete(field);
      row.remove();
      addButton.focus();
    });
    const row = el("div.item", field.node, removeButton);
    fields.add(field);
    rows.append(row);
    return row;
  }
  return { node: el("div.fields", rows, addButton), add, read: () => [...fields].map((field) => field.read()) };
}

function unionField(options, schema, spot) {
  const choice = el("select", !spot.required && el("option", { value: "" }, "(left out)"));
  for (const [index, option] of options.entries()) {
    const { title, type } = resolvedSchema(option, spot.root);
    choice.append(el("option", { value: index }, title ?? type ?? `form ${index + 1}`));
  }

  const body = el("div");
  let field = null;
  function showChosen() {
    field = null;
    if (choice.value !== "") {
      const option = resolvedSchema(options[choice.value], spot.root);
      field = schemaField(option, innerSpot(spot, option.properties ? "" : `${spot.label} value`));
    }
    refill(body, field?.node);
  }
  choice.onchange = showChosen;
  showChosen();
  return { node: el("div.fields", labelled(choice, schema, spot), body), read: () => field?.read() };
}
