// The inspector page's drawing code: DOM helpers, number formats, the relationship graph and the scatter plot. Text
// from the game only ever becomes text nodes, never markup. inspector.lua joins this file and page.js into one script.
"use strict";

const SVG = "http://www.w3.org/2000/svg";

// Gives a new element its attributes and children, skipping those that are false or undefined.
function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== false && value !== undefined) node.setAttribute(name, value === true ? "" : value);
  }
  node.append(...children.filter((child) => child));
  return node;
}
const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) => fill(document.createElementNS(SVG, tag), attributes, children);

// Makes the children of `parent` equal to `fresh`. It patches the existing nodes (DOM diffing), so that focus and
// clicks survive a refresh.
function morph(parent, fresh) {
  fresh.forEach((node, i) => {
    const old = parent.childNodes[i];
    if (!old) return parent.append(node);
    if (old.nodeName !== node.nodeName) return old.replaceWith(node);
    if (old.isEqualNode(node)) return;
    if (old.nodeType === Node.TEXT_NODE) return void (old.data = node.data);
    for (const name of old.getAttributeNames()) if (!node.hasAttribute(name)) old.removeAttribute(name);
    for (const name of node.getAttributeNames()) old.setAttribute(name, node.getAttribute(name));
    morph(old, [...node.childNodes]);
  });
  while (parent.childNodes.length > fresh.length) parent.lastChild.remove();
}

const formatCount = (count) => count.toLocaleString("en");
const shorten = (text, length) => (text.length > length ? text.slice(0, length - 1) + "…" : text);
const captionOf = (entity) => entity.title ?? entity.prefab ?? "";

function formatBytes(bytes) {
  const power = Math.min(3, Math.floor(Math.log2(Math.max(bytes, 1)) / 10));
  return `${(bytes / 1024 ** power).toFixed(power ? 1 : 0)} ${["B", "KiB", "MiB", "GiB"][power]}`;
}

function formatTime(microseconds) {
  return microseconds < 1000 ? `${microseconds.toFixed(1)} µs` : `${(microseconds / 1000).toFixed(2)} ms`;
}

// Draws a system's times in the last 120 ticks, the newest on the right.
function sparkline(values) {
  const peak = Math.max(...values, 0.1);
  const start = 120 - values.length;
  const line = values.map((value, i) => `L${start + i},${(19 - (value / peak) * 18).toFixed(1)}`).join("");
  const title = svg("title", {}, `peak ${formatTime(peak)}`);
  return svg("svg", { class: "spark", viewBox: "0 0 120 20" }, title, svg("path", { d: `M${start},21${line}V21` }));
}

// A radial layout: the selected entity is in the middle, and its neighbours are on two rings. Each inner node gets an
// arc in proportion to its outer neighbours. Returns the positions by id.
function layOut({ nodes, links }, width, height) {
  const positions = new Map(nodes.map((node) => [node.id, { node, outer: [], x: width / 2, y: height / 2 }]));
  const inner = nodes.filter((node) => node.depth === 1).map((node) => positions.get(node.id));
  for (const node of nodes.filter((node) => node.depth === 2)) {
    const link = links.find((link) => link.from === node.id || link.to === node.id);
    positions.get(link.from === node.id ? link.to : link.from).outer.push(positions.get(node.id));
  }
  const arcs = inner.reduce((sum, position) => sum + Math.max(position.outer.length, 1), 0);
  const reach = nodes.length > inner.length + 1 ? 0.55 : 0.9;
  const put = (position, arc, radius) => {
    const angle = (arc / arcs) * 2 * Math.PI - 2;
    position.x += Math.cos(angle) * radius * (width / 2 - 40);
    position.y += Math.sin(angle) * radius * (height / 2 - 28);
  };
  let used = 0;
  for (const position of inner) {
    const span = Math.max(position.outer.length, 1);
    put(position, used + span / 2, reach);
    position.outer.forEach((child, i) => put(child, used + i + 0.5, 1));
    used += span;
  }
  return positions;
}

// Draws one edge as an arrow, curved by `bend` so that edges between the same two entities stay apart.
function drawLink(link, from, to, bend, style) {
  const name = svg("title", {}, link.type);
  if (from === to) {
    const size = 36 + bend;
    const loop = svg("path", { d: `M${from.x},${from.y}c${-size},${-size} ${size},${-size} 0,0` });
    return svg("g", { class: `link ${style}` }, name, loop);
  }
  const length = Math.hypot(to.x - from.x, to.y - from.y) || 1;
  const x = (from.x + to.x) / 2 - ((to.y - from.y) / length) * bend;
  const y = (from.y + to.y) / 2 + ((to.x - from.x) / length) * bend;
  const degrees = (Math.atan2(to.y - y, to.x - x) * 180) / Math.PI;
  const line = svg("path", { d: `M${from.x},${from.y}Q${x},${y} ${to.x},${to.y}` });
  const head = svg("path", {
    class: "head",
    d: "M-8,0l-7,-3v6z",
    transform: `translate(${to.x},${to.y})rotate(${degrees})`,
  });
  return svg("g", { class: `link ${style}` }, name, line, head);
}

