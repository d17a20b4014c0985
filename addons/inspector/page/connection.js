// Talking to the game: requests, commands, and the panels that poll for reports. The page must never pass old values
// off as live, so each request has a time limit, and whatever has not been renewed is dimmed.
const token = new URLSearchParams(location.search).get("token");

// In milliseconds: how long the game may take to answer, and to finish a report that it spreads over many ticks.
// Tests change `patience`, so as not to depend on the speed of their machine.
let patience = 2000;
const REPORT_PATIENCE = 25000;

// A browser opens six connections to a host. Two stay free for the status and for commands.
const MAX_REPORTS = 4;

// `state` is "connecting", "live", "silent" or "locked out". `status` is the last report of that name. `clockOffset` is
// the least that the game's clock can be ahead of the page's, in seconds.
const game = { state: "connecting", status: undefined, clockOffset: -Infinity };

// The game understood a request and declined it.
class Refusal extends Error {}

// Posts a request to a route and returns the decoded answer. It throws a Refusal for status 400.
async function call(route, request, limit) {
  const response = await fetch(`/api/${route}`, {
    method: "POST",
    headers: { Authorization: `Bearer ${token}` },
    body: JSON.stringify(request),
    signal: limit && AbortSignal.timeout(limit),
  });
  if (response.status === 400) throw new Refusal((await response.json()).error);
  if (!response.ok) throw Object.assign(new Error(await response.text()), { status: response.status });
  return route === "points" ? new Float64Array(await response.arrayBuffer()) : response.json();
}

const reportQueue = { running: 0, waiting: [] };

// Fetches a report about the run of the game that the page is showing.
async function report(route, request = {}) {
  if (reportQueue.running++ >= MAX_REPORTS) await new Promise((resolve) => reportQueue.waiting.push(resolve));
  try {
    return await call(route, { ...request, session: game.status.session }, REPORT_PATIENCE);
  } finally {
    reportQueue.running--;
    reportQueue.waiting.shift()?.();
  }
}

const unlessRefused = (promise) =>
  promise.catch((error) => (error instanceof Refusal ? undefined : Promise.reject(error)));

let noticeTimer;
// Shows a message for a few seconds. `tone` is "failed", "warning" or nothing.
function notify(text, tone = "") {
  Object.assign($("notice"), { textContent: text, hidden: false, className: tone });
  clearTimeout(noticeTimer);
  noticeTimer = setTimeout(() => ($("notice").hidden = true), tone ? 8000 : 3000);
}

// Sends a command, and shows its outcome. Returns its answer, or nothing if it failed. The command carries a deadline
// on the game's own clock, so a game that was stuck does not carry it out long after the click.
async function command(route, request, success) {
  if (game.state !== "live") return void notify("The game does not answer, so nothing was done.", "failed");
  const deadline = (performance.now() + patience) / 1000 + game.clockOffset;
  const late = () => notify("No answer yet. Unless the game has begun this already, it will not do it.", "warning");
  const timer = setTimeout(late, patience);
  try {
    const answer = await call(route, { ...request, session: game.status.session, deadline });
    if (answer.warning) notify(`Done, but then an observer raised: ${answer.warning}`, "warning");
    else if (success) notify(success);
    else $("notice").hidden = true;
    return answer;
  } catch (error) {
    const answered = error instanceof Refusal || error.status;
    notify(answered ? error.message : "The connection was lost. The game may or may not have done that.", "failed");
  } finally {
    clearTimeout(timer);
    Panel.refreshAll();
    heartbeat.wake();
  }
}

// Calls `step` again and again, with the pause that it returns between the calls. `wake` ends a pause early.
function repeat(step) {
  const loop = { woken: false, endPause: () => {} };
  loop.wake = () => {
    loop.woken = true;
    loop.endPause();
  };
  setTimeout(async () => {
    for (;;) {
      loop.woken = false;
      const pause = await step();
      if (!loop.woken) await new Promise((resolve) => setTimeout((loop.endPause = resolve), pause));
    }
  });
  return loop;
}

// A part of the page that polls for its content. `load` fetches it and `show` draws it. An answer is dropped if the user
// has changed something since it was asked for. The longer that a report takes, the less often it is asked for.
class Panel {
  static all = [];

  static refreshAll() {
    for (const panel of Panel.all) panel.refresh();
  }

  constructor(element, period, load, show) {
    Object.assign(this, { element, period, load, show });
    this.problem = html("p", { class: "problem", role: "alert", hidden: true });
    element.querySelector(".bar").after(this.problem);
    this.loop = repeat(() => this.poll());
    Panel.all.push(this);
  }

  refresh() {
    this.loop.wake();
  }

  mark(stale, problem = "") {
    this.element.classList.toggle("stale", stale);
    Object.assign(this.problem, { textContent: problem, hidden: !problem });
  }

  async poll() {
    if (game.state !== "live" || document.hidden) {
      this.mark(true);
      return this.period;
    }
    const start = performance.now();
    const timer = setTimeout(() => this.mark(true), patience);
    let loaded = false;
    try {
      const data = await this.load();
      loaded = true;
      if (this.loop.woken) return 0;
      this.show(data);
      this.mark(false);
    } catch (error) {
      if (!this.loop.woken) this.mark(true, error instanceof Refusal ? error.message : "");
      if (loaded) reportError(error); // A fault of the page itself.
    } finally {
      clearTimeout(timer);
    }
    return Math.max(this.period, Math.min(patience, performance.now() - start));
  }
}
