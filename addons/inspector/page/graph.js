// The graph around the selected entity. That is in the middle, and its neighbours are in a column on either side, with
// their own neighbours indented under them. Each node has a row of its own, so labels never overlap.
const GRAPH_ROW = 18;
const GRAPH_FONT = "11px system-ui, sans-serif";
const ruler = Object.assign(document.createElement("canvas").getContext("2d"), { font: GRAPH_FONT });

// Shortens a text to a width in pixels, between whole characters.
function fitText(text, width) {
  if (ruler.measureText(text).width <= width) return text;
  let fitted = "";
  for (const { segment } of new Intl.Segmenter().segment(text)) {
    if (ruler.measureText(`${fitted}${segment}…`).width > width) break;
    fitted += segment;
  }
  return `${fitted}…`;
}

// Returns the nodes' positions by id, with the middle at 0, 0, and the height that they need.
function layOut([centre, ...others]) {
  const positions = new Map([[centre.id, { node: centre, x: 0, y: 0, side: 0 }]]);
  const columns = [[], []];
  for (const inner of others.filter((node) => node.via === centre.id)) {
    const column = columns[columns[1].length < columns[0].length ? 1 : 0];
    column.push(inner, ...others.filter((node) => node.via === inner.id));
  }
  const rows = Math.max(columns[0].length, columns[1].length);
  const step = rows < 6 ? 1.5 * GRAPH_ROW : GRAPH_ROW;
  columns.forEach((column, i) =>
    column.forEach((node, row) => {
      const side = i ? -1 : 1;
      const x = side * (node.via === centre.id ? 46 : 70);
      positions.set(node.id, { node, side, x, y: (row - (column.length - 1) / 2) * step });
    }),
  );
  return { positions, height: rows * step + 8 };
}

// Draws one edge as an arrow, curved by `bend` so that edges between the same two entities stay apart.
function drawLink(link, from, to, bend, style) {
  const name = svg("title", {}, link.type);
  if (from === to) {
    const size = 24 + bend;
    const loop = svg("path", { d: `M${from.x},${from.y}c${-size},${-size} ${size},${-size} 0,0` });
    return svg("g", { class: `link ${style}` }, name, loop);
  }
  // Within a column the curve keeps to the inner side, away from the labels.
  const inward = from.side === to.side ? from.side * (from.x === to.x ? 22 : 14) : 0;
  const length = Math.hypot(to.x - from.x, to.y - from.y);
  const x = (from.x + to.x) / 2 - inward - ((to.y - from.y) / length) * bend;
  const y = (from.y + to.y) / 2 + ((to.x - from.x) / length) * bend;
  const degrees = (Math.atan2(to.y - y, to.x - x) * 180) / Math.PI;
  const line = svg("path", { d: `M${from.x},${from.y}Q${x},${y} ${to.x},${to.y}` });
  const transform = `translate(${to.x},${to.y})rotate(${degrees})`;
  const head = svg("path", { class: "head", d: `M${to.side ? -5 : -8},0l-6,-2.5v5z`, transform });
  return svg("g", { class: `link ${style}` }, name, line, head);
}

function drawNode({ node, x, y, side }, width) {
  const label = { x: side * 9, y: 4, "text-anchor": side > 0 ? "start" : "end" };
  return svg(
    "g",
    { class: side ? "node" : "node centre", "data-id": node.id, transform: `translate(${x},${y})` },
    svg("title", {}, nameOf(node)),
    svg("circle", { r: side ? 5 : 8, class: node.disabled && "off" }),
    side && svg("text", label, fitText(nameOf(node), width / 2 - Math.abs(x) - 14)),
  );
}

// Draws the graph of the `entity` report with a legend, or clears it if there is none.
function drawGraph(graph) {
  $("graph-note").textContent = graph?.cut ? "the nearest only" : graph && !graph.links.length ? "none" : "";
  const types = [...new Set(graph?.links.map((link) => link.type))].sort();
  const styleOf = (type) => `hue${types.indexOf(type) % 4} dash${types.indexOf(type) % 3}`;
  const sample = () => svg("svg", { width: 18, height: 8 }, svg("path", { d: "M0,4h18" }));
  morph(
    $("legend"),
    types.map((type) => html("span", { class: styleOf(type) }, sample(), ` ${type}`)),
  );
  if (!graph) return morph($("graph"), []);
  const { positions, height } = layOut(graph.nodes);
  const { clientWidth: width, clientHeight } = $("graph").parentNode;
  const tall = Math.max(height, clientHeight);
  fill($("graph"), { width, height: tall, viewBox: `${-width / 2} ${-tall / 2} ${width} ${tall}` }, []);
  const pairOf = (link) => [link.from, link.to].sort().join();
  const links = graph.links.map((link, i) => {
    const parallel = graph.links.filter((other) => pairOf(other) === pairOf(link));
    const before = graph.links.slice(0, i).filter((other) => other.from === link.from && other.to === link.to);
    const bend = parallel.length > 1 ? 10 * (before.length + 1) : 0;
    return drawLink(link, positions.get(link.from), positions.get(link.to), bend, styleOf(link.type));
  });
  morph($("graph"), [...links, ...[...positions.values()].map((position) => drawNode(position, width))]);
}
