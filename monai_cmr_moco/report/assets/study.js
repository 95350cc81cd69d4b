// Enlarged images, the keys, and the links to the cohort page.
const figures = [...document.querySelectorAll(".pairs > figure, .planes > figure")];
const dialog = element("enlarged");
let enlarged = 0;

function enlarge(place) {
  enlarged = (place + figures.length) % figures.length;
  const copy = figures[enlarged].cloneNode(true);
  for (const node of [copy, ...copy.querySelectorAll("[id]")]) node.removeAttribute("id");
  for (const canvas of copy.querySelectorAll("canvas")) canvas.width = canvas.height = 1000;
  dialog.querySelector("figure").replaceWith(copy);
  dialog.show(); // not modal, so that the player stays in use
  copy.focus();
  showFrame();
}

figures.forEach((figure, place) => {
  figure.onclick = () => enlarge(place);
  figure.onkeyup = (event) => event.key === "Enter" && enlarge(place);
});
for (const button of document.querySelectorAll("[data-show]")) {
  button.onclick = () => enlarge(figures.indexOf(element(button.dataset.show)));
}
element("previous-image").onclick = () => enlarge(enlarged - 1);
element("next-image").onclick = () => enlarge(enlarged + 1);
element("close").onclick = () => dialog.close();
dialog.onclick = (event) => event.target === dialog && dialog.close();

// A report is written before the cohort is known. The cohort page puts its filter and order in our address, and we
// hand them back with the study's name, from which that page finds the next report.
const cohort = new URLSearchParams(location.hash.slice(1));
const embedded = cohort.has("embedded");
const study = cohort.get("from") ?? data.study;
const links = { back: {}, previous: { step: -1 }, next: { step: 1 }, decide: { review: study } };
for (const [id, extra] of Object.entries(links)) {
  element(id).hash = new URLSearchParams({ ...Object.fromEntries(cohort), from: study, ...extra });
}
document.querySelector("nav").hidden = embedded;

const keys = {
  " ": togglePlaying,
  c: () => element("contours").click(),
  ",": () => stopAt(player.place - 1),
  ".": () => stopAt(player.place + 1),
};
const keysWhenEnlarged = { arrowleft: () => enlarge(enlarged - 1), arrowright: () => enlarge(enlarged + 1), escape: () => dialog.close() };
const scrolls = { arrowdown: 0.25, arrowup: -0.25, pagedown: 0.85, pageup: -0.85 };

addEventListener("keydown", (event) => {
  const key = event.key.toLowerCase();
  const isNative = key === " " ? event.target.matches("#player :is(button, #contours)") : event.target.id === "frame" && key.startsWith("arrow");
  if (event.defaultPrevented || event.ctrlKey || event.metaKey || event.altKey || isNative) return;
  const action = (dialog.open && keysWhenEnlarged[key]) || keys[key];
  if (action) {
    event.preventDefault();
    action();
  } else if (embedded && !event.repeat) parent.postMessage({ key }, "*");
});

// Within the cohort page, the keys that it has no use for come here.
addEventListener("message", ({ source, data: { key } }) => {
  if (!embedded || source !== parent) return;
  if (key in scrolls) scrollBy(0, scrolls[key] * innerHeight);
  else keys[key]?.();
});

Promise.all([loadPlanes(), loadScene()]).then(() => {
  showFrame();
  document.body.dataset.ready = true;
});
