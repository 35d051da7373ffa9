// The report of a diff.

// Each run's step, or each batch's, as a dot.
class SampleDots extends Chart {
  left = 64;

  constructor(data) {
    super("Step times of both sides. The arrow keys move from dot to dot.");
    this.dots = [data.base, data.new].flatMap((side, row) => side.samples_ns.map((ns, at) => ({ ns, row, at })));
    this.noun = data.base.runs + data.new.runs > 2 ? "run" : "batch of steps";
    const times = this.dots.map((dot) => dot.ns);
    const [least, most] = [-largest(times.map((ns) => -ns)), largest(times)];
    const margin = Math.max((most - least) / 8, most / 50, 1);
    [this.from, this.to] = [Math.max(least - margin, 0), most + margin];
  }

  height() { return 130; }
  xOf(ns) { return this.left + ((ns - this.from) / (this.to - this.from)) * (this.width - this.left - 30); }
  placeOf(item) { return [this.xOf(this.dots[item].ns), 28 + this.dots[item].row * 50 + ((this.dots[item].at % 3) - 1) * 8]; }
  press(key) { return this.stepAlong(key, this.dots.length); }
  describe(item) { return [`${this.dots[item].row ? "New" : "Base"}, ${this.noun} ${this.dots[item].at + 1}`, [["step", duration(this.dots[item].ns)]]]; }

  itemAt(x, y) {
    const item = this.dots.findIndex((_, at) => Math.hypot(this.placeOf(at)[0] - x, this.placeOf(at)[1] - y) < 8);
    return item < 0 ? null : item;
  }

  draw() {
    for (const [ns, label] of ticks(this.from, this.to, this.width / 130)) {
      this.fill("line", Math.round(this.xOf(ns)), 0, 1, 106);
      this.text(label, this.xOf(ns), 119, "center");
    }
    ["base", "new"].forEach((name, row) => this.text(name, 0, 28 + row * 50, "left", "text"));
    this.dots.forEach((dot, item) => {
      this.pen.beginPath();
      this.pen.arc(...this.placeOf(item), item === this.selected ? 7 : 5, 0, 2 * Math.PI);
      this.pen.fillStyle = colour(dot.row ? "data" : "compute");
      this.pen.fill();
    });
  }
}

function diffTable(rows) {
  const ofBase = (row, ns) => (ns === null || row.base_ns === 0 ? null : Math.max(ns / row.base_ns, -1));
  const bound = (row, ns) => (row.verdict === "removed" ? null : ofBase(row, ns));
  const columns = [
    ...(rows.some((row) => row.label !== rows[0].label) ? [["label", "name", (row) => row.label]] : []),
    ["name", "name", (row) => row.name],
    rows[0]?.kind ? ["kind", "word", (row) => row.kind] : ["category", "word", (row) => row.category],
    ["base", "duration", (row) => row.base_ns],
    ["new", "duration", (row) => row.new_ns],
    ["change", "change", (row) => row.change_ns],
    ["change %", "percent", (row) => ofBase(row, row.change_ns)],
    ["at least", "percent", (row) => bound(row, row.change_low_ns)],
    ["at most", "percent", (row) => bound(row, row.change_high_ns)],
    ["verdict", "word", (row) => row.verdict],
  ];
  return rows.length > 0 && {
    total: rows.length,
    columns: columns.map(([title, style]) => ({ title, style })),
    rows: rows.map((row) => columns.map(([, , valueOf]) => valueOf(row))),
  };
}

function diffPage(data) {
  const step = data.rows.find((row) => row.category === "step" && row.label === (data.causes[0] ?? row).label);
  const sideTile = (label, side, ns) => tile(label, duration(ns), `${counted(side.runs, "run")}, ${counted(side.steps, "step")}`);
  document.title = `${data.base.name} against ${data.new.name} · opscope`;
  document.querySelector("main").append(
    el("h1", null, "What changed"),
    el("p", { class: "soft" }, "From ", el("code", null, data.base.name), " to ", el("code", null, data.new.name)),
    el("section", { class: `verdict ${step?.verdict ?? ""}` }, el("h2", null, prose(data.message)),
      data.causes.length > 0 && el("p", null, data.causes.every((row) => row.verdict === "same") ? "No one row changed beyond noise. These changed most:" : "Caused by:"),
      data.causes.length > 0 && el("ul", null, data.causes.map((row) =>
        el("li", null, `${row.category} `, el("code", null, row.name), ` ${FORMATS.change(row.change_ns)} a step (${row.verdict})`))),
      data.notes.map((note) => el("p", { class: "soft" }, prose(note)))),
    el("div", { class: "tiles" }, step && [sideTile("Base step", data.base, step.base_ns), sideTile("New step", data.new, step.new_ns),
      tile("Change", FORMATS.percent(step.change_ns / Math.max(step.base_ns, 1)), step.verdict === "same" ? "within the noise" : (step.verdict ?? "no verdict"))]));
  if (step && data.base.samples_ns.length + data.new.samples_ns.length > 2) {
    const dots = new SampleDots(data);
    section("Noise", `A dot is the step time of one ${dots.noun}`, null, dots.canvas);
  }
  const of = (...categories) => diffTable(data.rows.filter((row) => categories.includes(row.category)));
  tableSection("Steps", "The step and its parts", of("step", "part"));
  tableSection("Operators", "Self time in a step, the largest change first", of("op"));
  tableSection("Layers", "Time in a step that no layer below has", of("layer"));
  tableSection("Tasks", "Device time in a step", of("task"));
  document.querySelector("main").append(hint("“At least” and “at most” are a confidence interval: 95% for the step, and wider for the other rows, as they are many."));
  qualitySection(data);
}
