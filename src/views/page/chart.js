// A canvas that follows the page's width and theme, and has one item selected by the pointer or the keys.

const charts = [];
let colours = new Map();

function colour(name) {
  if (!colours.has(name)) colours.set(name, getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim());
  return colours.get(name);
}

// What the keys have selected keeps its tip, and what was under the pointer no longer is.
function followScroll() {
  const chart = charts.find((each) => each.canvas === document.activeElement && each.isByKey && each.selected !== null);
  if (chart) chart.showTip();
  else hideTip();
}

function redrawCharts() {
  colours = new Map();
  for (const chart of charts) chart.redraw();
}

const KIND_COLOURS = {
  compute: "compute", communication: "communication", memory: "memory", runtime: "runtime", data: "data",
  op: "host", module: "module", python: "other", compile: "compile",
  "own code": "data", package: "module", PyTorch: "host", Python: "other", opscope: "runtime",
};
const kindColour = (kind) => (Object.hasOwn(KIND_COLOURS, kind) ? KIND_COLOURS[kind] : "user");

// A chart has height(), draw(), itemAt(x, y), describe(item), placeOf(item) and press(key).
class Chart {
  selected = null;

  constructor(label) {
    this.canvas = el("canvas", {
      tabindex: 0, role: "application", "aria-label": label,
      pointermove: (event) => this.point(event),
      pointerleave: () => this.select(null),
      blur: () => this.select(null),
      keydown: (event) => {
        if (event.ctrlKey || event.metaKey || event.altKey || !this.press(event.key)) return;
        event.preventDefault();
      },
    });
    this.pen = this.canvas.getContext("2d");
    charts.push(this);
  }

  point(event) {
    this.select(this.itemAt(event.offsetX, event.offsetY), [event.clientX, event.clientY]);
  }

  select(item, pointer) {
    const changed = item !== this.selected;
    this.selected = item;
    if (changed) this.redraw();
    if (item === null) return hideTip();
    if (!pointer) this.scrollTo(this.placeOf(item)[1]);
    this.isByKey = !pointer;
    this.showTip(pointer);
  }

  showTip(pointer) {
    const { left, top } = this.canvas.getBoundingClientRect();
    const [x, y] = this.placeOf(this.selected);
    showTip(...(pointer ?? [left + x, top + y]), ...this.describe(this.selected));
  }

  // A tall chart scrolls within its section.
  scrollTo(y) {
    const frame = this.canvas.closest(".scroll");
    if (frame) frame.scrollTop = clamp(frame.scrollTop, y + 40 - frame.clientHeight, y - 40);
  }

  // For items that are numbered from 0 along a row.
  stepAlong(key, length) {
    const from = this.selected ?? -1;
    const to = { ArrowRight: from + 1, ArrowLeft: from - 1, Home: 0, End: length - 1 }[key];
    if (to !== undefined) this.select(clamp(to, 0, length - 1));
    return to !== undefined;
  }

  redraw() {
    this.width = this.canvas.clientWidth;
    const height = this.height();
    // Browsers draw nothing on a canvas that is too large.
    const scale = Math.min(devicePixelRatio, 16000 / height);
    this.canvas.style.height = `${height}px`;
    this.canvas.width = Math.round(this.width * scale);
    this.canvas.height = Math.round(height * scale);
    if (this.width === 0) return;
    this.pen.scale(scale, scale);
    this.pen.font = `11.5px ${getComputedStyle(document.body).fontFamily}`;
    this.pen.textBaseline = "middle";
    this.pen.textRendering = "optimizeSpeed";
    this.draw();
  }

  fill(name, x, y, width, height) {
    this.pen.fillStyle = colour(name);
    this.pen.fillRect(x, y, width, height);
  }

  outline(x, y, width, height) {
    this.pen.strokeStyle = colour("text");
    this.pen.lineWidth = 1.5;
    this.pen.strokeRect(x, y, width, height);
  }

  text(words, x, y, align = "left", name = "soft") {
    this.pen.fillStyle = colour(name);
    this.pen.textAlign = align;
    this.pen.fillText(words, x, y);
  }

  fitted(words, room) {
    const width = this.pen.measureText(words).width;
    return width <= room ? words : `${words.slice(0, Math.max(Math.floor((words.length * (room - 12)) / width), 0))}…`;
  }

  // A box with its name in it, if there is room.
  labelledBox(name, words, x, y, width, height) {
    this.fill(name, x, y, Math.max(width > 3 ? width - 1 : width, 0.7), height - 1);
    if (width < 34) return;
    const isDark = name === "compute" || (name === "other" && document.documentElement.dataset.theme === "dark");
    this.pen.fillStyle = isDark ? "#fff" : "#05080c";
    this.pen.textAlign = "left";
    this.pen.fillText(this.fitted(words, width - 8), x + 4, y + height / 2, width - 6);
  }

  gridLines(marks, yOf, left) {
    for (const [value, label] of marks) {
      this.fill("line", left, Math.round(yOf(value)), this.width - left, 1);
      this.text(label, left - 8, yOf(value), "right");
    }
  }
}
