// Ranks by steps. Its ramp grows in lightness as well as hue, so it reads without colour.

const RAMP = [[0, 34, 78], [60, 77, 110], [124, 123, 120], [188, 175, 111], [254, 232, 56]];

function rampColour(part) {
  const place = clamp(part, 0, 1) * (RAMP.length - 1);
  const at = Math.min(Math.floor(place), RAMP.length - 2);
  return `rgb(${RAMP[at].map((low, channel) => Math.round(low + (RAMP[at + 1][channel] - low) * (place - at)))})`;
}

class HeatMap extends Chart {
  left = 84;

  constructor({ rows, steps }) {
    super("Heat map of ranks by steps. The arrow keys move from cell to cell.");
    Object.assign(this, { rows, steps, row: clamp(Math.floor(400 / rows.length), 3, 26) });
  }

  measure(key) {
    this.key = key;
    // The first step is often warm-up. The scale spans a quarter at least, so that even ranks look even.
    const times = this.rows.flatMap((row) => row[key].slice(this.steps.length > 2 ? 1 : 0)).filter((ns) => ns >= 0);
    this.least = times.length ? -largest(times.map((ns) => -ns)) : 0;
    this.most = Math.max(largest(times), 1.25 * this.least, 1);
  }

  height() { return this.rows.length * this.row + 24; }
  get pitch() { return (this.width - this.left) / this.steps.length; }
  cellOf(item) { return [Math.floor(item / this.steps.length), item % this.steps.length]; }
  nameOf({ first, last }) { return first === last ? `rank ${first}` : `ranks ${first}–${last}`; }

  draw() {
    const { pitch, row } = this;
    this.rows.forEach((ranks, place) => {
      if (place % Math.ceil(16 / row) === 0) this.text(`rank ${ranks.first}`, this.left - 8, place * row + Math.max(row / 2, 6), "right");
      ranks[this.key].forEach((ns, at) => {
        const part = (ns - this.least) / (this.most - this.least);
        this.pen.fillStyle = ns < 0 ? colour("inset") : rampColour(part);
        this.pen.fillRect(this.left + at * pitch, place * row, pitch - (pitch > 8 ? 1 : -0.5), row - (row > 8 ? 1 : 0));
        if (ns < 0 || pitch < 64 || row < 16) return;
        this.pen.fillStyle = part < 0.48 ? "#fff" : "#05080c";
        this.pen.textAlign = "center";
        this.pen.fillText(duration(ns), this.left + (at + 0.5) * pitch, (place + 0.5) * row);
      });
    });
    const bottom = this.rows.length * row + 13;
    this.steps.forEach((step, at) => at % Math.ceil(56 / pitch) === 0 && this.text(step, this.left + (at + 0.5) * pitch, bottom, "center"));
    this.text("step", this.left - 14, bottom, "right");
    if (this.selected === null) return;
    const [place, at] = this.cellOf(this.selected);
    this.outline(this.left + at * pitch, place * row, pitch - 1, row - 1);
  }

  itemAt(x, y) {
    const [place, at] = [Math.floor(y / this.row), Math.floor((x - this.left) / this.pitch)];
    return place >= 0 && place < this.rows.length && at >= 0 && at < this.steps.length ? place * this.steps.length + at : null;
  }

  placeOf(item) {
    const [place, at] = this.cellOf(item);
    return [this.left + (at + 1) * this.pitch, place * this.row];
  }

  describe(item) {
    const [place, at] = this.cellOf(item);
    const { all_ns, own_ns } = this.rows[place];
    return [`Step ${this.steps[at]}, ${this.nameOf(this.rows[place])}`,
      all_ns[at] < 0 ? [["no such step", ""]] : [["own work", duration(own_ns[at])], ["whole step", duration(all_ns[at])]]];
  }

  press(key) {
    const cells = this.rows.length * this.steps.length;
    if (key !== "ArrowUp" && key !== "ArrowDown") return this.stepAlong(key, cells);
    const next = this.selected === null ? 0 : this.selected + (key === "ArrowUp" ? -1 : 1) * this.steps.length;
    if (next >= 0 && next < cells) this.select(next);
    return true;
  }
}

function ranksSection({ heat }) {
  if (!heat) return;
  const chart = new HeatMap(heat);
  const key = el("div", { class: "legend" });
  function measure(at) {
    chart.measure(at ? "all_ns" : "own_ns");
    const ramp = el("i", { class: "ramp", style: `background: linear-gradient(to right, ${RAMP.map((stop) => `rgb(${stop})`)})` });
    key.replaceChildren(el("span", null, duration(chart.least), ramp, duration(chart.most)));
  }
  measure(0);
  section("Ranks", "A bright row is a rank with more work than the others, and a bright column is a slow step",
    choice(["Own work", "Whole step"], (at) => {
      measure(at);
      chart.redraw();
    }), chart.canvas, key,
    hint(`Own work is a step less its exposed communication.${heat.steps_each > 1 ? ` A cell is the mean of ${count(heat.steps_each)} steps.` : ""}`));
}
