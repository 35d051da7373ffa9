// Figures as the command prints them: three significant digits and a unit. Charts zoom, so the page needs its own
// code for that, and a test holds it to src/report/units.cpp.

const TIME_UNITS = ["ns", "µs", "ms", "s"];
const BYTE_UNITS = ["B", "kB", "MB", "GB", "TB", "PB"];

function scaled(value, units) {
  let at = 0;
  for (; Math.abs(value) >= 999.5 && at + 1 < units.length; ++at) value /= 1000;
  return `${at === 0 ? Math.round(value) : Math.abs(value) < 999.5 ? value.toPrecision(3) : Math.round(value)} ${units[at]}`.trim();
}

function duration(ns) {
  const seconds = Math.floor(ns / 1e9), minutes = Math.floor(seconds / 60), padded = (number) => String(number % 60).padStart(2, "0");
  if (seconds >= 3600) return `${Math.floor(minutes / 60)} h ${padded(minutes)} min`;
  if (seconds >= 600) return `${minutes} min ${padded(seconds)} s`;
  return ns === 0 ? "0" : scaled(ns, TIME_UNITS);
}

const bytes = (size) => scaled(size, BYTE_UNITS);
const count = (number) => number.toLocaleString("en-US", { maximumFractionDigits: 1 });
const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
const share = (part) => (part > 0 && part < 0.0005 ? "<0.1%" : `${(100 * part).toFixed(1)}%`);
const signed = (format) => (value) => (value < 0 ? "−" : "+") + format(Math.abs(value));
const clamp = (value, least, most) => Math.max(least, Math.min(most, value));
const largest = (values) => values.reduce((most, value) => Math.max(most, value), -Infinity);
const sum = (values) => values.reduce((all, value) => all + value, 0);

const FORMATS = {
  word: String, name: String, number: String, count, duration, bytes, share,
  bandwidth: (rate) => `${bytes(rate)}/s`,
  flops: (rate) => scaled(rate, ["", "k", "M", "G", "T", "P"]),
  change: signed(duration),
  percent: signed(share),
};

// Round values from `from` to `to`, about `wanted` of them, each with a label that tells it from the next.
function ticks(from, to, wanted, units = TIME_UNITS) {
  const at = clamp(Math.floor(Math.log10(Math.max(to, 1)) / 3), 0, units.length - 1);
  const unit = 1000 ** at;
  const rough = Math.max(to - from, 1) / unit / Math.max(wanted, 1);
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough);
  const digits = clamp(-Math.floor(Math.log10(step) + 1e-9), 0, 9);
  const marks = [];
  for (let number = Math.ceil(from / unit / step); number * step * unit <= to; ++number)
    marks.push([number * step * unit, number === 0 ? "0" : `${(number * step).toFixed(digits)} ${units[at]}`]);
  return marks;
}
