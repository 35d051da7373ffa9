// Figures as the command prints them: three significant digits and a unit.

function scaled(value, base, units, digits = 3) {
  let at = 0;
  for (; Math.abs(value) >= 999.5 && at + 1 < units.length; ++at) value /= base;
  return `${at === 0 ? Math.round(value) : value.toPrecision(Math.abs(value) < 999.5 ? digits : 6)} ${units[at]}`.trim();
}

const duration = (ns) => (ns === 0 ? "0" : scaled(ns, 1000, ["ns", "µs", "ms", "s"]));
const bytes = (size) => scaled(size, 1024, ["B", "KB", "MB", "GB", "TB"]);
const count = (number) => number.toLocaleString("en-US", { maximumFractionDigits: 1 });
const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
const share = (part) => `${(100 * part).toFixed(1)}%`;
const signed = (format) => (value) => (value < 0 ? "−" : "+") + format(Math.abs(value));
const clamp = (value, least, most) => Math.max(least, Math.min(most, value));
const largest = (values) => values.reduce((most, value) => Math.max(most, value), -Infinity);
const sum = (values) => values.reduce((all, value) => all + value, 0);

const FORMATS = {
  word: String, name: String, number: String, count, duration, bytes, share,
  bandwidth: (rate) => `${bytes(rate)}/s`,
  flops: (rate) => scaled(rate, 1000, ["", "k", "M", "G", "T", "P"]),
  change: signed(duration),
  percent: signed(share),
};

// Round values from `from` to `to`, about `wanted` of them, each with a label that tells it from the next.
function ticks(from, to, wanted, base = 1000, units = ["ns", "µs", "ms", "s"]) {
  const at = clamp(Math.floor(Math.log(Math.max(to, 1)) / Math.log(base)), 0, units.length - 1);
  const unit = base ** at;
  const rough = Math.max(to - from, 1) / unit / Math.max(wanted, 1);
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough);
  const digits = clamp(-Math.floor(Math.log10(step) + 1e-9), 0, 9);
  const marks = [];
  for (let number = Math.ceil(from / unit / step); number * step * unit <= to; ++number)
    marks.push([number * step * unit, number === 0 ? "0" : `${(number * step).toFixed(digits)} ${units[at]}`]);
  return marks;
}
