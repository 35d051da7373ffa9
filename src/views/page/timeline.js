// Threads and streams over time, with arrows from launches to their tasks.

class Timeline extends Chart {
  row = 19;
  axis = 24;

  constructor() {
    super("Timeline. The arrow keys choose a box, W and S zoom, A and D pan, Enter zooms to the box, and 0 shows all.");
    const on = (name, listener, options) => this.canvas.addEventListener(name, listener, options);
    on("wheel", (event) => {
      if (!event.ctrlKey && !event.metaKey && document.activeElement !== this.canvas) return;
      event.preventDefault();
      if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) this.pan(event.deltaX / this.width);
      else this.zoom(Math.exp(clamp(event.deltaY, -100, 100) / 250), this.timeAt(event.offsetX));
    }, { passive: false });
    on("pointerdown", (event) => this.canvas.setPointerCapture(event.pointerId));
    on("dblclick", () => this.press(this.selected ? "Enter" : "0"));
  }

  show({ boxes, texts, tracks, duration_ns }) {
    this.whole = Math.max(duration_ns, 1);
    this.tracks = tracks.map((track) => ({ ...track, rows: new Map() }));
    this.launched = [];
    for (let at = 0; at < boxes.length; at += 9) {
      const [track, row, start, length, name, kind, shape, launchTrack, delay] = boxes.slice(at, at + 9);
      const box = { start, end: start + length, name: texts[name], kind: texts[kind], shape: texts[shape] };
      const { rows } = this.tracks[track];
      (rows.get(row) ?? rows.set(row, []).get(row)).push(box);
      if (launchTrack >= 0) this.launched.push(Object.assign(box, { from: this.tracks[launchTrack], launch: start - delay }));
    }
    this.layOut();
    for (const box of this.launched) {
      // The innermost box that is drawn around the launch.
      const around = box.from.lines.map((line) => this.boxAt(line, box.launch, 0)).filter(Boolean);
      box.caller = around.at(-1);
      box.op = around.findLast((scope) => scope.kind !== "runtime");
    }
    [this.from, this.to, this.selected] = [0, this.whole, null];
  }

  layOut() {
    const size = (track) => sum([...track.rows.values()].map((boxes) => boxes.length));
    const order = (track) => (track.is_stream ? 1 : 2 * track.first); // the critical path has -1
    this.shown = [...this.tracks].sort((a, b) => order(a) - order(b) || (a.is_stream ? a.first - b.first || a.second - b.second : size(b) - size(a)));
    this.lines = [];
    let y = this.axis + 4;
    for (const track of this.shown) {
      track.y = y;
      track.lines = [...track.rows].sort((a, b) => a[0] - b[0]).slice(0, 60).map(([, boxes], at) => {
        boxes.forEach((box) => (box.line = this.lines.length + at));
        return { boxes, y: y + at * this.row };
      });
      this.lines.push(...track.lines);
      y += Math.max(track.lines.length, 1) * this.row + 9;
    }
    this.bottom = y;
  }

  height() { return this.bottom; }
  get left() { return Math.min(150, this.width / 4); }
  xOf(ns) { return this.left + ((ns - this.from) / (this.to - this.from)) * (this.width - this.left); }
  timeAt(x) { return this.from + ((x - this.left) / (this.width - this.left)) * (this.to - this.from); }

  view(from, length) {
    length = clamp(length, Math.min(100, this.whole), this.whole);
    this.from = clamp(from, 0, this.whole - length);
    this.to = this.from + length;
    this.canvas.dispatchEvent(new Event("view"));
    this.redraw();
  }

  zoom(factor, centre = (this.from + this.to) / 2) { this.view(centre - (centre - this.from) * factor, (this.to - this.from) * factor); }
  pan(part) { this.view(this.from + part * (this.to - this.from), this.to - this.from); }

  point(event) {
    if (!event.buttons) return super.point(event);
    if (event.movementX === 0) return;
    hideTip();
    this.pan(-event.movementX / (this.width - this.left));
  }

  draw() {
    for (const [ns, label] of ticks(this.from, this.to, (this.width - this.left) / 130)) {
      this.fill("line", Math.round(this.xOf(ns)), this.axis - 6, 1, this.bottom);
      if (this.xOf(ns) + 4 + this.pen.measureText(label).width <= this.width) this.text(label, this.xOf(ns) + 4, 10);
    }
    for (const track of this.shown) {
      this.fill("line", 0, track.y - 5, this.width, 1);
      this.text(this.fitted(track.name, this.left - 8), 0, track.y + this.row / 2, "left", track.is_stream ? "text" : "soft");
    }
    const span = (box) => {
      const x = Math.max(this.xOf(box.start), this.left);
      return [x, Math.min(this.xOf(box.end), this.width) - x];
    };
    for (const { boxes, y } of this.lines) {
      let drawnUntil = 0;
      for (const box of boxes) {
        if (box.end < this.from || box.start > this.to) continue;
        const [x, width] = span(box);
        if (x + width <= drawnUntil) continue;
        this.labelledBox(kindColour(box.kind), box.name, x, y, width, this.row);
        drawnUntil = x + Math.max(width, 0.7);
      }
    }
    this.drawArrows();
    if (!this.selected || this.selected.end < this.from || this.selected.start > this.to) return;
    const [x, width] = span(this.selected);
    this.outline(x, this.lines[this.selected.line].y, Math.max(width - 1, 1), this.row - 1);
  }

  // All of them would hide the boxes, so they are spaced out, but for those of the selected box.
  drawArrows() {
    const { selected } = this;
    const isOwn = (box) => selected && (box === selected || (box.from.lines.includes(this.lines[selected.line]) &&
      box.launch >= selected.start && box.launch <= selected.end));
    let next = -Infinity;
    let own = 0;
    for (const box of this.launched) {
      if (Math.max(box.start, box.launch) < this.from || Math.min(box.start, box.launch) > this.to || box.line === undefined) continue;
      const isBold = isOwn(box) && ++own < 60;
      if (!isBold && (this.xOf(box.start) < next || box.launch < this.from || box.start > this.to)) continue;
      next = this.xOf(box.start) + 44;
      const y = box.caller ? this.lines[box.caller.line].y + this.row - 1 : box.from.y;
      this.arrow(this.xOf(box.launch), y, this.xOf(box.start), this.lines[box.line].y, isBold);
    }
  }

  arrow(x0, y0, x1, y1, isBold) {
    const { pen } = this;
    pen.save();
    pen.beginPath();
    pen.rect(this.left, 0, this.width, this.bottom);
    pen.clip();
    pen.strokeStyle = pen.fillStyle = colour(isBold ? "text" : "soft");
    pen.globalAlpha = isBold ? 1 : 0.6;
    pen.lineWidth = isBold ? 1.4 : 1;
    pen.beginPath();
    pen.moveTo(x0, y0);
    pen.bezierCurveTo(x0, (y0 + y1) / 2, x1, (y0 + y1) / 2 - 4, x1, y1 - 4);
    pen.stroke();
    pen.fill(new Path2D(`M${x1 - 3} ${y1 - 5}h6l-3 5z`));
    pen.restore();
  }

  // The box that holds the time, or else the nearest within `slack`.
  boxAt({ boxes }, ns, slack) {
    let [low, high] = [0, boxes.length];
    while (low < high) {
      const middle = (low + high) >> 1;
      if (boxes[middle].start <= ns) low = middle + 1;
      else high = middle;
    }
    const away = (box) => (box ? Math.max(box.start - ns, ns - box.end, 0) : Infinity);
    const nearest = away(boxes[low - 1]) <= away(boxes[low]) ? boxes[low - 1] : boxes[low];
    return away(nearest) <= slack ? nearest : null;
  }

  itemAt(x, y) {
    const line = this.lines.find((each) => y >= each.y && y < each.y + this.row);
    return line && x >= this.left ? this.boxAt(line, this.timeAt(x), this.timeAt(x + 3) - this.timeAt(x)) : null;
  }

  placeOf(box) { return [clamp(this.xOf(box.start), this.left, this.width), this.lines[box.line].y + this.row / 2]; }

  describe(box) {
    return [box.name, [
      [box.kind, duration(box.end - box.start), kindColour(box.kind)],
      ["starts at", duration(box.start)],
      box.shape && ["shape", box.shape],
      box.op && ["launched in", box.op.name],
      box.from && ["after its launch", duration(box.start - box.launch)],
    ]];
  }

  neighbour(key) {
    const box = this.selected;
    if (!box) return this.boxAt(this.lines[0], this.from, Infinity);
    const { boxes } = this.lines[box.line];
    if (key === "ArrowLeft" || key === "ArrowRight") return boxes[boxes.indexOf(box) + (key === "ArrowLeft" ? -1 : 1)] ?? box;
    const line = this.lines[box.line + (key === "ArrowUp" ? -1 : 1)];
    return line ? this.boxAt(line, Math.max(box.start, this.from), Infinity) : box;
  }

  press(key) {
    const box = this.selected;
    const centre = box ? clamp((box.start + box.end) / 2, this.from, this.to) : undefined;
    if (key.startsWith("Arrow")) {
      const next = this.neighbour(key);
      if (next.end < this.from || next.start > this.to) this.view(next.start - (this.to - this.from) / 2, this.to - this.from);
      this.select(next);
    } else if (key === "Enter" && box) this.view(box.start - (box.end - box.start) / 20, (box.end - box.start) * 1.1);
    else if (["w", "W", "+", "="].includes(key)) this.zoom(1 / 1.6, centre);
    else if (["s", "S", "-"].includes(key)) this.zoom(1.6, centre);
    else if (["a", "A", "d", "D"].includes(key)) this.pan(key.toLowerCase() === "a" ? -0.2 : 0.2);
    else if (key === "0" || key === "Escape") this.view(0, this.whole);
    else return false;
    return true;
  }
}

