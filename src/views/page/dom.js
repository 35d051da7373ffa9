// Elements. Text from a trace enters the page only as text nodes and attribute values.

function el(tag, attributes, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (typeof value === "function") node.addEventListener(name, value);
    else node.setAttribute(name, value);
  }
  node.append(...children.flat(3).filter((child) => child || child === 0));
  return node;
}

// A sentence whose names are between backticks. No line ends within a flag.
const withFlags = (text) => text.split(/(--[a-z-]+)/).map((part, at) => (at % 2 ? el("span", { class: "flag" }, part) : part));
const prose = (text) => text.split("`").map((part, at) => (at % 2 ? el("code", null, part) : withFlags(part)));
const hint = (text) => el("p", { class: "hint" }, text);
const button = (text, click, label = text) => el("button", { type: "button", click, "aria-label": label }, text);
const swatch = (name) => el("i", { class: "swatch", style: `background: var(--${name})` });
const legend = (entries) =>
  el("div", { class: "legend" }, entries.map(([name, ...text]) => el("span", null, swatch(name), text)));
const tile = (label, value, detail) =>
  el("div", { class: "tile" }, el("span", null, label), el("b", null, value), el("span", null, detail));

// Buttons of which one is pressed; nothing if there is no choice.
function choice(names, choose) {
  if (names.length < 2) return null;
  const buttons = names.map((name, at) =>
    button(name, () => {
      buttons.forEach((each, place) => each.setAttribute("aria-pressed", place === at));
      choose(at);
    }),
  );
  buttons.forEach((each, place) => each.setAttribute("aria-pressed", place === 0));
  return el("span", { class: "choice", role: "group" }, buttons);
}

function section(title, remark, tools, ...body) {
  const id = title.toLowerCase().replaceAll(" ", "-");
  document.querySelector("nav").append(el("a", { href: `#${id}` }, title));
  const head = el("div", { class: "head" }, el("h2", null, title), el("p", { class: "soft" }, remark),
    el("div", { class: "tools" }, tools));
  document.querySelector("main").append(el("section", { id, "aria-label": title }, head, body));
}

// Each row is a label, a value, and perhaps a colour's name.
function showTip(x, y, title, rows) {
  const tip = document.getElementById("tip");
  tip.replaceChildren(el("b", null, title), ...rows.filter(Boolean).map(([label, value, name]) =>
    el("div", null, name && swatch(name), el("span", { class: "soft" }, label), el("span", null, value))));
  tip.hidden = false;
  const { width, height } = tip.getBoundingClientRect();
  tip.style.left = `${Math.max(4, x + width + 24 > innerWidth ? x - width - 12 : x + 14)}px`;
  tip.style.top = `${Math.max(4, y + height + 24 > innerHeight ? y - height - 12 : y + 16)}px`;
}

function hideTip() {
  document.getElementById("tip").hidden = true;
}
