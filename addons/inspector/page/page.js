// The inspector page's logic. It polls the game's reports a few times a second, shows them, and sends the user's
// commands. It uses the helpers of drawing.js, which comes before it in the same script.
const $ = (id) => document.getElementById(id);
const token = new URLSearchParams(location.search).get("token");
const plot = new Plot($("plot"));

// The state of the page. `open` maps each unfolded parent to the offset of its page of children, and `found` has the
// ids that a search lists. `selected` is the chosen entity's id; `overview` and `parts` come from the latest reports.
const ui = { tree: false, offset: 0, pageSize: 50, open: new Map(), found: new Set() };

// The game understood a request and declined it.
class Refusal extends Error {}

// Posts a request to a route and returns the decoded answer. It throws a Refusal for status 400.
async function call(route, request = {}) {
  const response = await fetch(`/api/${route}`, {
    method: "POST",
    headers: { Authorization: `Bearer ${token}` },
    body: JSON.stringify(request),
  });
  if (response.status === 400) {
    throw new Refusal((await response.json()).error);
  }
  if (!response.ok) throw Object.assign(new Error(await response.text()), { answered: true });
  return route === "points" ? new Float64Array(await response.arrayBuffer()) : response.json();
}

const unlessRefused = (promise) =>
  promise.catch((error) => (error instanceof Refusal ? undefined : Promise.reject(error)));

let noticeTimer;
// Shows a message for a few seconds.
function notify(text, failed) {
  Object.assign($("notice"), { textContent: text, hidden: false, className: failed ? "failed" : "" });
  clearTimeout(noticeTimer);
  noticeTimer = setTimeout(() => ($("notice").hidden = true), failed ? 8000 : 3000);
}

// Sends a command, shows its outcome and refreshes the page. Returns whether it succeeded.
async function command(route, request, success) {
  try {
    await call(route, request);
    if (success) notify(success);
    else $("notice").hidden = true;
    return true;
  } catch (error) {
    notify(error.message, true);
    return false;
  } finally {
    refresh();
  }
}

// Gives a <select> these [value, text] options, keeping the user's choice. It does nothing if they are unchanged.
function setOptions(select, options) {
  const key = JSON.stringify(options),
    chosen = select.value;
  if (select.shown === key) return;
  select.shown = key;
  select.replaceChildren(...options.map(([value, text]) => html("option", { value }, text)));
  if (options.some(([value]) => value === chosen)) select.value = chosen;
}

function systemRow(system) {
  const mean = system.history.reduce((sum, time) => sum + time, 0) / (system.history.length || 1);
  const mode = system.enabled ? system.mode : "disabled";
  const where = system.line ? `line ${system.line}` : "";
  const lead = system.mode === "compiled" ? ` but exits${where && ` at ${where}`}:` : where && ` ${where}:`;
  const reason = system.reason && `${lead} ${system.reason}`;
  // Without a reason, an interpreted system has nothing that could be compiled.
  const style = mode === "interpreted" && !reason ? "quiet" : mode;
  return html(
    "tr",
    {},
    html("td", {}, system.name, html("span", { class: "quiet" }, system.phase === "update" ? "" : ` ${system.phase}`)),
    html("td", {}, sparkline(system.history)),
    ...[formatTime(mean), formatCount(system.rows), formatCount(system.exits)].map((text) =>
      html("td", { class: "number" }, text),
    ),
    html("td", {}, html("span", { class: style }, mode), html("span", { class: "quiet" }, reason)),
  );
}

