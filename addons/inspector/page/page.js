// The page as a whole: the state that its link keeps, the top bar, and the heartbeat that says whether the game is
// there to be shown.

// What the user has chosen. It is kept after the "#" of the page's address.
const ui = { selected: undefined, tree: false, search: "", query: "", sort: "", descending: false };

// Changes what the user has chosen, and refreshes the page.
function update(changes) {
  Object.assign(ui, changes);
  const { selected: entity, ...rest } = ui;
  const kept = new URLSearchParams(Object.entries({ entity, ...rest }).filter(([, value]) => value));
  history.replaceState(null, "", `${location.search}${kept.size ? "#" : ""}${kept}`);
  $("as-list").setAttribute("aria-pressed", !ui.tree);
  $("as-tree").setAttribute("aria-pressed", ui.tree);
  if ("search" in changes && $("search").value !== ui.search) $("search").value = ui.search;
  if ("query" in changes) $("query").value = ui.query;
  Panel.refreshAll();
}

function followLink() {
  const kept = new URLSearchParams(location.hash.slice(1));
  const text = (name) => kept.get(name) ?? "";
  const id = Number(text("entity"));
  results.offset = 0;
  relist({
    selected: Number.isSafeInteger(id) && id > 0 ? id : undefined,
    tree: kept.has("tree"),
    search: text("search"),
    query: text("query"),
    sort: text("sort"),
    descending: kept.has("descending"),
  });
}

// Shows one of the banners under the top bar, or hides it if there is no text.
function showAlert(id, text) {
  $(id).hidden = !text;
  if ($(id).textContent !== (text || "")) $(id).textContent = text || "";
}

// Names the systems that have crashed. The error that ended the last tick may be another's, such as an observer's.
function showCrash() {
  const [first, ...rest] = schedule.crashed;
  const others = rest.length ? ` (and ${plural(rest.length, "other system")})` : "";
  const { crash } = game.status;
  const ofSystem = first && `System '${first.name}' has crashed${others}: ${firstLine(first.failure)}`;
  showAlert("crashed", crash ? `The last tick crashed: ${firstLine(crash)}` : ofSystem);
  $("crashed").title = crash ?? first?.failure ?? "";
}

function showStatus(status) {
  const figures = {
    Tick: formatCount(status.epoch),
    Time: `${status.time.toFixed(2)} s`,
    "Tick time": formatTime(status.tickSeconds),
    Entities: formatCount(status.entities),
    Edges: formatCount(status.edges),
    "World memory": formatBytes(status.bytes),
    "Lua memory": formatBytes(status.luaBytes),
    Reloads: formatCount(status.reloads),
  };
  morph(
    $("figures"),
    Object.entries(figures).map(([name, text]) => html("div", {}, html("dt", {}, name), html("dd", {}, text))),
  );
  morph($("pause"), [new Text(status.paused ? "Resume" : "Pause")]);
  $("pause").setAttribute("aria-pressed", status.paused);
  const outcome = status.reloadRefused ? "failed, and the old code runs on" : "put the new code in place, but raised";
  showAlert("reload", status.reloadProblem && `The last reload ${outcome}: ${firstLine(status.reloadProblem)}`);
  $("reload").title = status.reloadProblem ?? "";
  showCrash();
  showAlert(
    "unheld",
    status.paused && !status.held && "The systems are paused. This host still ticks, so time runs on.",
  );
}

// Notes a status that has arrived. Its time on the game's clock lies between when it was `sent` and now.
function acceptStatus(status, sent) {
  const before = game.status;
  const restarted = before && before.session !== status.session;
  const least = status.now - performance.now() / 1000;
  const clockJumped = restarted || game.clockOffset > status.now - sent / 1000;
  game.clockOffset = clockJumped ? least : Math.max(game.clockOffset, least);
  game.status = status;
  if (restarted) schedule.crashed = [];
  showStatus(status);
  if (restarted) {
    showAlert("restarted", `The game restarted at ${new Date().toLocaleTimeString()}. This is its new world.`);
    for (const panel of Panel.all) panel.mark(true);
    details.seen = undefined;
    document.activeElement.blur();
  } else if (before && status.reloads > before.reloads && !status.reloadProblem) {
    notify("The game has reloaded.");
  }
  if (restarted || game.state !== "live") Panel.refreshAll();
}

// Dims the page and turns its controls off unless the game is live. Values from a game that is gone are hidden.
function setGameState(state) {
  game.state = document.body.dataset.state = state;
  $("controls").disabled = state !== "live";
  $("state").textContent = { live: game.status?.paused ? "paused" : "live", silent: "no answer" }[state] ?? state;
  const since = game.status ? ` These values are from tick ${formatCount(game.status.epoch)}.` : "";
  const messages = {
    silent: `The game does not answer: it is suspended, busy or has ended.${since} Trying again…`,
    "locked out":
      "The game has restarted, and has a new token. Open the URL that it printed. For this page to follow restarts, " +
      "set RELICS_INSPECTOR_TOKEN for --inspect, or give inspector.serve a token.",
  };
  showAlert("offline", messages[state]);
}

const heartbeat = repeat(async () => {
  const sent = performance.now();
  let state = "live";
  try {
    acceptStatus(await call("status", { sawCrash: !!game.status?.crash }, patience), sent);
  } catch (error) {
    state = error.status === 403 || game.state === "locked out" ? "locked out" : "silent";
  }
  setGameState(state);
  return document.hidden ? 2000 : state === "live" ? 200 : 500;
});

// A link to an entity or to a query works wherever it is.
document.addEventListener("click", (event) => {
  const { id, query } = event.target.closest("[data-id], [data-query]")?.dataset ?? {};
  if (id && game.state === "live") update({ selected: +id });
  if (query) turnResults(0, { query });
});
document.addEventListener("visibilitychange", () => {
  heartbeat.wake();
  Panel.refreshAll();
});
addEventListener("hashchange", followLink);
$("restarted").onclick = () => showAlert("restarted");
$("pause").onclick = () => command("pause", { paused: !game.status.paused });
$("step").onclick = () => command("step");
$("copy-link").onclick = async () => {
  try {
    await navigator.clipboard.writeText(location.href);
    notify("Copied the link. It has the token, so it gives full control of the game.");
  } catch {
    notify("The browser would not copy. The link is the address of this page.", "warning");
  }
};

followLink();
