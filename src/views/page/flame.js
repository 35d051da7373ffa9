// Time by call path, with the outermost scopes on top.

class Flame extends Chart {
  row = 22;

  constructor(rows) {
    super("Flame graph. The arrow keys choose a frame, Enter zooms to it, and Escape shows all.");
    this.frames = rows.map(([parent, name, kind, isTask, calls, ...times]) => ({ parent, name, kind, isTask, calls, times, children: [] }));
    this.root = Object.assign(this.frames[0], { name: "all", kind: "python", parent: null });
    for (const frame of this.frames.slice(1)) {
      frame.parent = this.frames[frame.parent];
      frame.parent.children.push(frame);
    }
    this.canvas.addEventListener("click", () => this.press("Enter"));
  }

  // 0 for the host's time, and 1 for the devices'.
  weigh(side) {
    this.side = side;
    [this.root.start, this.root.depth, this.focus, this.selected] = [0, 0, this.root, null];
    for (const frame of this.frames) {
      let start = frame.start;
      for (const child of frame.children.sort((a, b) => b.times[side] - a.times[side])) {
        [child.start, child.depth] = [start, frame.depth + 1];
        start += child.times[side];
      }
    }
  }

  span(frame) {
    const scale = this.width / this.focus.times[this.side];
    const x = Math.max((frame.start - this.focus.start) * scale, 0);
    return [x, Math.min((frame.start + frame.times[this.side] - this.focus.start) * scale, this.width) - x];
  }

  get drawn() { return this.frames.filter((frame) => frame.depth < 200 && this.span(frame)[1] >= 0.7); }
  height() { return (Math.max(largest(this.drawn.map((frame) => frame.depth)), 0) + 1) * this.row + 1; }

  draw() {
    for (const frame of this.drawn) {
      const [x, width] = this.span(frame);
      this.pen.globalAlpha = frame.depth < this.focus.depth ? 0.6 : 1;
      this.labelledBox(kindColour(frame.kind), frame.name, x, frame.depth * this.row, width, this.row);
    }
    this.pen.globalAlpha = 1;
    if (!this.selected) return;
    const [x, width] = this.span(this.selected);
    this.outline(x, this.selected.depth * this.row, width - 1, this.row - 1);
  }

  itemAt(x, y) {
    const holds = (frame) => x >= this.span(frame)[0] && x < sum(this.span(frame));
    return this.drawn.find((frame) => frame.depth === Math.floor(y / this.row) && holds(frame)) ?? null;
  }

  placeOf(frame) { return [this.span(frame)[0], (frame.depth + 0.5) * this.row]; }

  describe(frame) {
    return [frame.name, [
      frame.parent && [frame.kind, frame.calls > 0 ? counted(frame.calls, frame.isTask ? "task" : "call") : "", kindColour(frame.kind)],
      ...frame.times.map((ns, side) => ns > 0 && [side ? "device" : "host", `${duration(ns)}, ${share(ns / this.root.times[side])}`]),
    ]];
  }

  press(key) {
    const frame = this.selected;
    if (key === "Enter" || key === "Escape") {
      this.focus = key === "Enter" && frame ? frame : this.root;
      this.redraw();
      return true;
    }
    if (!key.startsWith("Arrow")) return false;
    const row = this.drawn.filter((other) => other.depth === frame?.depth).sort((a, b) => a.start - b.start);
    const next = frame && { ArrowUp: frame.parent, ArrowDown: frame.children.find((child) => this.span(child)[1] >= 0.7),
      ArrowLeft: row[row.indexOf(frame) - 1], ArrowRight: row[row.indexOf(frame) + 1] }[key];
    this.select(next ?? frame ?? this.focus);
    return true;
  }
}

function flameSection(title, remark, flame) {
  if (!flame) return;
  const chart = new Flame(flame);
  const sides = [0, 1].filter((side) => chart.root.times[side] > 0);
  const key = el("div");
  function weigh(side) {
    chart.weigh(side);
    key.replaceChildren(kindsLegend(chart.frames.slice(1).filter((frame) => frame.times[side] > 0).map((frame) => frame.kind)));
  }
  weigh(sides[0]);
  section(title, remark,
    choice(sides.map((side) => (side ? "Device time" : "Host time")), (at) => {
      weigh(sides[at]);
      chart.redraw();
    }),
    el("div", { class: "scroll" }, chart.canvas), key,
    hint("Click a frame to zoom to it, and “all” to come back. Keys: arrows, Enter, Escape."));
}
