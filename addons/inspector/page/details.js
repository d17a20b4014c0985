// The panel of the selected entity: its components and edges, its parent, and adding to it and despawning it.

// `entity` is the report that is on show, which the buttons act on, and `seen` the id of the last one that was alive.
// `unfolded` has the unfolded tables, by part and then by field. `types` are those that can be added.
const details = { entity: undefined, seen: undefined, unfolded: Object.create(null), types: [] };

// The tag that the core keeps on an entity that is off only because its parent is.
const DISABLED_BY_PARENT = "relics.DisabledByParent";

// Makes the editor of one of the entity's `parts`: a component or an outgoing edge.
function partEditor(id, first) {
  const address = { id, type: first.type, target: first.target?.id };
  const remove = html("button", { class: "remove", "aria-label": `Remove ${first.type}` }, "×");
  remove.onclick = () => command("remove", address);
  const [heading, fields] = [html("h3"), html("div")];
  const shared = first.shared && html("p", { class: "hint" }, "Shared: an edit reaches all who share it.");
  const editor = html("div", { class: "part" }, html("div", { class: "title" }, heading, remove), shared, fields);
  const unfolded = (details.unfolded[first.key] ??= Object.create(null));
  editor.update = (part) => {
    morph(heading, [
      new Text(part.type),
      ...(part.target ? [quiet(" → "), entityLink(part.target, "link target")] : []),
    ]);
    reconcile(
      fields,
      part.fields,
      (field) => [field.name, inputKind(field)],
      (field) => valueEditor({ ...address, field: field.name, path: [] }, field, unfolded, field.name),
    );
  };
  return editor;
}

// The lists of incoming edges, and links to queries for the edges that there is no room for.
function edgeLists({ summary, incoming, more }) {
  const linksOf = (type) => incoming.filter((edge) => edge.type === type).map((edge) => entityLink(edge.source));
  const lists = [...new Set(incoming.map((edge) => edge.type))].map((type) =>
    html(
      "div",
      { class: "part" },
      html("h3", {}, type, quiet(" ← from")),
      html("div", { class: "sources" }, ...linksOf(type)),
    ),
  );
  const rest = more.map(({ type, count, incoming }) => {
    const name = /^[^\s,()!?|"]+$/.test(type) ? type : JSON.stringify(type);
    const query = incoming ? `(${name}, ${summary.id})` : `(${name}, ${summary.id}, $this)`;
    const text = `List all ${formatCount(count)} ${incoming ? "incoming" : "outgoing"} ${type} edges`;
    return html("p", { class: "empty" }, html("button", { class: "link", "data-query": query }, text));
  });
  return [...lists, ...rest];
}

const parentInput = liveInput("input", "Parent's id", async (text) => {
  const parent = text.trim() ? idOf(text) : undefined;
  const moved = await command("reparent", { id: details.entity.summary.id, parent });
  if (moved) listing.revealed = undefined;
  return moved;
});
parentInput.id = "parent";
parentInput.placeholder = "none";
$("parent-label").append(parentInput);

// Reads an id that the user typed. Anything else is passed on as it is, for the game to refuse by name.
const idOf = (text) => (/^\s*\d+\s*$/.test(text) ? Number(text) : text);

// Offers the types that can be added, and an input for each thing that the chosen one needs.
function showAdder() {
  const has = details.entity?.summary.components ?? [];
  const offered = details.types.filter((type) => !has.includes(type.name) && type.name !== DISABLED_BY_PARENT);
  const text = ({ name, role }) => (role === "relationship" ? `${name} →` : name);
  setOptions($("add"), [["", "Component or edge…"], ...offered.map((type) => [type.name, text(type)])]);
  const type = offered.find(({ name }) => name === $("add").value);
  const needs = type
    ? [...(type.role === "relationship" ? [{ name: "target", kind: "id" }] : []), ...type.required]
    : [];
  $("add-button").disabled = !type;
  reconcile(
    $("add-fields"),
    needs,
    (field) => [type.name, field],
    ({ name, kind }) => {
      const input = html("input", { "data-field": name, "data-kind": kind, required: kind === "id" });
      return Object.assign(html("label", {}, html("span", {}, name, quiet(` ${kind}`)), input), { update() {} });
    },
  );
}

function showEntity({ id, entity }) {
  if (id !== details.entity?.summary.id) parentInput.blur();
  details.entity = entity;
  details.seen = entity ? id : details.seen;
  $("actions").hidden = $("family").hidden = $("add-form").hidden = !entity;
  const title = entity ? nameOf(entity.summary) : id ? `${id}` : "No entity";
  morph($("selected"), [entity && disabledBadge(entity.summary), new Text(title)].filter(Boolean));
  $("selected").title = title;
  reconcile(
    $("part-editors"),
    entity?.parts ?? [],
    (part) => [id, part.key, part.shared],
    (part) => partEditor(id, part),
  );
  const gone = id === details.seen ? "This entity has been despawned." : `There is no entity ${id}.`;
  morph($("edge-lists"), entity ? edgeLists(entity) : [emptyNote(id ? gone : "Choose one from a list or the plot.")]);
  parentInput.follow(`${entity?.parent?.id ?? ""}`);
  $("enable").textContent = entity?.summary.disabled ? "Enable" : "Disable";
  $("enable").disabled = !!entity?.summary.components.includes(DISABLED_BY_PARENT);
  $("enable").title = $("enable").disabled ? "Its parent is disabled" : "";
  showAdder();
  drawGraph(entity?.graph);
}

async function loadEntity() {
  const id = ui.selected;
  const entity = id && (await report("entity", { id, unfolded: details.unfolded }));
  return { id, entity: entity && !entity.gone ? entity : undefined };
}

new Panel($("details"), 200, loadEntity, showEntity);

$("add").onchange = showAdder;
$("add-form").onsubmit = async (event) => {
  event.preventDefault();
  const request = { id: details.entity.summary.id, type: $("add").value, fields: Object.create(null) };
  for (const { dataset, value } of $("add-fields").querySelectorAll("input")) {
    if (dataset.kind === "id") request.target = idOf(value);
    else request.fields[dataset.field] = value;
  }
  if (await command("add", request)) $("add").value = "";
};
$("enable").onclick = () => {
  const { id, disabled = false } = details.entity.summary;
  command("enable", { id, enabled: disabled });
};
$("despawn").onclick = async () => {
  const entity = details.entity.summary;
  let doomed;
  try {
    doomed = await call("descendants", { id: entity.id }, patience);
  } catch (error) {
    return notify(
      error instanceof Refusal ? error.message : "The game does not answer, so nothing was done.",
      "failed",
    );
  }
  const others = `${doomed.more ? "more than " : ""}${plural(doomed.count, "descendant")}`;
  if (doomed.count && !confirm(`Despawn ${nameOf(entity)} and its ${others}?`)) return;
  command("despawn", { id: entity.id }, `Despawned ${nameOf(entity)}`);
};
