// The panel of positions: a scatter plot of one component.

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

const plot = new Plot($("plot"));

// Offers what can be plotted, with the likeliest positions first.
function offerPlots(plots) {
  const likeliest = (a, b) => /pos|transform/i.test(b.type) - /pos|transform/i.test(a.type);
  const textOf = ({ type, x, y }) => (x === y ? `${type}.${x}` : y === "y" ? type : `${type} (x, z)`);
  const options = plots
    .sort(likeliest)
    .map(({ type, x, y }) => [JSON.stringify({ type, x, y }), textOf({ type, x, y })]);
  setOptions($("plotted"), options);
  $("plotted").hidden = !plots.length;
  plot.offered = true;
}

// The selected entity's position in the plot. It is read from its fields, since the sample may leave the entity out.
function selectedPoint({ type, x, y }) {
  const part = details.entity?.parts.find((part) => part.type === type);
  const numbers = (name) => part?.fields.find((field) => field.name === name)?.text.match(/[^[\],]+/g) ?? [];
  return [Number(numbers(x)[0]), Number(numbers(y)[x === y ? 1 : 0])];
}

async function loadPlot() {
  const axes = JSON.parse($("plotted").value || "null");
  return { axes, data: axes && (await report("points", axes)) };
}

function showPlot({ axes, data }) {
  const points = data ? data.subarray(1) : new Float64Array();
  const shown = formatCount(points.length / 3);
  const none = plot.offered ? "no entity has an x and a y" : "";
  $("plot-note").textContent = !data
    ? none
    : points.length / 3 < data[0]
      ? `${shown} of ${formatCount(data[0])}`
      : shown;
  plot.draw(points, data && selectedPoint(axes), listing.found);
}

const plotPanel = new Panel($("positions"), 200, loadPlot, showPlot);

$("plot").onclick = (event) => update({ selected: plot.pick(event.offsetX, event.offsetY) ?? ui.selected });
$("plotted").onchange = () => plotPanel.refresh();
