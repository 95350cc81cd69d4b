// Decisions: those in the summary, overlaid with those made in this browser since. A page on disk cannot write a file,
// so they are kept in the browser's storage, one item for each study, until the summary holds them too.
const STORE = `cmr-moco decision ${new URL(".", location.href).pathname} `;
const made = new Map();
let storageFailed = false;

function usingStorage(action) {
  try {
    action();
  } catch {
    storageFailed = true; // blocked or full: the decisions then last as long as the page
  }
}

// The summary does not say which result a stale decision was about, only that it was an earlier one.
function fromSummary({ decision, decision_note, result }) {
  const stale = decision.startsWith("stale ");
  return { decision: decision.replace("stale ", ""), note: decision_note, result: stale ? "earlier" : result };
}

const isStale = (row, { decision, result }) => decision !== "" && result !== row.result;
const wording = (row, entry) => (isStale(row, entry) ? "stale " : "") + entry.decision;
const entryOf = (row) => made.get(row.study) ?? fromSummary(row);
const decisionOf = (row) => (made.has(row.study) ? wording(row, made.get(row.study)) : row.decision);
const noteOf = (row) => made.get(row.study)?.note ?? row.decision_note;
const signature = ({ decision, note }) => `${decision}\n${note.trim()}`;

function store(study, entry) {
  made.set(study, entry);
  usingStorage(() => localStorage.setItem(STORE + study, JSON.stringify(entry)));
}

// `replaced` is what the summary and earlier saves said. If the summary ever says anything else, the file was edited.
function change(row, changes) {
  const entry = entryOf(row);
  const replaced = [...(entry.replaced ?? []), ...(entry.saved === false ? [] : [signature(entry)])];
  store(row.study, { ...entry, ...changes, saved: false, replaced });
}

function loadDecisions(byName) {
  usingStorage(() => {
    const items = Object.keys(localStorage).filter((key) => key.startsWith(STORE));
    if (!storageFailed) made.clear();
    for (const key of items) {
      const [row, entry] = [byName.get(key.slice(STORE.length)), JSON.parse(localStorage.getItem(key))];
      if (!row) continue;
      const arrived = wording(row, entry) === row.decision && entry.note.trim() === row.decision_note;
      if (entry.saved && (arrived || !entry.replaced.includes(signature(fromSummary(row))))) localStorage.removeItem(key);
      else made.set(row.study, entry);
    }
  });
}

// A leading apostrophe keeps a spreadsheet from running text as a formula.
function csvCell(text) {
  const safe = /^\s*[=+\-@]|^[\t\r]/.test(text) ? `'${text}` : text;
  return /[",;\t\r\n]/.test(safe) ? `"${safe.replaceAll('"', '""')}"` : safe;
}

function saveDecisions(rows) {
  const lines = [["study", "decision", "note", "result"]];
  for (const row of rows) {
    const { decision, note, result } = entryOf(row);
    if (decision || note.trim()) lines.push([row.study, decision, note.trim(), result || (isStale(row, entryOf(row)) ? "earlier" : "")]);
  }
  const text = lines.map((cells) => `${cells.map(csvCell).join(",")}\r\n`).join("");
  const mark = /[^\0-\x7f]/.test(text) ? "\ufeff" : ""; // without which Excel misreads UTF-8
  const href = URL.createObjectURL(new Blob([mark, text], { type: "text/csv" }));
  Object.assign(document.createElement("a"), { href, download: "decisions.csv" }).click();
  for (const [study, entry] of made) if (!entry.saved) store(study, { ...entry, saved: true });
}

function tally(rows) {
  const counts = { accept: 0, reject: 0, stale: 0, "": 0 };
  for (const row of rows) counts[decisionOf(row).split(" ")[0]]++;
  const unsaved = [...made.values()].filter((entry) => !entry.saved).length;
  const sentences = [`${counts.accept} accepted, ${counts.reject} rejected${counts.stale ? `, ${counts.stale} stale` : ""}.`];
  if (unsaved) sentences.push(`${unsaved} not saved${storageFailed ? ", and this browser cannot keep them: save before you leave" : ""}.`);
  else if (made.size) sentences.push("Put the saved decisions.csv beside this page, and run cmr-moco summarize.");
  return { text: sentences.join(" "), unsaved };
}
