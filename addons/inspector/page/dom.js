// Helpers for building the page and for formatting. Text from the game only ever becomes text nodes, never markup.
// requests.lua joins the page's scripts into one, with this file first.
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

// Gives `parent` a child for each item. A child that `create` made is reused for as long as an item has its key, so
// inputs keep their text and focus. Each child's `update` method gets its item.
function reconcile(parent, items, keyOf, create) {
  const old = new Map([...parent.children].map((child) => [child.key, child]));
  const children = items.map((item) => {
    const key = JSON.stringify(keyOf(item));
    const child = old.get(key) ?? Object.assign(create(item), { key });
    old.delete(key);
    child.update(item);
    return child;
  });
  for (const child of [...parent.children]) if (!children.includes(child)) child.remove();
  children.forEach((child, i) => parent.children[i] === child || parent.insertBefore(child, parent.children[i]));
}

// Gives a <select> these [value, text] options, keeping the user's choice. It does nothing if they are unchanged.
function setOptions(select, options) {
  const key = JSON.stringify(options);
  const chosen = select.options.length ? select.value : undefined;
  if (select.shown === key) return;
  select.shown = key;
  select.replaceChildren(...options.map(([value, text]) => html("option", { value }, text)));
  if (options.some(([value]) => value === chosen)) select.value = chosen;
}

const $ = (id) => document.getElementById(id);
const quiet = (...children) => html("span", { class: "quiet" }, ...children);
const emptyNote = (text) => html("p", { class: "empty" }, text);
const numberCell = (text) => html("td", { class: "number" }, text);
const formatCount = (count) => count.toLocaleString("en");
const plural = (count, noun) => `${formatCount(count)} ${noun}${count === 1 ? "" : "s"}`;
const firstLine = (text) => text.split("\n", 1)[0];
const captionOf = (entity) => entity.title ?? entity.prefab ?? "";
const nameOf = (entity) => `${entity.id} ${captionOf(entity)}`.trim();
const disabledBadge = (entity) => entity.disabled && html("span", { class: "badge" }, "disabled");

function formatBytes(bytes) {
  const power = Math.min(3, Math.floor(Math.log2(Math.max(bytes, 1)) / 10));
  return `${(bytes / 1024 ** power).toFixed(power ? 1 : 0)} ${["B", "KiB", "MiB", "GiB"][power]}`;
}

const formatTime = (seconds) =>
  seconds < 1e-3 ? `${(seconds * 1e6).toFixed(1)} µs` : `${(seconds * 1e3).toFixed(2)} ms`;

// A button that selects an entity.
const entityLink = (entity, style = "link") =>
  html("button", { class: style, type: "button", "data-id": entity.id, title: nameOf(entity) }, nameOf(entity));

// A column's heading that sorts its table. `direction` is "ascending" or "descending" if the table is sorted by it.
const sortHeading = (key, direction, isNumber, ...children) =>
  html(
    "th",
    { class: isNumber && "number", "aria-sort": direction },
    html("button", { "data-sort": key }, ...children),
  );

// Shows a page's place in its list. `pager` has a button before and after its text, and `reach` limits the paging.
function showRange(pager, offset, count, total, reach = total) {
  const [previous, text, next] = pager.children;
  text.textContent = count ? `${formatCount(offset + 1)}–${formatCount(offset + count)} of ${formatCount(total)}` : "";
  previous.disabled = offset === 0;
  next.disabled = offset + count >= reach;
}

// The offset of the last page of a list.
const lastPage = ({ total, size }) => Math.max(0, Math.ceil(total / size) - 1) * size;