// Draws the graph of the `entity` report with a legend, or clears the canvas if there is none.
function drawGraph(canvas, graph) {
  const { width, height } = canvas.getBoundingClientRect();
  if (!graph) return morph(canvas, []);
  const positions = layOut(graph, width, height);
  const pairOf = (link) => [link.from, link.to].sort().join();
  const types = [...new Set(graph.links.map((link) => link.type))].sort();
  const styleOf = (type) => `hue${types.indexOf(type) % 4} dash${types.indexOf(type) % 3}`;
  const legend = types.map((type, i) =>
    svg(
      "g",
      { class: `legend ${styleOf(type)}`, transform: `translate(10,${8 + 15 * i})` },
      svg("path", { d: "M0,0h18" }),
      svg("text", { x: 23, y: 4 }, shorten(type, 20)),
    ),
  );
  const links = graph.links.map((link, i) => {
    const parallel = graph.links.filter((other) => pairOf(other) === pairOf(link));
    const before = graph.links.slice(0, i).filter((other) => other.from === link.from && other.to === link.to);
    return drawLink(
      link,
      positions.get(link.from),
      positions.get(link.to),
      parallel.length > 1 ? 26 * (before.length + 1) : 0,
      styleOf(link.type),
    );
  });
  const nodes = [...positions.values()].map(({ node, x, y }) =>
    svg(
      "g",
      { class: node.depth ? "node" : "node centre", "data-id": node.id, transform: `translate(${x},${y})` },
      svg("title", {}, `${node.id} ${captionOf(node)}`),
      svg("circle", { r: node.depth ? 6 : 8 }),
      svg("text", { y: 20 }, shorten(node.title ?? `${node.prefab ?? ""} ${node.id}`, 14)),
    ),
  );
  morph(canvas, [...legend, ...links, ...nodes]);
}

// A scatter plot, with y upwards and equal scales. Its frame only changes when the points leave it or shrink well inside.
class Plot {
  constructor(canvas) {
    this.canvas = canvas;
    this.points = new Float64Array();
  }

  // Fits the frame around the points, unless the old frame still suits them.
  reframe() {
    const box = { left: Infinity, right: -Infinity, bottom: Infinity, top: -Infinity };
    this.each((_, x, y) => {
      box.left = Math.min(box.left, x);
      box.right = Math.max(box.right, x);
      box.bottom = Math.min(box.bottom, y);
      box.top = Math.max(box.top, y);
    });
    const sizeOf = (frame) => Math.max(frame.right - frame.left, frame.top - frame.bottom);
    const old = this.frame;
    if (box.left > box.right) return void (this.frame = undefined);
    const inside =
      old && box.left >= old.left && box.right <= old.right && box.bottom >= old.bottom && box.top <= old.top;
    if (inside && sizeOf(box) > sizeOf(old) / 2) return;
    const margin = sizeOf(box) * 0.04 || 1;
    this.frame = {
      left: box.left - margin,
      right: box.right + margin,
      bottom: box.bottom - margin,
      top: box.top + margin,
    };
  }

  // Calls `visit(id, x, y)` for each finite point.
  each(visit) {
    for (let i = 0; i < this.points.length; i += 3) {
      const x = this.points[i + 1],
        y = this.points[i + 2];
      if (Number.isFinite(x) && Number.isFinite(y)) visit(this.points[i], x, y);
    }
  }

  // Draws `points`, a flat list of id, x and y. It rings the `selected` position, and stresses the ids in `found`.
  draw(points, selected, found) {
    const { width, height } = this.canvas.getBoundingClientRect();
    const context = this.canvas.getContext("2d");
    this.canvas.width = width * devicePixelRatio;
    this.canvas.height = height * devicePixelRatio;
    context.scale(devicePixelRatio, devicePixelRatio);
    this.points = points;
    this.reframe();
    if (!this.frame) return;
    const { left, right, bottom, top } = this.frame;
    const scale = Math.min((width - 24) / (right - left), (height - 40) / (top - bottom));
    this.toX = (x) => width / 2 + (x - (left + right) / 2) * scale;
    this.toY = (y) => height / 2 - (y - (bottom + top) / 2) * scale;
    const colour = (name) => getComputedStyle(this.canvas).getPropertyValue(name);
    const corner = (x, y) => `${+x.toPrecision(4)}, ${+y.toPrecision(4)}`;
    context.strokeStyle = colour("--line");
    context.strokeRect(this.toX(left), this.toY(top), (right - left) * scale, (top - bottom) * scale);
    context.font = "11px system-ui, sans-serif";
    context.fillStyle = colour("--quiet");
    context.fillText(corner(left, bottom), this.toX(left), this.toY(bottom) + 13);
    context.textAlign = "right";
    context.fillText(corner(right, top), this.toX(right), this.toY(top) - 5);

    const size = points.length > 9000 ? 1.2 : points.length > 900 ? 2.5 : 5;
    context.fillStyle = colour("--accent");
    context.globalAlpha = found.size ? 0.35 : 1;
    this.each((_, x, y) => context.fillRect(this.toX(x) - size / 2, this.toY(y) - size / 2, size, size));
    context.globalAlpha = 1;
    this.each((id, x, y) => found.has(id) && context.fillRect(this.toX(x) - 3, this.toY(y) - 3, 6, 6));
    if (!selected) return;
    context.strokeStyle = colour("--warm");
    context.lineWidth = 2.5;
    context.arc(this.toX(selected[0]), this.toY(selected[1]), 8, 0, 2 * Math.PI);
    context.stroke();
  }

  // The id of the point nearest to a click, if one is within 12 pixels.
  pick(atX, atY) {
    let best = 12,
      found;
    this.each((id, x, y) => {
      const distance = Math.hypot(this.toX(x) - atX, this.toY(y) - atY);
      if (distance < best) [best, found] = [distance, id];
    });
    return found;
  }
}
