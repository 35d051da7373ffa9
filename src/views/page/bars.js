// Step times as stacked bars.

const PARTS = ["compute", "communication", "memory", "runtime", "data", "host", "other", "gone"];
const partName = (part) => (part === "gone" ? "not recorded" : part);

class StepBars extends Chart {
  left = 64;
  top = 18;
  bottom = 226;

  constructor(columns) {
    super("Step times. The arrow keys move from step to step.");
    this.columns = columns;
    const timeOf = (column) => sum(column.parts_ns);
    const warm = columns.filter((column) => !column.warmup);
    // A long warm-up would flatten the rest, so its bar is cut.
    this.most = Math.max(Math.min(largest(columns.map(timeOf)), 1.3 * largest((warm.length ? warm : columns).map(timeOf))), 1);
  }

  height() { return 250; }
  get pitch() { return (this.width - this.left) / this.columns.length; }
  yOf = (ns) => this.bottom - (Math.min(ns, this.most) / this.most) * (this.bottom - this.top);

  draw() {
    this.gridLines(ticks(0, this.most, 5), this.yOf, this.left);
    const { pitch } = this;
    const gap = pitch > 5 ? Math.max(pitch * 0.2, pitch - 120) : pitch > 2.5 ? 0.5 : 0;
    const labelEvery = Math.ceil(56 / pitch);
    let nextLabel = 0;
    this.columns.forEach((column, at) => {
      const x = this.left + at * pitch + gap / 2;
      let below = 0;
      this.pen.globalAlpha = column.warmup || column.detailed ? 0.45 : 1;
      column.parts_ns.forEach((ns, part) => {
        this.fill(PARTS[part], x, this.yOf(below + ns), pitch - gap, this.yOf(below) - this.yOf(below + ns));
        below += ns;
      });
      this.pen.globalAlpha = 1;
      if (below > this.most && x >= nextLabel) {
        this.text(`↑ ${duration(below)}`, x, this.top - 9);
        nextLabel = x + 70;
      }
      if (at % labelEvery === 0) this.text(column.first, x + (pitch - gap) / 2, this.bottom + 13, "center");
      if (at === this.selected) this.outline(x, this.yOf(below), pitch - gap, this.bottom - this.yOf(below));
    });
    this.text("step", this.left - 14, this.bottom + 13, "right");
  }

  itemAt(x) {
    const at = Math.floor((x - this.left) / this.pitch);
    return at >= 0 && at < this.columns.length ? at : null;
  }

  placeOf(at) { return [this.left + (at + 1) * this.pitch, this.top]; }
  press(key) { return this.stepAlong(key, this.columns.length); }

  describe(at) {
    const { first, last, label, warmup, detailed, parts_ns, most_ns } = this.columns[at];
    const title = [first === last ? `Step ${first}` : `Steps ${first} to ${last}`, label, warmup && "warm-up", detailed && "detailed"];
    return [title.filter(Boolean).join(" · "), [
      ["time", duration(sum(parts_ns))],
      most_ns > 1.01 * sum(parts_ns) && ["slowest", duration(most_ns)],
      ...parts_ns.map((ns, part) => ns > 0 && [partName(PARTS[part]), duration(ns), PARTS[part]]),
    ]];
  }
}

// A lone step lies on its side.
class StepStrip extends StepBars {
  height() { return 44; }
  itemAt() { return 0; }
  placeOf() { return [0, 30]; }

  draw() {
    const [{ parts_ns }] = this.columns;
    let x = 0;
    parts_ns.forEach((ns, part) => {
      const width = (ns / Math.max(sum(parts_ns), 1)) * this.width;
      if (ns > 0) this.labelledBox(PARTS[part], `${partName(PARTS[part])} ${duration(ns)}`, x, 0, width, this.height());
      x += width;
    });
  }
}

function stepsSection({ bars, ranks, split_labels: labels }) {
  if (!bars) return;
  const timeOf = (label, part) => (part === "gone" ? label.rotated_ns + label.device_gap_ns : label[`${part}_ns`]);
  const totals = PARTS.map((part) => sum(labels.map((label) => timeOf(label, part))));
  const means = [bars.steps_each > 1 && `${count(bars.steps_each)} steps`, ranks > 1 && "all ranks"].filter(Boolean);
  const pale = [["warmup", "warm-up"], ["detailed", "steps that were recorded in detail, which slows them"]]
    .filter(([key]) => bars.columns.some((column) => column[key])).map(([, words]) => words).join(", and ");
  section("Steps", `Where each step's time went${means.length ? `; a bar is the mean of ${means.join(" and ")}` : ""}`, null,
    new (bars.columns.length > 1 ? StepBars : StepStrip)(bars.columns).canvas,
    legend(PARTS.flatMap((part, at) => (totals[at] > 0 ? [[part, partName(part), el("b", null, share(totals[at] / sum(totals)))]] : []))),
    bars.columns.length > 1 && pale && hint(`Pale bars are ${pale}.`));
}
