// Draws a view, for the report and the dashboard. Text is only ever set as text. Drawing again changes only what
// differs, which keeps the reader's selection, zoom, sorting, scroll and focus.
const PAGE_ROWS = 100;
const DARK = { "#ffffff": "#14181f", "#1c2430": "#e4e8ee", "#eceff3": "#2a313c", "#f1f4f8": "#1e242d", "#1f6fd0": "#5ea3f5",
  "#d5d9df": "#4a5565", "#cfd5dd": "#4a5565", "#4a5565": "#cfd5dd", "#d1402f": "#f0705f", "#7a5cc0": "#a98ff0" };
const dark = matchMedia("screen and (prefers-color-scheme: dark)");
const touch = matchMedia("(pointer: coarse), (max-width: 600px)");
let printing = false;

function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

// Text that the reader has selected waits for a later update.
function write(node, text) {
  const selection = getSelection();
  const isSelected = !selection.isCollapsed && selection.containsNode(node, true);
  if (node.textContent !== text && !isSelected) node.textContent = text;
}

// Gives a parent a child for each item, in order, and keeps those that it has already under the same key.
function reconcile(parent, items, key, make) {
  const before = new Map([...parent.children].map((child) => [child.key, child]));
  const children = items.map((item, i) => {
    const kept = before.get(key(item, i));
    before.delete(key(item, i));
    return kept ?? Object.assign(make(item), { key: key(item, i) });
  });
  const [wanted, focused] = [new Set(children), document.activeElement];
  for (const gone of [...parent.children].filter((child) => !wanted.has(child))) {
    gone.querySelectorAll(".js-plotly-plot").forEach(Plotly.purge);
    gone.remove();
  }
  children.forEach((child, i) => {
    if (parent.children[i] !== child) parent.insertBefore(child, parent.children[i] ?? null);
  });
  if (focused !== document.activeElement && focused?.isConnected) focused.focus({ preventScroll: true });
  return children;
}

function plot(box) {
  const themed = (_, value) => (dark.matches && !printing && typeof value === "string" && Object.hasOwn(DARK, value) ? DARK[value] : value);
  const { data, layout } = JSON.parse(box.source, themed);
  // On a phone a swipe must scroll the page, and there is no room for a toolbar.
  if (touch.matches) {
    layout.dragmode = false;
    layout.font.size = 10;
    Object.assign(layout.legend, { xref: "container", font: { size: 10 } });
    delete layout.yaxis.title;
  } else {
    layout.margin.r = 30;
    layout.modebar = { orientation: "v" };
  }
  const buttons = [["zoom2d", "pan2d", "resetScale2d", "toImage"]];
  return Plotly.react(box, data, layout, { responsive: true, displaylogo: false, displayModeBar: !touch.matches && "hover", modeBarButtons: buttons });
}

async function drawFigure(body, { id, title, data, layout }) {
  const [box] = reconcile(body, [id], String, () => element("div", { id, role: "img" }));
  box.ariaLabel = title;
  box.style.height = `${layout.height}px`;
  const source = JSON.stringify({ data, layout });
  if (box.source === source) return;
  box.source = source;
  await plot(box);
}

const textOf = (cell) => (Array.isArray(cell) ? cell[0] : cell);
const isWordy = (columns, i) => i === 0 || ["Attention", "Remark", "Absent experts", "Wild experts"].includes(columns[i]);
const collator = new Intl.Collator("en", { numeric: true });
const folded = (text) => text.normalize("NFD").replace(/\p{M}/gu, "").toLowerCase();

function sorted(rows, column, sign) {
  const keyed = rows.map((row) => {
    const cell = row[column];
    return { row, text: textOf(cell), number: Array.isArray(cell) ? cell[1] : Number(cell.replace(/[,%]/g, "")) };
  });
  // Blanks come last either way.
  keyed.sort((a, b) => !a.text - !b.text || sign * (a.number - b.number || collator.compare(a.text, b.text)));
  return keyed.map(({ row }) => row);
}

function newTable(body, { id, title }) {
  const again = (change) => {
    Object.assign(body.state, change);
    return drawTable(body, body.table, body.link);
  };
  const search = element("input", { type: "search", placeholder: "Search", ariaLabel: `Search: ${title}` });
  search.oninput = () => again({ query: folded(search.value), most: PAGE_ROWS });
  const more = element("button", { className: "more", onclick: () => again({ most: 3 * body.state.most }) });
  const table = element("table", { id }, element("thead", {}, element("tr", {})), element("tbody", {}));
  const frame = element("div", { className: "table", tabIndex: 0, role: "region", ariaLabel: title }, table, more);
  body.append(search, frame, element("div", { className: "parts opened" }));
  body.state = { query: "", most: PAGE_ROWS, again };
}

// A click on a heading sorts by it, and a second one reverses the order.
function drawHeadings(line, { columns }, state) {
  const heading = (name) => {
    const firstSign = name === columns[0] ? 1 : -1;
    const sort = () => state.again({ by: name, sign: state.by === name ? -state.sign : firstSign });
    return element("th", { scope: "col" }, element("button", { onclick: sort }, name));
  };
  reconcile(line, columns, String, heading).forEach((cell, i) => {
    const order = state.sign > 0 ? "ascending" : "descending";
    cell.ariaSort = columns[i] === state.by ? order : null;
    cell.className = isWordy(columns, i) ? "words" : "";
  });
}

