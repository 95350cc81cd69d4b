// Only one page of rows is ever in the document, which keeps 100,000 studies quick.
const PAGE = 50;
const element = (id) => document.getElementById(id);
const { all, worthALook } = JSON.parse(element("rows").textContent);
let matching = all, first = 0, sortedBy = null;

function fill(body, rows) {
  body.replaceChildren();
  for (const [study, status, before, after, dice, shift, message, address] of rows) {
    const name = Object.assign(document.createElement(address ? "a" : "span"), { textContent: study });
    if (address) name.href = address;
    const badge = Object.assign(document.createElement("span"), { textContent: status, className: `badge ${status}` });
    const figures = [before?.toFixed(2), after?.toFixed(2), dice?.toFixed(3), shift?.toFixed(1)];
    const row = body.insertRow();
    for (const content of [name, badge, ...figures, message]) row.insertCell().append(content ?? "");
  }
}

function show(from) {
  first = from;
  const last = Math.min(first + PAGE, matching.length);
  fill(element("all"), matching.slice(first, last));
  element("place").textContent = last ? `${first + 1} to ${last} of ${matching.length}` : "No study matches";
  element("previous").disabled = first === 0;
  element("next").disabled = last === matching.length;
}

function filter() {
  const wanted = element("search").value.trim().toLowerCase();
  matching = all.filter((row) => `${row[0]} ${row[1]} ${row[6]}`.toLowerCase().includes(wanted));
  show(0);
}

function sort(column) {
  const direction = sortedBy === column ? -1 : 1;
  sortedBy = direction === 1 ? column : null;
  all.sort(({ [column]: a }, { [column]: b }) => (a === null) - (b === null) || direction * ((a > b) - (a < b)));
  filter();
}

element("search").addEventListener("input", filter);
element("previous").addEventListener("click", () => show(first - PAGE));
element("next").addEventListener("click", () => show(first + PAGE));
document.querySelectorAll(".sort").forEach((button, column) => button.addEventListener("click", () => sort(column)));
fill(element("worth-a-look"), worthALook);
filter();
