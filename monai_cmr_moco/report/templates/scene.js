// Draws the scene on both canvases, far pieces first, and turns them together.
const canvases = [...document.querySelectorAll("#scene canvas")];
const view = { turn: 0.25, tilt: 0.3 };
const add = (a, b, times) => a.map((value, axis) => value + times * b[axis]);

function polygons(shifted) {
  const result = scene.faces.map((face) => ({ corners: face.map((vertex) => scene.vertices[vertex]) }));
  for (const { origin, steps, shift, pieces, shortAxis } of scene.planes) {
    const start = add(origin, shift, shifted ? 1 : 0);
    const hex = shortAxis ? colours.shortAxis : colours.longAxis;
    const colour = [1, 3, 5].map((at) => parseInt(hex.slice(at, at + 2), 16));
    for (const piece of pieces) {
      result.push({ corners: piece.map(([i, j]) => add(add(start, steps[0], i), steps[1], j)), colour });
    }
  }
  return result;
}

function draw(canvas, all) {
  const [cosTurn, sinTurn] = [Math.cos(view.turn), Math.sin(view.turn)];
  const [cosTilt, sinTilt] = [Math.cos(view.tilt), Math.sin(view.tilt)];
  const project = ([x, y, z]) => {
    const away = x * sinTurn + y * cosTurn;
    return [x * cosTurn - y * sinTurn, -z * cosTilt - away * sinTilt, away * cosTilt - z * sinTilt];
  };
  const context = canvas.getContext("2d");
  const scale = canvas.height / scene.extent;
  context.resetTransform();
  context.clearRect(0, 0, canvas.width, canvas.height);
  context.setTransform(scale, 0, 0, scale, canvas.width / 2, canvas.height / 2);
  context.lineWidth = 1.5 / scale;
  context.lineJoin = "round";
  const projected = all.map(({ corners, colour }) => {
    const points = corners.map(project);
    return { points, colour, depth: points.reduce((sum, point) => sum + point[2], 0) / points.length };
  });
  for (const { points, colour, depth } of projected.sort((a, b) => b.depth - a.depth)) {
    const light = Math.min(1, 0.72 - (1.3 * depth) / scene.extent);
    context.fillStyle = colour ? `rgb(${colour.map((value) => value * light)})` : "rgba(200, 210, 220, 0.1)";
    context.strokeStyle = context.fillStyle;
    context.beginPath();
    for (const [x, y] of points) context.lineTo(x, y);
    context.closePath();
    context.fill();
    // An outline hides the seams between pieces.
    if (colour) context.stroke();
  }
}

const states = [polygons(false), polygons(true)];
let waiting = false;
function redraw() {
  waiting = false;
  canvases.forEach((canvas, state) => draw(canvas, states[state]));
}
function turn(sideways, upwards) {
  view.turn += sideways;
  view.tilt = Math.max(-Math.PI / 2, Math.min(Math.PI / 2, view.tilt + upwards));
  if (!waiting) requestAnimationFrame(redraw);
  waiting = true;
}
const arrows = { ArrowLeft: [-0.15, 0], ArrowRight: [0.15, 0], ArrowUp: [0, -0.15], ArrowDown: [0, 0.15] };
for (const canvas of canvases) {
  canvas.onpointermove = (event) => event.buttons && turn(event.movementX / 100, event.movementY / 100);
  canvas.onkeydown = (event) => {
    if (event.key in arrows) {
      event.preventDefault();
      turn(...arrows[event.key]);
    }
  };
}
redraw();
