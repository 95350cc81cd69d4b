// CSV files as people type them and spreadsheets save them.
function decoded(bytes) {
  const wide = { "255,254": "utf-16le", "254,255": "utf-16be" }[bytes.slice(0, 2).join()];
  try {
    return new TextDecoder(wide ?? "utf-8", { fatal: true }).decode(bytes);
  } catch {
    return new TextDecoder("windows-1252").decode(bytes);
  }
}

// The separator is the first one in the text, which starts with the headings.
function parseCsv(bytes) {
  const text = decoded(bytes);
  const separator = text.match(/[,;\t]/)?.[0] ?? ",";
  const cell = new RegExp(`(?: *"((?:[^"]|"")*)" *|([^${separator}\r\n]*))(${separator}|\r\n|\r|\n|$)`, "g");
  const lines = [[]];
  for (const [, quoted, plain, end] of text.matchAll(cell)) {
    lines.at(-1).push(quoted?.replaceAll('""', '"') ?? plain);
    if (end !== separator) lines.push([]);
  }
  return { separator, lines: lines.filter((cells) => cells.some((value) => value.trim())) };
}

// A leading apostrophe keeps a spreadsheet from running text as a formula.
const asText = (value) => (/^\s*[=+\-@]|^[\t\r]/.test(value) ? `'${value}` : value);

function downloadCsv(name, lines, separator = ",") {
  const quoted = (value) => (/[",;\t\r\n]/.test(value) ? `"${value.replaceAll('"', '""')}"` : value);
  const text = lines.map((cells) => `${cells.map(quoted).join(separator)}\r\n`).join("");
  const mark = /[^\0-\x7f]/.test(text) ? "\ufeff" : ""; // without which Excel misreads UTF-8
  const href = URL.createObjectURL(new Blob([mark, text], { type: "text/csv" }));
  Object.assign(document.createElement("a"), { href, download: name }).click();
}
