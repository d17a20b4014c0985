// The query bar and its table of results. The game parses the query and sorts the matches.
const results = { offset: 0, size: 50 };

const QUERY_HELP =
  "Position, !Dead, ?Health, Fire || Ice · edges: (Likes, *), (Likes, 12), or from an entity (Likes, 12, $this)";

const isNumeric = (column) => /^[fiu]\d/.test(column.kind ?? "");

// Rounds a long float for a cell, whose tooltip has all of the digits.
const rounded = (text) => (/^-?\d*\.\d{5,}(e.*)?$/.test(text) ? `${+Number(text).toPrecision(7)}` : text);

function resultCell(cell, column) {
  if (cell === null) return html("td", { class: isNumeric(column) ? "number quiet" : "quiet" }, "–");
  if (typeof cell === "string") {
    return html("td", { class: isNumeric(column) && "number", title: cell }, isNumeric(column) ? rounded(cell) : cell);
  }
  const more = cell.more > 0 && quiet(`and ${formatCount(cell.more)} more`);
  return html("td", { class: "sources" }, ...cell.entities.map((entity) => entityLink(entity)), more);
}

// The headings of the results. A sort key is the JSON of a type and a field, or of nothing for the entities' ids.
function resultHeadings({ columns, sorted }) {
  const heading = (key, isNumber, ...children) => {
    const direction = sorted && ui.sort === key && (ui.descending ? "descending" : "ascending");
    return sortHeading(key, direction, isNumber, ...children);
  };
  const headings = columns.map((column) => {
    const { type, field, incoming } = column;
    const text = field ? [`${type}.`, html("b", {}, field)] : [html("b", {}, incoming ? `${type} ←` : type)];
    return column.sortable
      ? heading(JSON.stringify([type, field]), isNumeric(column), ...text)
      : html("th", { class: isNumeric(column) && "number" }, ...text);
  });
  return html("tr", {}, heading("[]", false, "Entity"), ...headings);
}

async function loadResults() {
  if (!ui.query.trim()) return { note: QUERY_HELP };
  const [type, field] = parseSort(ui.sort) ?? [];
  const sort = parseSort(ui.sort) && { type, field, descending: ui.descending };
  const offset = results.offset;
  try {
    const page = await report("query", { text: ui.query, sort, offset });
    if (!offset || offset < page.total) return { page, offset };
    results.offset = lastPage(page);
    return loadResults();
  } catch (error) {
    if (error instanceof Refusal) return { note: error.message, refused: true };
    throw error;
  }
}

// A sort key can come from a link, and so can be any text.
function parseSort(key) {
  try {
    return [...JSON.parse(key)];
  } catch {
    return undefined;
  }
}

function showResults({ page, offset = 0, note, refused = false }) {
  results.size = page?.size ?? results.size;
  $("query").setAttribute("aria-invalid", refused);
  const row = ({ entity, cells }) =>
    html(
      "tr",
      { class: entity.id === ui.selected && "chosen" },
      html("td", {}, disabledBadge(entity), entityLink(entity)),
      ...cells.map((cell, i) => resultCell(cell, page.columns[i])),
    );
  morph($("result-headings"), page ? [resultHeadings(page)] : []);
  morph($("results"), page?.rows.map(row) ?? []);
  showRange($("query-pager"), offset, page?.rows.length ?? 0, page?.total ?? 0, page?.reach);
  const notes = [
    note,
    page && !page.total && "Nothing matches.",
    page?.moreColumns > 0 && `There is no room for ${plural(page.moreColumns, "more column")}.`,
    page?.reach < page?.total && offset + page.size >= page.reach && "A sorted table ends here. Reverse or narrow it.",
  ];
  Object.assign($("query-note"), {
    textContent: notes.filter(Boolean).join(" "),
    className: refused ? "problem" : "empty",
  });
  $("query-age").textContent = page?.ticks > 0 && !game.status.paused ? `over ${plural(page.ticks + 1, "tick")}` : "";
}

new Panel($("querying"), 500, loadResults, showResults);

function turnResults(offset, changes = {}) {
  results.offset = offset;
  $("results").closest(".scroll").scrollTop = 0;
  update(changes);
}

$("query-form").onsubmit = (event) => {
  event.preventDefault();
  turnResults(0, { query: $("query").value });
};
$("query").oninput = () => $("query").value || turnResults(0, { query: "" });
$("result-headings").onclick = (event) => {
  const sort = event.target.closest("[data-sort]")?.dataset.sort;
  if (sort) turnResults(0, { sort, descending: sort === ui.sort && !ui.descending });
};
$("query-previous").onclick = () => turnResults(Math.max(0, results.offset - results.size));
$("query-next").onclick = () => turnResults(results.offset + results.size);
