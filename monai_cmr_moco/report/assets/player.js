// The frame that the report shows. The planes, the volume curve and the surfaces all follow it.
const BACKGROUND = "#12171d";
const data = JSON.parse(document.getElementById("data").textContent);
const element = (id) => document.getElementById(id);
const player = { place: data.timeline.start, playing: false, listeners: [] };

// Among the `count` frames of a plane or surface, the nearest in phase to the one shown.
const ownFrame = (count) => Math.round((player.place * count) / data.timeline.frames.length) % count;

// While playing, only what is in view is worth drawing.
function needsDrawing(canvas) {
  if (!player.playing) return true;
  if (element("enlarged").open) return element("enlarged").contains(canvas);
  const { top, bottom } = canvas.getBoundingClientRect();
  return bottom > 0 && top < innerHeight;
}

// A canvas that is only cleared is printed white.
function blank(context) {
  context.resetTransform();
  context.fillStyle = BACKGROUND;
  context.fillRect(0, 0, context.canvas.width, context.canvas.height);
}

const pixelsPerPoint = (canvas) => canvas.width / (canvas.clientWidth || canvas.width);

function showFrame(place = player.place) {
  const { frames } = data.timeline;
  player.place = (place + frames.length) % frames.length;
  element("frame").value = player.place;
  for (const number of document.querySelectorAll(".frame")) number.textContent = frames[player.place];
  const cursor = element("cursor");
  const places = cursor?.dataset.places.trim().split(" ");
  cursor?.setAttribute("transform", `translate(${places[ownFrame(places.length)]})`);
  for (const listener of player.listeners) listener();
}

function stopAt(place) {
  player.playing = false;
  cancelAnimationFrame(player.request);
  element("play").firstChild.textContent = "Play";
  showFrame(place);
}

function togglePlaying() {
  const { frames, beat_ms } = data.timeline;
  if (player.playing || frames.length < 2) return stopAt();
  player.playing = true;
  element("play").firstChild.textContent = "Pause";
  const [first, started] = [player.place, performance.now()];
  const advance = () => {
    const place = (first + Math.floor(((performance.now() - started) / beat_ms) * frames.length)) % frames.length;
    if (place !== player.place) showFrame(place);
    player.request = requestAnimationFrame(advance);
  };
  advance();
}

// Resolves to the grey values of an image, row by row.
function unpack(url) {
  const image = Object.assign(new Image(), { src: url });
  return new Promise((resolve) => {
    image.onload = () => {
      const { width, height } = image;
      const context = newContext(width, height);
      context.drawImage(image, 0, 0);
      const rgba = context.getImageData(0, 0, width, height).data;
      const values = new Uint8Array(width * height);
      for (let at = 0; at < values.length; at++) values[at] = rgba[4 * at];
      resolve({ values, width, height });
    };
  });
}

function newContext(width, height) {
  const canvas = Object.assign(document.createElement("canvas"), { width, height });
  return canvas.getContext("2d", { willReadFrequently: true });
}

element("play").onclick = togglePlaying;
element("frame").oninput = () => stopAt(element("frame").valueAsNumber);
element("contours").onchange = () => showFrame();
for (const button of document.querySelectorAll("[data-frame]")) button.onclick = () => stopAt(+button.dataset.frame);
addEventListener("beforeprint", () => stopAt());