// A row's first cell is a link to `href`, or a button where the row opens figures of its own.
function drawRow(line, row, { columns, opens }, href, state) {
  const opener = () => (href ? element("a", { href }) : opens ? element("button", {}) : "");
  const newCell = (name) => element("td", {}, name === columns[0] ? opener() : "");
  reconcile(line, columns, String, newCell).forEach((cell, i) => {
    const isTrouble = columns[i] === "Attention" && row[i][1];
    cell.className = isTrouble ? "words trouble" : isWordy(columns, i) ? "words" : "";
    write(cell.firstElementChild ?? cell, textOf(row[i]));
  });
  line.className = href || opens ? "opens" : "";
  if (opens) {
    line.onclick = () => state.again({ open: row[0] });
  } else if (href) {
    line.onclick = (event) => {
      if (!event.target.closest("a") && getSelection().isCollapsed) line.querySelector("a").click();
    };
  }
}

async function drawTable(body, table, link) {
  if (!body.state) newTable(body, table);
  Object.assign(body, { table, link });
  const { state } = body;
  const [search, frame, opened] = body.children;
  search.hidden = table.rows.length <= 15 && table.id !== "many" && !state.query;
  drawHeadings(frame.querySelector("tr"), table, state);

  let rows = table.rows;
  if (state.query) rows = rows.filter((row) => folded(row.map(textOf).join(" ")).includes(state.query));
  if (table.columns.includes(state.by)) rows = sorted(rows, table.columns.indexOf(state.by), state.sign);
  const shown = rows.slice(0, state.most);
  const chosen = Math.max(table.rows.findIndex((row) => row[0] === state.open), 0);
  const isNamed = table.id === "many" || table.id.endsWith("experts");
  const keyOf = (row, i) => (isNamed ? row[0] : i);
  reconcile(frame.querySelector("tbody"), shown, keyOf, () => element("tr", {})).forEach((line, i) => {
    const row = shown[i];
    drawRow(line, row, table, table.id === "many" && link(row[0]), state);
    line.ariaCurrent = table.opens && row === table.rows[chosen] ? "true" : null;
  });

  const more = frame.lastChild;
  const rest = rows.length - shown.length;
  Object.assign(more, { hidden: rows.length && !rest, disabled: !rest });
  write(more, rest ? `Show more (${rest.toLocaleString("en")} left)` : "Nothing matches");
  await drawParts(opened, table.opens?.[chosen] ?? [], link);
}

function drawLines(body, { lines, kind }) {
  const made = reconcile(body, lines, (_, i) => i, () => element("p", {}));
  made.forEach((line, i) => {
    line.className = i > 0 && kind === "gain" ? "" : kind; // only the verdict stands out, and not its figures
    write(line, lines[i]);
  });
}

async function drawParts(root, parts, link, scope = "") {
  const make = () => element("section", {}, element("h2", {}), element("p", { className: "aside" }), element("div", {}));
  const sections = reconcile(root, parts, (part) => `${scope}/${part.id}`, make);
  parts.forEach((part, i) => {
    const [title, caption] = sections[i].children;
    sections[i].className = part.half ? "half" : part.lines ? `lines ${part.id}` : "";
    write(title, part.title ?? "");
    write(caption, part.caption ?? "");
  });
  for (const [i, part] of parts.entries()) {
    const draw = part.lines ? drawLines : part.rows ? drawTable : drawFigure;
    await draw(sections[i].lastChild, part, link);
  }
}

// `link` gives the address that a row of many opens. Nothing is kept from a view of another `scope`.
function drawView(root, view, link, scope) {
  const { coming, headline = [], attention = [], settings = {}, figures = [], tables = [], order = [] } = view;
  const place = ({ id }) => (id === "forecast" ? -1 : order.includes(id) ? order.indexOf(id) : order.length);
  const rest = [...figures, ...tables].sort((a, b) => place(a) - place(b));
  const stated = Object.entries(settings).filter(([, value]) => value).map((pair) => pair.join(": "));
  const parts = [
    { id: "coming", kind: "coming", lines: coming ? [coming] : [] },
    ...rest.splice(0, rest[0]?.id === "forecast" ? 1 : 0),
    { id: "headline", kind: "gain", lines: headline.length > 1 ? [headline[0], headline.slice(1).join(" ")] : headline },
    { id: "attention", kind: "fault", title: "Needs attention", lines: attention },
    ...rest,
    { id: "settings", kind: "aside", lines: stated.length ? [stated.join(" · ")] : [] },
  ];
  return drawParts(root, parts.filter((part) => part.lines?.length !== 0), link, scope);
}

// After following a link, the reader and the keyboard start at the top.
function arrive() {
  scrollTo(0, 0);
  document.querySelector("h1").focus({ preventScroll: true });
}

const replot = () => document.querySelectorAll(".js-plotly-plot").forEach(plot);
for (const query of [dark, touch]) query.addEventListener("change", replot);
for (const event of ["beforeprint", "afterprint"]) {
  addEventListener(event, () => {
    printing = event === "beforeprint";
    if (dark.matches) replot();
  });
}

