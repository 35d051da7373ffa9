// Allocated bytes over time.

const SERIES = ["compute", "data", "host", "communication", "user", "memory"];

class MemoryChart extends Chart {
  left = 64;
  top = 8;
  bottom = 196;
  stops = 200;

  constructor(curves) {
    super("Memory over time. The arrow keys move along it.");
    this.curves = curves;
    this.from = -largest(curves.map((curve) => -curve.points[0][0]));
    this.to = Math.max(largest(curves.map((curve) => (curve.reserved ?? curve.points).at(-1)[0])), this.from + 1);
    this.most = Math.max(largest(curves.map((curve) => curve.peak_reserved_bytes ?? curve.peak_bytes)) * 1.05, 1);
  }

  height() { return 220; }
  xOf = (ns) => this.left + ((ns - this.from) / (this.to - this.from)) * (this.width - this.left - 2);
  yOf = (size) => this.bottom - (size / this.most) * (this.bottom - this.top);
  timeOf(stop) { return this.from + (stop / this.stops) * (this.to - this.from); }

  trace(points) {
    this.pen.beginPath();
    points.forEach(([ns, size], place) => {
      if (place > 0) this.pen.lineTo(this.xOf(ns), this.yOf(points[place - 1][1]));
      this.pen.lineTo(this.xOf(ns), this.yOf(size));
    });
  }

  draw() {
    const { pen } = this;
    this.gridLines(ticks(0, this.most, 5, BYTE_UNITS), this.yOf, this.left);
    for (const [ns, label] of ticks(this.from, this.to, this.width / 130)) {
      if (this.xOf(ns) < this.width - 30) this.text(label, this.xOf(ns), this.bottom + 13, "center");
    }
    this.curves.forEach(({ points, reserved, failed_at }, at) => {
      pen.strokeStyle = pen.fillStyle = colour(SERIES[at]);
      if (reserved) {
        this.trace(reserved);
        pen.lineWidth = 1.4;
        pen.setLineDash([5, 4]);
        pen.stroke();
        pen.setLineDash([]);
        for (const ns of failed_at) pen.fillRect(this.xOf(ns) - 1, this.top, 2, this.bottom - this.top);
      }
      this.trace(points);
      // Many steps would merge into a block under a thick line.
      pen.lineWidth = points.length > this.width / 2 ? 0.7 : 1.4;
      pen.stroke();
      pen.lineTo(this.xOf(points.at(-1)[0]), this.bottom);
      pen.lineTo(this.xOf(points[0][0]), this.bottom);
      pen.globalAlpha = 0.12 / this.curves.length;
      pen.fill();
      pen.globalAlpha = 1;
    });
    if (this.selected !== null) this.fill("soft", this.xOf(this.timeOf(this.selected)), this.top, 1, this.bottom - this.top);
  }

  itemAt(x) { return x >= this.left ? Math.round(((x - this.left) / (this.width - this.left)) * this.stops) : null; }
  placeOf(stop) { return [this.xOf(this.timeOf(stop)), this.top]; }
  press(key) { return this.stepAlong(key, this.stops + 1); }

  describe(stop) {
    const sizeOf = (points) => points.findLast(([ns]) => ns <= this.timeOf(stop))?.[1] ?? 0;
    return [`At ${duration(this.timeOf(stop))}`, this.curves.flatMap((curve, at) => [
      [curve.name, bytes(sizeOf(curve.points)), SERIES[at]],
      ...(curve.reserved ? [["reserved", bytes(sizeOf(curve.reserved)), SERIES[at]]] : []),
    ])];
  }
}

// What a snapshot tells of its allocator.
function allocatorNotes({ name, reserved, peak_reserved_bytes, at_end, failures, holders }) {
  if (!reserved) return [];
  const failure = failures.at(-1);
  const notes = [
    `The dashed line is what ${name} has reserved: at most ${bytes(peak_reserved_bytes)}. At the end, ` +
      `${bytes(at_end.stranded_bytes)} is free in segments that are partly in use.`,
    failure && `The upright line is where a request for ${bytes(failure.requested_bytes)} failed` +
      `${failure.source ? ` in ${failure.source.function}` : ""}. The largest free block was ${bytes(failure.largest_free_bytes)}.`,
    holders?.length && `Held at the peak: ${holders.map(([line, size]) => `${bytes(size)} by ${line}`).join(", ")}.`,
  ];
  return notes.filter(Boolean).map(hint);
}

function memorySection({ memory, ranks, allocators }) {
  memory = memory?.filter((curve) => curve.points.length > 0);
  if (!memory?.length) return;
  for (const curve of memory)
    curve.name = (ranks > 1 ? `rank ${curve.rank}, ` : "") + (curve.device < 0 ? "host" : `device ${curve.device}`);
  section("Memory", `Allocated bytes over time${allocators > memory.length ? `, of the ${memory.length} highest of ${allocators} allocators` : ""}`,
    null, new MemoryChart(memory).canvas,
    legend(memory.map((curve, at) => [SERIES[at], `${curve.name}, peak`, el("b", null, bytes(curve.peak_bytes))])),
    ...memory.flatMap(allocatorNotes));
}
