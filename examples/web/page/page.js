// Sends edits and input to worker.js, and shows the frames, messages and profiles that come back.
import { element, goToLine, markLine, repaint, source } from "./editor.js";

const EDIT_DELAY = 300; // Milliseconds from the last key to the reload.
const PROFILE_INTERVAL = 500;
const PATIENCE = 10000; // A budget cannot interrupt one long call into C, so a frame this late ends the worker.
const MAX_STEP = 1 / 20; // Seconds. A slower game runs in slow motion.
const MAX_LINES = 100;

const find = (id) => document.getElementById(id);
const canvas = find("canvas");
const count = (number) => Math.round(number).toLocaleString("en");

let worker, watchdog, editTimer, nextFrame;
let edited = false; // The worker has yet to get the editor's text.
let hasLoaded = false; // Some version of the script is running.
let points = [];
let lastFrame = 0;
let lastProfile = 0;

// Messages.

function lineButton(line) {
  return Object.assign(element("button", "link", `Go to line ${line}`), { onclick: () => goToLine(line) });
}

function setStatus(state, heading, detail = "") {
  const line = Number(detail.match(/game\.lua:(\d+):/)?.[1]);
  const status = find("status");
  // A screen reader would repeat an error that comes in every frame.
  if (status.dataset.says !== heading + detail) {
    const message = element("p", "", detail.split("\nstack traceback:")[0]);
    status.replaceChildren(element("strong", "", heading), " ", line ? lineButton(line) : "", message);
  }
  Object.assign(status.dataset, { state, says: heading + detail });
  markLine(line);
}

function log(lines) {
  const output = find("output");
  const following = output.scrollTop + output.clientHeight >= output.scrollHeight - 4;
  output.append(...lines.map(({ kind, text }) => element("div", kind, text)));
  while (output.childElementCount > MAX_LINES) output.firstChild.remove();
  if (following) output.scrollTop = output.scrollHeight;
}

function showMessages({ loaded, prints, errors }) {
  if (loaded) setStatus("good", hasLoaded ? "Reloaded, with the world as it was." : "Running. Edits apply as you type.");
  hasLoaded ||= loaded;
  const refusal = errors.find(({ kind }) => kind === "refused");
  const failures = errors.filter((error) => error !== refusal);
  if (refusal) {
    setStatus("bad", hasLoaded ? "The edit failed. The old code runs on." : "The script failed to load.", refusal.text);
  } else if (failures.length) {
    setStatus("bad", "An error in the running game.", failures[0].text);
  }
  if (prints.length || failures.length) log([...prints, ...failures]);
}

// The profile.

// JSON cannot tell an empty Lua list from an empty table.
const list = (table) => Object.values(table);

function systemRows({ name, enabled, stats }, allSeconds) {
  const runs = Math.max(stats.runs, 1);
  const tier = !enabled ? "stopped" : stats.totalRows ? stats.totalTier : "–";
  const share = element("span", "share");
  share.style.width = `${(100 * stats.totalSeconds) / allSeconds || 0}%`;
  const cells = [
    element("span", `tier ${tier}`, tier),
    element("span", "bar", share),
    ((1000 * stats.totalSeconds) / runs).toFixed(3),
    count(stats.totalRows / runs),
    count(stats.totalExits),
  ];
  const row = element("tr", "", element("th", "", name), ...cells.map((cell) => element("td", "", cell)));
  const sites = list(stats.totalSites).map(({ file, line, reason, rows }) => {
    const place = file === "game.lua" ? `line ${line}` : `${file}:${line}`;
    const text = `${place}: ${reason} (${count(rows)} ${rows === 1 ? "row" : "rows"} interpreted)`;
    return element("tr", "site", Object.assign(element("td", "", text), { colSpan: 6 }));
  });
  return [row, ...sites];
}

