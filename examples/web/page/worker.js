// Runs the engine off the page's thread, so that nothing a script does can freeze the tab. Each request from the page
// is answered with one frame.
"use strict";

const MAX_LINES = 100; // Of prints and errors in one frame. The page shows no more.
const MAX_ERROR = 1000; // Bytes of an error's message.

let host;
let answer;

function listen(kindAddress, textAddress) {
  const kind = host.UTF8ToString(kindAddress);
  if (kind === "profile") {
    answer.profile = JSON.parse(host.UTF8ToString(textAddress));
    return;
  }
  const lines = kind === "print" ? answer.prints : answer.errors;
  if (lines.length < MAX_LINES) lines.push({ kind, text: host.UTF8ToString(textAddress, MAX_ERROR) });
}

async function open() {
  importScripts("host.js");
  host = await createHost();
  if (!host._host_open(host.addFunction(listen, "vii"))) throw new Error("the engine could not make its world");
}

function load(source) {
  const bytes = new TextEncoder().encode(source);
  const address = host._malloc(bytes.length + 1);
  if (!address) throw new Error("there is no memory for the script");
  host.HEAPU8.set(bytes, address);
  answer.loaded = Boolean(host._host_load(address, bytes.length));
  host._free(address);
}

function frame({ source, points, dt, size, profile }) {
  answer = { prints: [], errors: [] };
  if (source !== undefined) load(source);
  for (const { x, y, clicked } of points) host._host_point(x, y, clicked);
  const address = host._host_frame(dt);
  answer.pixels = host.HEAPU8.slice(address, address + size).buffer;
  if (profile) host._host_profile();
  postMessage(answer, [answer.pixels]);
}

const fail = (error) => postMessage({ failure: String(error.message ?? error) });

open().then(() => postMessage({ ready: true }), fail);
onmessage = ({ data }) => {
  try {
    frame(data);
  } catch (error) {
    fail(error);
  }
};
