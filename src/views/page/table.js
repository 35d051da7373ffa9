// A table that sorts by any column and is searched by name.

// For each path, its depth and the length of what its parent's row has said. A parent comes before its children.
function parentsOf(paths) {
  const open = [];
  return new Map(paths.map((path) => {
    while (open.length > 0 && !path.startsWith(open.at(-1))) open.pop();
    const parent = { depth: open.length, length: open.at(-1)?.length ?? 0 };
    open.push(`${path}.`);
    return [path, parent];
  }));
}

function tableSection(title, remark, table, { isTree = false } = {}) {
  if (!table) return;
  const FIRST_ROWS = isTree ? 24 : 12;
  const { columns, rows, total } = table;
  const isText = (column) => column.style === "name" || column.style === "word";
  const named = columns.findIndex((column) => column.style === "name" && column.title !== "label");
  const parents = isTree && parentsOf(rows.map((row) => row[named]));
  const [body, foot] = [el("tbody"), el("div", { class: "foot" })];
  let [sortedBy, descending, query, shown] = [-1, false, "", FIRST_ROWS];

  function cell(value, at, parent) {
    const { style, title: heading } = columns[at];
    const text = value === null ? "–" : FORMATS[style](value);
    const node = el("td", { class: `${style} ${at === named ? "wide" : ""} ${heading === "verdict" ? value : ""}` }, text);
    if (style === "name") node.title = text;
    if (style === "share") node.style.setProperty("--share", clamp(value ?? 0, 0, 1));
    // In its own order, a tree shows as one.
    if (at === named && parent) node.textContent = "    ".repeat(Math.min(parent.depth, 20)) + text.slice(parent.length);
    return node;
  }

  function fill() {
    const found = rows.filter((row) => columns.some((column, at) => isText(column) && String(row[at]).toLowerCase().includes(query)));
    if (sortedBy >= 0) {
      const compare = isText(columns[sortedBy]) ? (a, b) => String(a).localeCompare(b) : (a, b) => (a ?? -Infinity) - (b ?? -Infinity) || 0;
      found.sort((a, b) => compare(a[sortedBy], b[sortedBy]) * (descending ? -1 : 1));
    }
    const parentOf = (row) => (isTree && sortedBy < 0 && !query ? parents.get(row[named]) : null);
    body.replaceChildren(...found.slice(0, shown).map((row) => el("tr", null, row.map((value, at) => cell(value, at, parentOf(row))))));
    const cut = total > rows.length ? `; the page holds the largest ${count(rows.length)} of ${count(total)}` : "";
    foot.hidden = found.length <= FIRST_ROWS && !query;
    const more = foot.querySelector("button");
    more.hidden = found.length <= FIRST_ROWS;
    more.textContent = more.ariaLabel = shown < found.length ? "Show all" : "Show fewer";
    foot.lastChild.textContent = `${count(Math.min(shown, found.length))} of ${counted(found.length, "row")}${cut}`;
  }

  const heads = columns.map((column, at) =>
    el("th", { class: isText(column) ? "word" : "", scope: "col" }, button(column.title, () => {
      descending = sortedBy === at ? !descending : !isText(column);
      sortedBy = at;
      heads.forEach((head) => head.removeAttribute("aria-sort"));
      heads[at].setAttribute("aria-sort", descending ? "descending" : "ascending");
      fill();
    })));
  const search = el("input", { type: "search", placeholder: "Search", "aria-label": `Search ${title}`, input: () => {
    query = search.value.toLowerCase();
    fill();
  } });
  foot.append(button("Show all", () => {
    shown = shown === FIRST_ROWS ? Infinity : FIRST_ROWS;
    fill();
  }), el("span", { class: "soft", role: "status" }));
  fill();
  section(title, remark, rows.length > 8 && search,
    el("div", { class: "table" }, el("table", null, el("thead", null, el("tr", null, heads)), body)), foot);
}