async function showOverview() {
  const world = (ui.overview = await call("overview"));
  const figures = {
    Tick: formatCount(world.epoch),
    "Tick time": formatTime(world.tickSeconds * 1e6),
    Entities: formatCount(world.entities),
    Edges: formatCount(world.edges),
    "World memory": formatBytes(world.bytes),
    "Lua memory": formatBytes(world.luaBytes),
  };
  morph(
    $("figures"),
    Object.entries(figures).map(([name, text]) => html("div", {}, html("dt", {}, name), html("dd", {}, text))),
  );
  morph($("pause"), [new Text(world.paused ? "Resume" : "Pause")]);
  $("pause").setAttribute("aria-pressed", world.paused);
  morph($("systems"), world.systems.map(systemRow));
  morph(
    $("unmatched"),
    world.unmatched.map(({ message }) => html("li", {}, message)),
  );
  const likeliest = (a, b) => /pos|transform/i.test(b.type) - /pos|transform/i.test(a.type);
  const nameOf = ({ type, x, y }) => (x === y ? `${type}.${x}` : y === "y" ? type : `${type} (x, z)`);
  setOptions(
    $("plotted"),
    world.plots.sort(likeliest).map((axes) => [JSON.stringify(axes), nameOf(axes)]),
  );
  $("plotted").hidden = !world.plots.length;
}

const indent = (depth) => Array.from({ length: depth }, () => html("span", { class: "twisty" }));

function entityRow(entity, depth, folds) {
  const open = ui.open.has(entity.id);
  const twisty = entity.children
    ? html(
        "button",
        { class: "twisty", "data-fold": entity.id, "aria-expanded": `${open}`, "aria-label": "Children" },
        open ? "▾" : "▸",
      )
    : html("span", { class: "twisty" });
  const components = html("span", { class: "quiet" }, ` ${entity.components.join(", ")}`);
  const name = html(
    "button",
    { class: "name", "data-id": entity.id },
    html("b", {}, `${entity.id} `),
    captionOf(entity),
    components,
  );
  return html(
    "div",
    { class: entity.id === ui.selected ? "row chosen" : "row" },
    ...indent(depth),
    folds && twisty,
    name,
  );
}

// The rows of a page of entities, and under each unfolded one a page of its children.
async function entityRows(entities, depth, folds) {
  const rows = [];
  for (const entity of entities) {
    rows.push(entityRow(entity, depth, folds));
    const offset = folds ? ui.open.get(entity.id) : undefined;
    const page = offset !== undefined && (await unlessRefused(call("entities", { parent: entity.id, offset })));
    if (!page) continue;
    const pageLink = (to, text) =>
      html(
        "div",
        { class: "row" },
        ...indent(depth + 2),
        html("button", { class: "name quiet", "data-parent": entity.id, "data-offset": to }, text),
      );
    const after = page.total - offset - page.size;
    if (offset) rows.push(pageLink(offset - page.size, `${formatCount(offset)} earlier…`));
    rows.push(...(await entityRows(page.rows, depth + 1, folds)));
    if (after > 0) rows.push(pageLink(offset + page.size, `${formatCount(after)} more…`));
  }
  return rows;
}

async function showEntities() {
  const search = $("search").value.trim(),
    offset = ui.offset,
    folds = ui.tree;
  const page = await call("entities", { search, offset, roots: folds && !search });
  ui.pageSize = page.size;
  ui.found = new Set(search ? page.rows.map((entity) => entity.id) : []);
  if (offset && offset >= page.total) {
    ui.offset = Math.max(0, Math.ceil(page.total / page.size) - 1) * page.size;
    return showEntities();
  }
  const rows = await entityRows(page.rows, 0, folds);
  morph(
    $("entities"),
    rows.length ? rows : [html("p", { class: "empty" }, search ? "Nothing matches." : "The world is empty.")],
  );
  const last = offset + page.rows.length;
  $("range").textContent = page.total
    ? `${formatCount(offset + 1)}–${formatCount(last)} of ${formatCount(page.total)}`
    : "";
  $("previous").disabled = offset === 0;
  $("next").disabled = last >= page.total;
}

const inputKind = (field) => (field.kind === "bool" ? "checkbox" : field.text.includes("\n") ? "textarea" : "text");

