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

const HEADINGS = ["study", "decision", "note", "result"];

function cellsOf(row) {
  const { decision, note, result } = entryOf(row);
  return [row.study, decision, note.trim(), result || (isStale(row, entryOf(row)) ? "earlier" : "")].map(asText);
}

function downloadDecisions(lines, separator) {
  downloadCsv("decisions.csv", lines, separator);
  for (const [study, entry] of made) if (!entry.saved) store(study, { ...entry, saved: true });
}

function saveDecisions(rows) {
  downloadDecisions([HEADINGS, ...[...rows].map(cellsOf).filter(([, decision, note]) => decision || note)]);
}

// The page cannot see the folder's file unless it is handed over. Only rows decided in this browser change, so that
// whatever else was typed into it stays, further columns too. Returns whether it was a file of decisions.
function mergeDecisions(bytes, byName) {
  const { separator, lines } = parseCsv(bytes);
  const [headings = [...HEADINGS], ...body] = lines;
  const keys = headings.map((heading) => heading.trim().toLowerCase());
  if (!keys.includes("study") || !keys.includes("decision")) return false;
  const last = keys.length - 1;
  // A note that was typed with commas and without quotes must not spill into a new column.
  if (keys[last] === "note") for (const cells of body) cells.push(cells.splice(last).join(separator));
  const added = HEADINGS.filter((heading) => !keys.includes(heading));
  const places = HEADINGS.map((heading) => [...keys, ...added].indexOf(heading));
  const read = (cells) => places.map((place) => (cells[place] ?? "").trim().replace(/^'/, ""));
  const byStudy = Map.groupBy(body, (cells) => read(cells)[0]);
  for (const [study, entry] of made) {
    const values = cellsOf(byName.get(study));
    if (!byStudy.has(study) && (entry.decision || entry.note.trim())) {
      body.push([]);
      byStudy.set(study, body.slice(-1));
    }
    for (const cells of byStudy.get(study) ?? []) {
      const [, decision, note] = read(cells);
      const typed = cells.length && !entry.replaced.includes(signature({ decision: decision.toLowerCase(), note }));
      if (typed && entry.saved) continue; // the file is the later word
      const kept = typed && !entry.note.trim() ? values.with(2, asText(note)) : values;
      places.forEach((place, column) => (cells[place] = kept[column]));
    }
  }
  downloadDecisions([[...headings, ...added], ...body.map((cells) => Array.from(cells, (value) => value ?? ""))], separator);
  return true;
}

function tally(rows) {
  const counts = { accept: 0, reject: 0, stale: 0, "": 0 };
  for (const row of rows) counts[decisionOf(row).split(" ")[0]]++;
  const unsaved = [...made.values()].filter((entry) => !entry.saved).length;
  const sentences = [`${counts.accept} accepted, ${counts.reject} rejected${counts.stale ? `, ${counts.stale} stale` : ""}.`];
  if (unsaved) sentences.push(`${unsaved} not saved${storageFailed ? ", and this browser cannot keep them: save before you leave" : ""}.`);
  else if (made.size) sentences.push("Put the saved decisions.csv beside this page (if you have typed in the one there, merge first), and run cmr-moco summarize.");
  return { text: sentences.join(" "), unsaved };
}
