// The panel of entities: a list or the hierarchy, with a search, and spawning.

// `open` maps each unfolded parent to the offset of its page of children. `found` has the ids that a search lists.
// `revealed` is the entity that the hierarchy has last been unfolded to, and `top` its ancestor that is shown in place
// of the roots if it is very deep.
const listing = { offset: 0, size: 50, open: new Map(), found: new Set(), revealed: undefined, top: undefined };

const indent = (depth) => Array.from({ length: depth }, () => html("span", { class: "twisty" }));

function entityRow(entity, depth, folds) {
  const open = listing.open.has(entity.id);
  const twisty = entity.children
    ? html(
        "button",
        { class: "twisty", "data-fold": entity.id, "aria-expanded": `${open}`, "aria-label": "Children" },
        open ? "▾" : "▸",
      )
    : html("span", { class: "twisty" });
  const name = html(
    "button",
    { class: "name", "data-id": entity.id },
    html("b", {}, `${entity.id} `),
    disabledBadge(entity),
    captionOf(entity),
    quiet(` ${entity.components.join(", ")}`),
  );
  return html(
    "div",
    { class: entity.id === ui.selected ? "row chosen" : "row" },
    ...indent(depth),
    folds && twisty,
    name,
  );
}

// The rows of one page of an entity's children, between links to the other pages.
async function childRows(parent, depth) {
  const offset = listing.open.get(parent);
  const page = await unlessRefused(report("entities", { parent, offset }));
  if (!page) return [];
  if (offset && offset >= page.total) {
    listing.open.set(parent, lastPage(page));
    return childRows(parent, depth);
  }
  const pageLink = (to, text) =>
    html(
      "div",
      { class: "row" },
      ...indent(depth + 1),
      html("button", { class: "name quiet", "data-parent": parent, "data-offset": to }, text),
    );
  const after = page.total - offset - page.size;
  return [
    offset > 0 && pageLink(offset - page.size, `${formatCount(offset)} earlier…`),
    ...(await entityRows(page.rows, depth, true)),
    after > 0 && pageLink(offset + page.size, `${formatCount(after)} more…`),
  ].filter((row) => row);
}

// The rows of a page of entities, and under each unfolded one its children.
async function entityRows(entities, depth, folds) {
  const rowsOf = async (entity) => [
    entityRow(entity, depth, folds),
    ...(folds && entity.children && listing.open.has(entity.id) ? await childRows(entity.id, depth + 1) : []),
  ];
  return (await Promise.all(entities.map(rowsOf))).flat();
}

// Unfolds the hierarchy, and turns its pages, down to the selected entity.
async function revealSelection() {
  const id = ui.selected;
  const path = await unlessRefused(report("path", { id }));
  if (id !== ui.selected) return;
  Object.assign(listing, { revealed: id, top: path?.top, offset: path?.offset ?? listing.offset, scrolls: true });
  for (const step of path?.steps ?? []) listing.open.set(step.id, step.offset);
}

async function loadEntities() {
  const search = ui.search.trim();
  const isTree = ui.tree && !search;
  if (isTree && ui.selected && ui.selected !== listing.revealed) await revealSelection();
  if (isTree && listing.top) {
    const up = html("button", { class: "name quiet", "data-id": listing.top }, `Up to entity ${listing.top}…`);
    return { rows: [html("div", { class: "row" }, up), ...(await childRows(listing.top, 0))] };
  }
  const offset = listing.offset;
  const page = await report("entities", { search, offset, roots: isTree });
  if (offset && offset >= page.total) {
    listing.offset = lastPage(page);
    return loadEntities();
  }
  return { page, offset, search, rows: await entityRows(page.rows, 0, ui.tree) };
}

function showEntities({ page, offset = 0, search, rows }) {
  listing.size = page?.size ?? listing.size;
  listing.found = new Set(search ? page.rows.map((entity) => entity.id) : []);
  morph($("entities"), rows.length ? rows : [emptyNote(search ? "Nothing matches." : "The world is empty.")]);
  showRange($("range").parentNode, offset, page?.rows.length ?? 0, page?.total ?? 0);
  if (listing.scrolls) $("entities").querySelector(".chosen")?.scrollIntoView({ block: "nearest" });
  listing.scrolls = false;
}

const entitiesPanel = new Panel($("browser"), 1000, loadEntities, showEntities);

function turnList(offset) {
  Object.assign(listing, { offset, top: undefined });
  $("entities").scrollTop = 0;
  entitiesPanel.refresh();
}

// Changes what is listed, and starts again from the first page or the selection.
function relist(changes) {
  listing.revealed = undefined;
  turnList(0);
  update(changes);
}

$("entities").onclick = (event) => {
  const { fold, parent, offset } = event.target.closest("[data-fold], [data-parent]")?.dataset ?? {};
  if (fold && !listing.open.delete(+fold)) listing.open.set(+fold, 0);
  if (parent) listing.open.set(+parent, +offset);
  entitiesPanel.refresh();
};
$("search").oninput = () => relist({ search: $("search").value });
$("as-list").onclick = () => relist({ tree: false });
$("as-tree").onclick = () => relist({ tree: true });
$("previous").onclick = () => turnList(Math.max(0, listing.offset - listing.size));
$("next").onclick = () => turnList(listing.offset + listing.size);
$("spawn-form").onsubmit = async (event) => {
  event.preventDefault();
  const prefab = $("prefab").value || undefined;
  const answer = await command("spawn", { prefab }, `Spawned ${prefab ?? "an empty entity"}`);
  if (answer?.id) update({ selected: answer.id });
};
