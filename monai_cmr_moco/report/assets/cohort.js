// The table of studies. Only one page of rows is ever in the document, which keeps 100,000 studies quick.
// The filters, the order and the page are in the address, so that Back, a reload and a bookmark all restore them.
const PAGE = 50;
const FILTERS = ["status", "notice", "cause", "decided", "search"];
const URGENCY = { review: 0, failed: 1, ok: 2 };
const element = (id) => document.getElementById(id);
const create = (tag, properties) => Object.assign(document.createElement(tag), properties);
const { figures, columns } = JSON.parse(element("data").textContent);
const named = Object.entries(columns);
const rows = columns.study.map((_, place) => {
  const row = { place };
  for (const [name, values] of named) row[name] = values[place];
  return row;
});
// An input that failed because its name was taken has a row too, but the name belongs to the result.
const byName = new Map();
for (const row of rows) if (row.address || !byName.has(row.study)) byName.set(row.study, row);
let state = {};
let sorted = { order: null, rows };
let matching = [];

const fragment = (values) => `#${new URLSearchParams(Object.entries(values).filter(([, value]) => value))}`;
const reportAddress = (row) => row.address + (row.address.endsWith(".html") ? fragment({ ...state, from: row.study }) : "");

// Unless a column is chosen: studies under review, then failed ones, and within each the largest remaining distance.
function comparison(order) {
  const [name, sign] = order.startsWith("-") ? [order.slice(1), -1] : [order, 1];
  const byStatus = (a, b) => URGENCY[a.status] - URGENCY[b.status];
  if (name === "status") return (a, b) => sign * byStatus(a, b);
  if (name in figures) return (a, b) => (a[name] === null) - (b[name] === null) || sign * (a[name] - b[name]);
  if (name === "study") return (a, b) => sign * (a.place - b.place);
  const text = { message: (row) => row.message, decision: decisionOf }[name];
  if (text) return (a, b) => !text(a) - !text(b) || sign * ((text(a) > text(b)) - (text(a) < text(b)));
  return (a, b) => byStatus(a, b) || (b.mcd_after_mm ?? -1) - (a.mcd_after_mm ?? -1);
}

// A word that is a status means that status: "ok" does not find a study named "broken".
function matcher({ status, notice, cause, decided, search = "" }) {
  const words = search.toLowerCase().split(/\s+/).filter(Boolean);
  const has = (row, word) =>
    Object.hasOwn(URGENCY, word)
      ? row.status === word || row.study.toLowerCase() === word
      : `${row.study} ${row.message} ${row.notices} ${row.cause} ${noteOf(row)}`.toLowerCase().includes(word);
  return (row) =>
    (!status || row.status === status) &&
    (!notice || row.notices.split(" ").includes(notice)) &&
    (!cause || (row.cause || "unknown") === cause) &&
    (!decided || (decisionOf(row).split(" ")[0] || "none") === decided) &&
    words.every((word) => has(row, word));
}

function inOrder(order = "") {
  if (sorted.order !== order || order.endsWith("decision")) sorted = { order, rows: [...rows].sort(comparison(order)) };
  return sorted.rows;
}

const badge = (text) => create("span", { textContent: text, className: `badge ${text.split(" ")[0]}` });

function tableRow(row, current) {
  const line = create("tr", row === current ? { ariaCurrent: "true" } : {});
  line.insertCell().append(row.address ? create("a", { textContent: row.study, href: reportAddress(row) }) : row.study);
  line.insertCell().append(badge(row.status));
  const decision = row === byName.get(row.study) ? decisionOf(row) : "";
  const decide = create("button", { className: decision ? "link" : "link screen", onclick: () => startReview(row) });
  decide.append(decision ? badge(decision) : "decide");
  line.insertCell().append(row.status === "failed" && !decision ? "" : decide);
  for (const [name, [title, decimals]] of Object.entries(figures)) {
    const cell = Object.assign(line.insertCell(), { className: "number", textContent: row[name]?.toFixed(decimals) ?? "" });
    cell.dataset.title = title;
  }
  const message = Object.assign(line.insertCell(), { className: "long" });
  message.append(create("span", { className: `${row.status}-message`, textContent: row.message, title: row.message }));
  if (noteOf(row)) message.append(create("i", { textContent: `Note: ${noteOf(row)}` }));
  return line;
}

// Shows the page in the state, or else the one with the `current` study.
function showTable(current) {
  matching = inOrder(state.sort).filter(matcher(state));
  const place = matching.indexOf(current);
  const wanted = place < 0 ? parseInt(state.page) || 1 : 1 + Math.floor(place / PAGE);
  const page = Math.max(1, Math.min(wanted, Math.ceil(matching.length / PAGE)));
  state.page = page > 1 ? page : "";
  const [first, last] = [(page - 1) * PAGE, Math.min(page * PAGE, matching.length)];
  element("all").replaceChildren(...matching.slice(first, last).map((row) => tableRow(row, current)));

  const filters = FILTERS.filter((name) => state[name]).map((name) => `${name}: ${state[name].replaceAll("_", " ")}`);
  const range = last ? `${first + 1} to ${last} of ${matching.length}` : "No study matches";
  element("place").textContent = `${range}${filters.length ? ` (${filters.join("; ")})` : ""}${state.sort || !last ? "" : ", the most doubtful first"}.`;
  element("clear").hidden = !filters.length;
  element("previous").disabled = first === 0;
  element("next").disabled = last === matching.length;
  for (const name of ["search", "decided"]) element(name).value = state[name] ?? "";
  for (const button of document.querySelectorAll("[data-filter]")) {
    button.ariaPressed = (state[button.dataset.filter] ?? "") === button.value;
  }
  for (const heading of document.querySelectorAll("[data-sort]")) {
    heading.ariaSort = { [heading.dataset.sort]: "ascending", [`-${heading.dataset.sort}`]: "descending" }[state.sort] ?? null;
  }
  history.replaceState(history.state, "", fragment(state));
  showStart();
}

function update(changes) {
  state = { ...state, page: "", ...changes };
  showTable();
}

// The cards and the causes each start afresh, so that the table holds as many studies as they say.
const NO_FILTERS = Object.fromEntries(FILTERS.map((name) => [name, ""]));
for (const button of document.querySelectorAll("[data-filter]")) {
  const name = button.dataset.filter;
  button.onclick = () => update({ ...NO_FILTERS, [name]: state[name] === button.value ? "" : button.value });
}
for (const heading of document.querySelectorAll("[data-sort]")) {
  const name = heading.dataset.sort;
  heading.onclick = () => update({ sort: state.sort === name ? `-${name}` : name });
}
for (const name of ["search", "decided"]) element(name).oninput = () => update({ [name]: element(name).value });
element("clear").onclick = () => update(NO_FILTERS);
element("previous").onclick = () => update({ page: (state.page || 1) - 1 });
element("next").onclick = () => update({ page: (state.page || 1) + 1 });