function showProfile({ tick, entities, systems }) {
  const allSeconds = list(systems).reduce((sum, { stats }) => sum + stats.totalSeconds, 0);
  find("tick").textContent = count(tick);
  find("entities").textContent = count(entities);
  find("systems").replaceChildren(...list(systems).flatMap((system) => systemRows(system, allSeconds)));
}

// The worker.

function stop() {
  if (worker) worker.onmessage = worker.onerror = null;
  worker?.terminate();
  worker = undefined;
  clearTimeout(watchdog);
  cancelAnimationFrame(nextFrame);
}

function fail(heading, detail) {
  stop();
  setStatus("bad", heading, detail);
  find("notice").textContent = heading;
}

function requestFrame(now) {
  const profile = edited || now - lastProfile > PROFILE_INTERVAL;
  worker.postMessage({
    source: edited ? source.value : undefined,
    points,
    dt: Math.min((now - lastFrame) / 1000, MAX_STEP),
    size: canvas.width * canvas.height * 4,
    profile,
  });
  [edited, points, lastFrame] = [false, [], now];
  if (profile) lastProfile = now;
  watchdog = setTimeout(fail, PATIENCE, "The game was stopped.", "One frame took ten seconds. Edit it, or restart.");
}

function showFrame(frame) {
  canvas.getContext("2d").putImageData(new ImageData(new Uint8ClampedArray(frame.pixels), canvas.width), 0, 0);
  showMessages(frame);
  if (frame.profile) showProfile(frame.profile);
}

function start() {
  stop();
  [edited, hasLoaded, points] = [true, false, []];
  find("output").replaceChildren();
  let heading = "WebAssembly failed to load.";
  let advice = "The page needs a browser with WebAssembly SIMD, and host.js and host.wasm beside it.";
  worker = new Worker("worker.js");
  worker.onerror = (event) => fail(heading, `${advice}\n${event.message ?? "worker.js is missing."}`);
  worker.onmessage = ({ data }) => {
    clearTimeout(watchdog);
    if ("failure" in data) return fail(heading, `${advice}\n${data.failure}`);
    if (data.ready) {
      [heading, advice] = ["The game was stopped.", "Edit it, or restart."];
      find("notice").textContent = "";
    } else {
      showFrame(data);
    }
    nextFrame = requestAnimationFrame(requestFrame);
  };
}

// Input.

const aim = { x: canvas.width / 2, y: canvas.height / 2 };

function point(x, y, clicked) {
  aim.x = Math.min(Math.max(x, 0), canvas.width);
  aim.y = Math.min(Math.max(y, 0), canvas.height);
  points = [...points.filter((earlier) => earlier.clicked), { ...aim, clicked }];
  Object.assign(find("aim").style, { left: `${(100 * aim.x) / canvas.width}%`, top: `${(100 * aim.y) / canvas.height}%` });
}

canvas.onpointermove = canvas.onpointerdown = (event) => {
  const scale = canvas.width / canvas.clientWidth;
  point(event.offsetX * scale, event.offsetY * scale, event.type === "pointerdown" && event.button === 0);
};

canvas.onkeydown = (event) => {
  const step = { ArrowLeft: [-20, 0], ArrowRight: [20, 0], ArrowUp: [0, -20], ArrowDown: [0, 20] }[event.key];
  if (step) point(aim.x + step[0], aim.y + step[1], false);
  else if (event.key === "Enter" || event.key === " ") point(aim.x, aim.y, !event.repeat);
  else return;
  event.preventDefault();
};

source.addEventListener("input", () => {
  clearTimeout(editTimer);
  editTimer = setTimeout(() => (worker ? (edited = true) : start()), EDIT_DELAY);
});

find("restart").onclick = start;

try {
  const response = await fetch("game.lua");
  if (!response.ok) throw new Error(`The server answered ${response.status}.`);
  source.value = await response.text();
  source.setSelectionRange(0, 0);
  repaint();
  start();
} catch (error) {
  fail("game.lua failed to load.", error.message);
}
