// What a world holds besides its entities: resources, archetypes, prefabs and types; and its relics.
const unfoldedResources = unfolding();

new Panel(
  $("globals"),
  500,
  () => report("resources", { unfolded: unfoldedResources }),
  (page) => showMembers($("resources"), { path: [] }, page, unfoldedResources),
);

function showArchetypes({ rows, total, plots }) {
  $("archetype-note").textContent = rows.length < total ? `the largest ${rows.length} of ${formatCount(total)}` : total;
  const row = ({ prefab, components, entities, bytes }) =>
    html(
      "tr",
      {},
      html("td", {}, prefab && html("b", {}, `${prefab} `), components.join(", ") || quiet("no components")),
      numberCell(formatCount(entities)),
      numberCell(formatBytes(bytes)),
    );
  morph($("archetypes"), rows.map(row));
  offerPlots(plots);
}

new Panel($("storage"), 1000, () => report("archetypes"), showArchetypes);

// `names` are the relics in the folder. `saved` is the one that was just saved, which is chosen once it is listed.
const shelf = { names: [], saved: undefined };

function showChoices([{ types, prefabs }, relics]) {
  details.types = types.sort((a, b) => a.name.localeCompare(b.name));
  setOptions($("prefab"), [...prefabs.sort().map((name) => [name, name]), ["", "(empty entity)"]]);
  shelf.names = relics.rows?.map(({ name }) => name) ?? [];
  const option = ({ name, epoch }) => [name, epoch === undefined ? name : `${name} (tick ${epoch})`];
  const none = relics.problem ? "The folder cannot be read" : "No relics";
  setOptions($("relics"), shelf.names.length ? relics.rows.map(option) : [["", none]]);
  $("relics").title = relics.problem ?? "";
  if (shelf.names.includes(shelf.saved)) $("relics").value = shelf.saved;
  shelf.saved = undefined;
  $("load").disabled = !shelf.names.length;
}

const loadRelics = () =>
  report("relics").then(
    (rows) => ({ rows }),
    (error) => (error instanceof Refusal ? { problem: error.message } : Promise.reject(error)),
  );

new Panel($("shelf"), 1000, () => Promise.all([report("catalog"), loadRelics()]), showChoices);

$("load").onclick = () => {
  const name = $("relics").value;
  if (confirm(`Load the relic "${name}"? It replaces the running world.`)) command("load", { name }, `Loaded ${name}`);
};
$("save-form").onsubmit = async (event) => {
  event.preventDefault();
  const name = $("relic-name").value;
  const overwrite = shelf.names.includes(name);
  if (overwrite && !confirm(`Replace the relic "${name}"?`)) return;
  if (!(await command("save", { name, overwrite }, `Saved ${name}`))) return;
  shelf.saved = name;
  $("load").disabled = true; // Until the list has the new relic, Load would take an older one.
};
