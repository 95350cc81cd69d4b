// Going through studies with the keyboard. Each one's report is shown within this page, which alone keeps the
// decisions: browsers differ on whether two files on disk share their storage.
let queue = []; // fixed at the start, so that a decision does not reorder it
let current = null;

// The studies that match the filters; with no filter, the doubtful ones if there are any.
function toReview() {
  const corrected = matching.filter((row) => row.status !== "failed");
  const doubtful = FILTERS.some((name) => state[name]) ? [] : corrected.filter((row) => row.status === "review");
  return doubtful.length ? doubtful : corrected;
}

function showTally() {
  const { text, unsaved } = tally(byName.values());
  for (const place of document.querySelectorAll(".tally")) {
    place.textContent = text;
    place.classList.toggle("unsaved", unsaved > 0);
  }
}

function showStart() {
  const studies = toReview();
  const kind = studies.every((row) => row.status === "review") && studies.length ? "doubtful " : "";
  const words = `Go through ${studies.length} ${kind}${studies.length === 1 ? "study" : "studies"} `;
  element("start").replaceChildren(words, create("kbd", { textContent: "G" }));
  element("start").disabled = !studies.length;
  showTally();
}

const isOpen = (row) => !["accept", "reject"].includes(decisionOf(row));

function startReview(row = toReview().find(isOpen) ?? toReview()[0]) {
  if (!row) return;
  history.pushState({ fromTable: true }, "", fragment({ ...state, review: row.study })); // so that Back leads to the table
  openReviewer(row);
}

function openReviewer(row) {
  const corrected = matching.filter((other) => other.status !== "failed");
  queue = [toReview(), corrected].find((studies) => studies.includes(row)) ?? [row, ...toReview()];
  element("reviewer").hidden = false;
  showStudy(row);
}

function showStudy(row) {
  current = row;
  history.replaceState(history.state, "", fragment({ ...state, review: row.study }));
  // A new frame each time, since loading another page into the same one would add to the history.
  const message = create("p", { textContent: row.message });
  if (row.address.endsWith(".html")) element("shown").replaceChildren(create("iframe", { src: `${row.address}#embedded`, title: row.study }));
  else if (row.address.endsWith(".png")) element("shown").replaceChildren(message, create("img", { src: row.address, alt: row.study }));
  else element("shown").replaceChildren(message, create("p", { textContent: "This study has neither a report nor a picture. Add them with --outputs." }));
  element("note").value = noteOf(row);
  element("reviewer").focus();
  showDecision();
}

function showDecision() {
  const [decision, left] = [decisionOf(current), queue.filter(isOpen).length];
  element("current").textContent = current.study;
  element("decision").replaceChildren(decision && badge(decision), decision.startsWith("stale") ? " It was redone since." : "");
  element("progress").textContent = `${queue.indexOf(current) + 1} of ${queue.length}; ${left ? `${left} undecided` : "all are decided"}.`;
  showTally();
}

function step(by) {
  const row = queue[queue.indexOf(current) + by];
  if (row) showStudy(row);
  else showDecision();
}

function decide(decision) {
  change(current, { decision, result: current.result });
  step(decision ? 1 : 0);
}

function save() {
  saveDecisions(byName.values());
  showTally();
}

const chooseFile = () => element("file").click();

async function merge() {
  const [file] = element("file").files;
  const merged = mergeDecisions(new Uint8Array(await file.arrayBuffer()), byName);
  element("file").value = "";
  showTally();
  if (!merged) alert(`${file.name} has no columns study and decision, so nothing was saved.`);
}

function leave() {
  if (history.state?.fromTable) history.back();
  else location.replace(fragment(state));
}

const keysOfTable = { g: startReview, s: save, m: chooseFile };
const keysOfReviewer = {
  arrowright: () => step(1),
  arrowleft: () => step(-1),
  j: () => step(1),
  k: () => step(-1),
  a: () => decide("accept"),
  r: () => decide("reject"),
  u: () => decide(""),
  n: () => element("note").focus(),
  s: save,
  m: chooseFile,
  escape: leave,
};
const report = () => element("shown").querySelector("iframe")?.contentWindow;

addEventListener("keydown", (event) => {
  const key = event.key.toLowerCase();
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  if (event.target.id === "note" && ["enter", "escape"].includes(key)) element("reviewer").focus();
  if (event.target.matches("input, select") || (key === " " && event.target.matches("button"))) return;
  const action = (current ? keysOfReviewer : keysOfTable)[key];
  if (action) event.preventDefault();
  if (action && !event.repeat) action(); // a key that is held down must not decide on studies unseen
  else if (!action && current) report()?.postMessage({ key }, "*");
});
// After a click in the report, the keys go there, and it passes ours on.
addEventListener("message", (event) => event.source === report() && keysOfReviewer[event.data.key]?.());
for (const button of document.querySelectorAll("[data-key]")) button.onclick = () => keysOfReviewer[button.dataset.key]();
for (const button of document.querySelectorAll(".save")) button.onclick = save;
for (const button of document.querySelectorAll(".merge")) button.onclick = chooseFile;
element("file").onchange = merge;
element("start").onclick = () => startReview();
element("note").oninput = () => {
  change(current, { note: element("note").value, ...(entryOf(current).decision ? {} : { result: current.result }) });
  showTally();
};

// Besides the table's state, the address may name a study to `review`, the report that the reader comes `from`, and a
// `step` onward from it.
function followAddress() {
  const { review, from, step, ...rest } = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
  const last = byName.get(from) ?? current;
  [state, current] = [rest, null];
  element("reviewer").hidden = true;
  element("shown").replaceChildren();
  loadDecisions(byName);
  showTable(last);
  if (byName.has(review)) return openReviewer(byName.get(review));
  const matches = matcher(state);
  const reports = step ? inOrder(state.sort).filter((row) => row === last || (row.address.endsWith(".html") && matches(row))) : [];
  const onward = reports[reports.indexOf(last) + Number(step)];
  if (onward) location.replace(reportAddress(onward));
  else document.querySelector("[aria-current]")?.scrollIntoView({ block: "center" });
}

addEventListener("hashchange", followAddress);
addEventListener("pageshow", (event) => event.persisted && followAddress());
addEventListener("storage", () => {
  loadDecisions(byName);
  showTally();
});
addEventListener("beforeunload", (event) => storageFailed && tally(byName.values()).unsaved && event.preventDefault());
followAddress();