// Makes the input for one field. A change sends an edit, and Escape restores the game's value.
function fieldEditor(address, field) {
  const kind = inputKind(field);
  const input = kind === "textarea" ? html("textarea") : html("input", { type: kind, spellcheck: "false" });
  input.onchange = async () => {
    const text = kind === "checkbox" ? `${input.checked}` : input.value;
    const stored = await command("edit", { ...address, field: field.name, text });
    input.setAttribute("aria-invalid", !stored);
    input.edited = !stored;
    if (stored && kind === "text" && input.value === text) input.blur();
  };
  input.oninput = () => (input.edited = true);
  input.onkeydown = (event) => {
    if (event.key !== "Escape") return;
    input.edited = false;
    input.value = input.shown;
    input.removeAttribute("aria-invalid");
    input.blur();
  };
  return html(
    "label",
    {},
    html("span", { title: field.name }, field.name, html("span", { class: "quiet" }, ` ${field.kind}${field.length ? `[${field.length}]` : ""}`)),
    input,
  );
}

// Makes the editor of one of the entity's `parts`: a component or an edge.
function partEditor(id, part) {
  const address = { id, type: part.type, target: part.target };
  const remove = html("button", { title: `Remove ${part.type}`, "aria-label": `Remove ${part.type}` }, "×");
  remove.onclick = () => command("remove", address);
  const target = part.target && html("button", { class: "target", "data-id": part.target }, `→ ${part.target}`);
  const title = html("div", { class: "title" }, html("h3", {}, part.type, target), remove);
  return html("div", { class: "part" }, title, ...part.fields.map((field) => fieldEditor(address, field)));
}

// Shows the editors of an entity's components and edges. An editor is reused while its component keeps the same fields,
// and a field that is being typed in is left alone.
function showParts(id, parts, note) {
  const kept = new Map([...$("parts").children].map((editor) => [editor.key, editor]));
  const editors = parts.map((part) => {
    const key = JSON.stringify([
      id,
      part.type,
      part.target,
      part.fields.map((field) => [field.name, field.kind, field.length, inputKind(field)]),
    ]);
    const editor = kept.get(key) ?? Object.assign(partEditor(id, part), { key });
    editor.querySelectorAll("input, textarea").forEach((input, i) => {
      const { text, locked } = part.fields[i];
      Object.assign(input, { readOnly: locked, shown: text });
      if (input.type === "checkbox") input.checked = text === "true";
      else if (!input.edited && input !== document.activeElement) input.value = text;
    });
    return editor;
  });
  for (const child of [...$("parts").children]) if (!editors.includes(child)) child.remove();
  editors.forEach(
    (editor, i) => $("parts").children[i] === editor || $("parts").insertBefore(editor, $("parts").children[i]),
  );
  if (note) $("parts").append(html("p", { class: "empty" }, note));
}

async function showEntity() {
  const id = ui.selected;
  const entity = id && (await unlessRefused(call("entity", { id })));
  ui.parts = entity?.parts;
  $("actions").hidden = !entity;
  $("selected").textContent = entity ? `${id} ${captionOf(entity.summary)}` : id ? `${id}` : "No entity";
  $("graph-note").textContent = entity?.graph.cut
    ? "the nearest only"
    : entity && !entity.graph.links.length
      ? "none"
      : "";
  drawGraph($("graph"), entity?.graph);
  if (!entity)
    return showParts(id, [], id ? "This entity has been despawned." : "Choose one from the list or the plot.");
  showParts(id, entity.parts, entity.moreEdges && `and ${formatCount(entity.moreEdges)} more edges`);
  const missing = ui.overview.components.filter((name) => !entity.summary.components.includes(name));
  setOptions($("add"), [["", "Add…"], ...missing.sort().map((name) => [name, name])]);
}

// The selected entity's position in the plot. It is read from its fields, since the sample may leave the entity out.
function selectedPoint({ type, x, y }) {
  const part = ui.parts?.find((part) => part.type === type);
  const numbers = (name) => part?.fields.find((field) => field.name === name)?.text.match(/[^[\],]+/g) ?? [];
  return [Number(numbers(x)[0]), Number(numbers(y)[x === y ? 1 : 0])];
}

async function showPlot(entityShown) {
  const axes = JSON.parse($("plotted").value || "null");
  const [data] = await Promise.all([axes && unlessRefused(call("points", axes)), entityShown]);
  const points = data ? data.subarray(1) : new Float64Array();
  const shown = formatCount(points.length / 3);
  $("plot-note").textContent = !data
    ? "no entity has an x and a y"
    : points.length / 3 < data[0]
      ? `${shown} of ${formatCount(data[0])}`
      : shown;
  plot.draw(points, data && selectedPoint(axes), ui.found);
}

