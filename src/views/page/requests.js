// Requests as bars, under the steps of their time.

const REQUEST_PARTS = [["data", "queue"], ["communication", "prefill"], ["compute", "decode"]];
const stepColour = (label) => (label === "prefill" || label === "mixed" ? "communication" : label === "decode" ? "compute" : "other");

class RequestBars extends Chart {
  left = 130;
  top = 46;
  pitch = 16;

  constructor({ rows, steps, duration_ns }) {
    super("Requests over steps. The arrow keys move from request to request.");
    Object.assign(this, { rows, steps, duration_ns });
  }

  height() { return this.top + this.rows.length * this.pitch; }
  xOf = (ns) => this.left + (clamp(ns, 0, this.duration_ns) / this.duration_ns) * (this.width - this.left);
  box(name, from, to, y) { this.fill(name, this.xOf(from), y, Math.max(this.xOf(to) - this.xOf(from) - 0.5, 0.7), this.pitch - 3); }

  draw() {
    for (const [ns, label] of ticks(0, this.duration_ns, (this.width - this.left) / 110)) {
      this.fill("line", this.xOf(ns), 16, 1, this.height());
      this.text(label, this.xOf(ns), 8, this.xOf(ns) > this.width - 40 ? "right" : "center");
    }
    this.text("steps", this.left - 8, 28, "right");
    for (const step of this.steps) this.box(stepColour(step.label), step.start_ns, step.end_ns, 22);
    this.rows.forEach((row, at) => {
      const y = this.top + at * this.pitch;
      const ends = [0, row.queue_ns ?? 0, row.first_token_ns ?? row.duration_ns, row.duration_ns];
      this.text(this.fitted(row.name, this.left - 12), this.left - 8, y + 7, "right", row.slow_by ? "text" : "soft");
      this.pen.globalAlpha = row.state === "done" ? 1 : 0.45;
      REQUEST_PARTS.forEach(([name], part) => {
        if (ends[part + 1] > ends[part]) this.box(name, row.start_ns + ends[part], row.start_ns + ends[part + 1], y);
      });
      this.pen.globalAlpha = 1;
      if (at === this.selected) this.outline(this.xOf(row.start_ns), y, this.xOf(row.start_ns + row.duration_ns) - this.xOf(row.start_ns), this.pitch - 3);
    });
  }

  itemAt(x, y) {
    const at = Math.floor((y - this.top) / this.pitch);
    return at >= 0 && at < this.rows.length ? at : null;
  }

  placeOf(at) { return [this.xOf(this.rows[at].start_ns), this.top + at * this.pitch]; }
  press(key) { return this.stepAlong({ ArrowDown: "ArrowRight", ArrowUp: "ArrowLeft" }[key] ?? key, this.rows.length); }

  describe(at) {
    const row = this.rows[at];
    const times = [["total", row.duration_ns], ["queue", row.queue_ns], ["first token", row.first_token_ns], ["a token", row.per_token_ns]];
    return [`${row.name} · ${row.state}`, [
      ...times.map(([label, ns]) => ns !== null && [label, duration(ns)]),
      ["tokens", count(row.tokens)],
      row.slow_by && ["slow by", row.slow_by],
    ]];
  }
}

function requestsSection({ requests, latencies }) {
  if (!requests) return;
  const { rows, total } = requests;
  section("Requests", total > rows.length ? `The ${rows.length} around the slowest, of ${count(total)}` : "Each under the steps of its time", null,
    new RequestBars(requests).canvas, legend(REQUEST_PARTS),
    rows.some((row) => row.state !== "done") && hint("Pale bars were cancelled, failed or not finished."));
  tableSection("Latencies", "Of the requests that were finished", latencies);
}
