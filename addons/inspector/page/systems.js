// The panel of systems: what each costs, how it runs and where its rows leave the kernels, and its switch.
const schedule = { sort: "share", descending: true, crashed: [] };

// Each column's sort key, its heading, its explanation, and whether it has numbers.
const SYSTEM_COLUMNS = [
  ["order", "#", "Running order"],
  ["name", "System"],
  ["share", "Share", "Of the time of the last 120 ticks", true],
  ["mean", "Mean", "Wall time of a run in the last 120 ticks", true],
  ["rows", "Rows", "In the last run", true],
  ["tier", "Tier", "What ran most of the rows"],
  ["exits", "Exits and errors", "Rows that left for the interpreter, since the system was loaded"],
];

// Draws a system's times in the last 120 ticks, the newest on the right. They are in tenths of a microsecond.
function sparkline(values) {
  const peak = Math.max(...values, 1);
  const start = 120 - values.length;
  const line = values.map((value, i) => `L${start + i},${(19 - (value / peak) * 18).toFixed(1)}`).join("");
  const title = svg("title", {}, `peak ${formatTime(peak / 1e7)}`);
  const box = { class: "spark", viewBox: "0 0 120 20", preserveAspectRatio: "none" };
  return svg("svg", box, title, svg("path", { d: `M${start},21${line}V21` }));
}

const place = ({ file, line }) => html("span", { title: `${file}:${line}` }, `${file.split(/[\\/]/).pop()}:${line}`);

// What keeps a system from running, if anything does.
function systemState({ failure, enabled, pausedGroup }) {
  if (failure) return html("div", { class: "failed", title: failure }, `crashed: ${firstLine(failure)}`);
  if (!enabled) return html("div", { class: "quiet" }, "switched off");
  return pausedGroup && html("div", { class: "quiet" }, `group '${pausedGroup}' is paused`);
}

function exitSites({ sites, siteCount }) {
  const site = (site) => html("div", {}, `${formatCount(site.rows)} at `, place(site), quiet(` ${site.reason}`));
  return [...sites.map(site), siteCount > sites.length && quiet(`and at ${siteCount - sites.length} more lines`)];
}

function systemRow(first) {
  const toggle = liveCheckbox(`Run ${first.name}`, (text) =>
    command("switch", { name: first.name, enabled: text === "true" }),
  );
  const order = quiet();
  const cells = ["name", "number share", "number", "number", "", ""].map((style) => html("td", { class: style }));
  const row = html("tr", {}, html("td", { class: "switch" }, toggle, order), ...cells);
  row.update = (system) => {
    const { name, phase, file, tier, share, mean } = system;
    toggle.follow(`${system.enabled}`);
    order.textContent = system.order;
    const tierStyle = !tier ? "quiet" : tier === "interpreted" ? tier : "compiled";
    [
      [new Text(name), quiet(phase === "update" ? " " : ` ${phase} `, file && place(system))],
      [sparkline(system.history), new Text(`${(share * 100).toFixed(1)}%`)],
      [new Text(mean === undefined ? "–" : formatTime(mean))],
      [new Text(system.runs && file ? formatCount(system.rows) : "–")],
      [html("span", { class: tierStyle }, file ? (tier ?? "–") : "C")],
      [systemState(system), ...(system.failure ? [] : exitSites(system))].filter(Boolean),
    ].forEach((children, i) => morph(cells[i], children));
  };
  return row;
}

function showSystems({ systems, unmatched, unmatchedCount }) {
  const { sort, descending } = schedule;
  const keyOf = (system) => system[sort] ?? (sort === "tier" ? "" : 0);
  const compare = (a, b) => (typeof a === "string" ? a.localeCompare(b) : a - b);
  systems.forEach((system, i) => (system.order = i + 1));
  systems.sort((a, b) => compare(keyOf(a), keyOf(b)) * (descending ? -1 : 1));
  // Shares change all the time. Rows keep still under the pointer, so that a click reaches the intended switch.
  if ($("systems").matches(":hover")) {
    const ranks = new Map([...$("systems").children].map((row, i) => [JSON.parse(row.key), i]));
    systems.sort((a, b) => (ranks.get(a.name) ?? ranks.size) - (ranks.get(b.name) ?? ranks.size));
  }
  const heading = ([key, text, title, isNumber]) =>
    sortHeading(
      key,
      key === sort && (descending ? "descending" : "ascending"),
      isNumber,
      html("span", { title }, text),
    );
  morph($("system-headings"), SYSTEM_COLUMNS.map(heading));
  reconcile($("systems"), systems, (system) => system.name, systemRow);
  const names = unmatched.map(({ message }) => message);
  if (unmatchedCount > names.length) names.push(`and ${unmatchedCount - names.length} more`);
  morph(
    $("unmatched"),
    names.map((message) => html("li", {}, message)),
  );
  schedule.crashed = systems.filter((system) => system.failure).sort((a, b) => a.order - b.order);
  showCrash();
}

const systemsPanel = new Panel($("schedule"), 500, () => report("overview"), showSystems);

$("system-headings").onclick = (event) => {
  const sort = event.target.closest("[data-sort]")?.dataset.sort;
  if (!sort) return;
  schedule.descending = sort === schedule.sort ? !schedule.descending : !["order", "name", "tier"].includes(sort);
  schedule.sort = sort;
  systemsPanel.refresh();
};