async function showStorage() {
  const [{ rows, total }, relics] = await Promise.all([call("archetypes"), call("relics")]);
  $("archetype-note").textContent = rows.length < total ? `the largest ${rows.length} of ${formatCount(total)}` : total;
  const row = ({ prefab, components, entities, bytes }) =>
    html(
      "tr",
      {},
      html(
        "td",
        {},
        prefab && html("b", {}, `${prefab} `),
        components.join(", ") || html("span", { class: "quiet" }, "no components"),
      ),
      html("td", { class: "number" }, formatCount(entities)),
      html("td", { class: "number" }, formatBytes(bytes)),
    );
  morph($("archetypes"), rows.map(row));
  setOptions(
    $("relics"),
    relics.length ? relics.map(({ name, epoch }) => [name, `${name} (tick ${epoch})`]) : [["", "No relics"]],
  );
  $("load").disabled = !relics.length;
}

// One refresh runs at a time, so answers cannot overtake each other. The costlier reports are fetched in every fifth
// periodic refresh, and after anything that the user does.
let refreshCount = 0,
  running = false,
  again = false,
  timer;
async function refresh(periodic) {
  if (running) return void (again = true);
  running = true;
  clearTimeout(timer);
  try {
    const full = periodic !== true || refreshCount++ % 5 === 0;
    if (!(periodic === true && document.hidden)) {
      await showOverview();
      await Promise.all([showPlot(showEntity()), full && showEntities(), full && showStorage()]);
    }
    $("offline").hidden = true;
  } catch (error) {
    $("offline").textContent = error.answered ? error.message : "The game does not answer. Trying again…";
    $("offline").hidden = false;
  }
  running = false;
  timer = setTimeout(refresh, again ? 0 : $("offline").hidden ? 200 : 1000, !again);
  again = false;
}

// Changes the state of the page, and refreshes it.
function update(changes) {
  Object.assign(ui, changes);
  if ("offset" in changes) $("entities").scrollTop = 0;
  $("as-list").setAttribute("aria-pressed", !ui.tree);
  $("as-tree").setAttribute("aria-pressed", ui.tree);
  refresh();
}

$("parts").onclick = (event) => event.target.dataset.id && update({ selected: +event.target.dataset.id });
$("entities").onclick = $("graph").onclick = (event) => {
  const { id, fold, parent, offset } = event.target.closest("[data-id], [data-fold], [data-parent]")?.dataset ?? {};
  if (fold && !ui.open.delete(+fold)) ui.open.set(+fold, 0);
  if (parent) ui.open.set(+parent, +offset);
  update(id ? { selected: +id } : {});
};
$("plot").onclick = (event) => update({ selected: plot.pick(event.offsetX, event.offsetY) ?? ui.selected });
$("plotted").onchange = () => update({});
$("search").oninput = () => update({ offset: 0 });
$("as-list").onclick = () => update({ tree: false, offset: 0 });
$("as-tree").onclick = () => update({ tree: true, offset: 0 });
$("previous").onclick = () => update({ offset: Math.max(0, ui.offset - ui.pageSize) });
$("next").onclick = () => update({ offset: ui.offset + ui.pageSize });
$("pause").onclick = () => command("pause", { paused: !ui.overview?.paused });
$("step").onclick = () => command("step");
$("load").onclick = () => command("load", { name: $("relics").value }, `Loaded ${$("relics").value}`);
$("despawn").onclick = () => command("despawn", { id: ui.selected }, `Despawned ${ui.selected}`);
$("add").onchange = () => {
  command("add", { id: ui.selected, type: $("add").value });
  $("add").value = "";
};
$("save-form").onsubmit = (event) => {
  event.preventDefault();
  const name = $("relic-name").value;
  const exists = [...$("relics").options].some((option) => option.value === name);
  if (!exists || confirm(`Replace the relic "${name}"?`)) command("save", { name, overwrite: exists }, `Saved ${name}`);
};

refresh();