const kindsLegend = (kinds) => legend([...new Set(kinds)].sort().slice(0, 16).map((kind) => [kindColour(kind), kind]));

function timelineSection({ timelines }) {
  if (!timelines.length) return;
  const chart = new Timeline();
  const [remark, zoomed, key] = [el("span"), el("span", { role: "status" }), el("div")];
  chart.canvas.addEventListener("view", () => {
    const length = chart.to - chart.from;
    zoomed.textContent = length < chart.whole * 0.999 ? ` · showing ${duration(length)} from ${duration(Math.round(chart.from))}` : "";
  });
  function show(view) {
    chart.show(view);
    zoomed.textContent = "";
    const boxes = sum(chart.lines.map((line) => line.boxes.length));
    const which = boxes < view.boxes.length / 9 ? "outermost" : "longest";
    const events = boxes < view.events ? `the ${which} ${count(boxes)} of ${count(view.events)} events` : counted(boxes, "event");
    remark.textContent = [view.detail, duration(view.duration_ns), events].filter(Boolean).join(" · ");
    key.replaceChildren(kindsLegend(chart.lines.flatMap((line) => line.boxes.map((box) => box.kind))));
  }
  show(timelines[0]);
  section("Timeline", [remark, zoomed], [
    choice(timelines.map((view) => view.title), (at) => {
      show(timelines[at]);
      chart.redraw();
    }),
    button("+", () => chart.zoom(0.5), "Zoom in"), button("−", () => chart.zoom(2), "Zoom out"), button("Reset", () => chart.press("0")),
  ], el("div", { class: "scroll" }, chart.canvas), key,
  hint("Click it and scroll to zoom, drag to pan, double-click a box to fill the view. Keys: W S A D, arrows, Enter, Escape."));
}
