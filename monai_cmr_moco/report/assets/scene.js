// The 3D views, which turn together. Each is a list of polygons, painted from far to near. scene.py gives their data.
const FIRST_VIEW = { turn: 2.8, tilt: 0.3 };
const view = { ...FIRST_VIEW };
const add = (a, b, times) => [a[0] + times * b[0], a[1] + times * b[1], a[2] + times * b[2]];
const rgb = (hex) => [1, 3, 5].map((at) => parseInt(hex.slice(at, at + 2), 16));

// From the heart's frame to right, down and away.
function projection() {
  const [cosTurn, sinTurn] = [Math.cos(view.turn), Math.sin(view.turn)];
  const [cosTilt, sinTilt] = [Math.cos(view.tilt), Math.sin(view.tilt)];
  return ([x, y, z]) => {
    const away = x * sinTurn + y * cosTurn;
    return [x * cosTurn - y * sinTurn, -z * cosTilt - away * sinTilt, away * cosTilt - z * sinTilt];
  };
}

function placedPieces({ origin, steps, shift, pieces }, shifted) {
  const start = add(origin, shift, shifted ? 1 : 0);
  return pieces.map((piece) => piece.map(([i, j]) => add(add(start, steps[0], i), steps[1], j)));
}

const meanDepth = (points) => points.reduce((sum, point) => sum + point[2], 0) / points.length;

function myocardium(project, shifted) {
  return data.scene.planes.flatMap((plane) => {
    const colour = rgb(plane.view === "sa" ? data.colours.short_axis : data.colours.long_axis);
    return placedPieces(plane, shifted).map((piece) => {
      const points = piece.map(project);
      const light = Math.min(1, 0.72 - meanDepth(points) / data.scene.size);
      return { points, fill: `rgb(${colour.map((value) => value * light)})`, opaque: true };
    });
  });
}

function surface(project, { fitted, mean, step, changes }, opaque) {
  const frame = ownFrame(fitted.length);
  if (!fitted[frame]) return [];
  const coordinate = (at) => mean[at] + step * (changes.values[frame * mean.length + at] - 128);
  const vertices = [];
  for (let at = 0; at < mean.length; at += 3) vertices.push(project([at, at + 1, at + 2].map(coordinate)));
  return data.scene.faces.map((face) => {
    const points = face.map((vertex) => vertices[vertex]);
    const [u, v] = [add(points[1], points[0], -1), add(points[2], points[0], -1)];
    const normal = [u[1] * v[2] - u[2] * v[1], u[2] * v[0] - u[0] * v[2], u[0] * v[1] - u[1] * v[0]];
    const facing = -normal[2] / (Math.hypot(...normal) || 1);
    const light = facing > 0 ? 0.35 + 0.65 * facing : 0.3 - 0.25 * facing;
    // The epicardium is like glass: clear from the front, and bright at its edge.
    const glass = `rgba(205, 220, 235, ${(0.06 + 0.4 * (1 - Math.abs(facing)) ** 2).toFixed(2)})`;
    return { points, opaque, fill: opaque ? `rgb(${(255 * light) | 0}, ${(96 * light) | 0}, ${(76 * light) | 0})` : glass };
  });
}

// Each view is named beside the point of its myocardium that is furthest out at its own height.
function landmarks(withViews) {
  const { size, planes } = data.scene;
  const names = [["base", [0, 0, 0.63 * size]], ["apex", [0, 0, -0.58 * size]]];
  const views = [...new Set(planes.map((plane) => plane.view))];
  for (const [order, name] of withViews ? views.entries() : []) {
    const points = planes.filter((plane) => plane.view === name).flatMap((plane) => placedPieces(plane, true).flat());
    const score = ([x, y, z]) => Math.hypot(x, y) - Math.abs(z - (0.13 * order - 0.12) * size) + (order % 2 ? 0.3 : -0.3) * (x + y);
    if (!points.length) continue;
    const point = points.reduce((best, next) => (score(next) > score(best) ? next : best));
    const outwards = 0.56 * size / Math.hypot(point[0], point[1]);
    names.push([name, [outwards * point[0], outwards * point[1], point[2]], point]);
  }
  return names;
}

function paint(canvas, polygons, names, project) {
  const context = canvas.getContext("2d");
  const scale = canvas.height / (1.4 * data.scene.size);
  blank(context);
  context.setTransform(scale, 0, 0, scale, canvas.width / 2, canvas.height / 2);
  context.lineWidth = 1.5 / scale;
  context.lineJoin = "round";
  for (const polygon of polygons) polygon.depth = meanDepth(polygon.points);
  for (const { points, fill, opaque } of polygons.sort((a, b) => b.depth - a.depth)) {
    context.fillStyle = fill;
    context.beginPath();
    for (const point of points) context.lineTo(point[0], point[1]);
    context.closePath();
    context.fill();
    if (!opaque) continue;
    context.strokeStyle = fill; // an outline hides the seams
    context.stroke();
  }
  context.setTransform(1, 0, 0, 1, canvas.width / 2, canvas.height / 2);
  Object.assign(context, { font: `${Math.max(30, 12 * pixelsPerPoint(canvas))}px system-ui, sans-serif`, textAlign: "center", textBaseline: "middle", fillStyle: "#fff" });
  for (const [name, place, target = place] of names) {
    const [[x, y], [toX, toY]] = [place, target].map((point) => project(point).map((value) => value * scale));
    Object.assign(context, { strokeStyle: "#fff", lineWidth: 2 });
    context.stroke(new Path2D(`M${x} ${y}L${toX} ${toY}`));
    Object.assign(context, { strokeStyle: BACKGROUND, lineWidth: 14 });
    context.strokeText(name, x, y);
    context.fillText(name, x, y);
  }
}

async function loadScene() {
  const surfaces = await Promise.all(
    Object.entries(data.scene.surfaces).map(async ([name, packed]) => [name, { ...packed, changes: await unpack(packed.changes) }]),
  );
  const canvases = [...document.querySelectorAll("#scene canvas")];
  const [ofPlanes, ofSurfaces] = [landmarks(true), landmarks(false)];
  const drawSurfaces = () => {
    if (!canvases[2] || !needsDrawing(canvases[2])) return;
    const project = projection();
    paint(canvases[2], surfaces.flatMap(([name, packed]) => surface(project, packed, name === "endocardium")), ofSurfaces, project);
  };
  let waiting = false;
  const drawAll = () => {
    waiting = false;
    const project = projection();
    for (const state of [0, 1]) paint(canvases[state], myocardium(project, state), ofPlanes, project);
    drawSurfaces();
  };
  const turn = (sideways, upwards) => {
    view.turn += sideways;
    view.tilt = Math.max(-Math.PI / 2, Math.min(Math.PI / 2, view.tilt + upwards));
    if (!waiting) requestAnimationFrame(drawAll);
    waiting = true;
  };
  const arrows = { ArrowLeft: [-0.15, 0], ArrowRight: [0.15, 0], ArrowUp: [0, -0.15], ArrowDown: [0, 0.15] };
  for (const canvas of canvases) {
    canvas.onpointermove = (event) => event.buttons && turn(event.movementX / 100, event.movementY / 100);
    canvas.onkeydown = (event) => {
      if (!(event.key in arrows)) return;
      event.preventDefault();
      turn(...arrows[event.key]);
    };
  }
  element("reset").onclick = () => {
    Object.assign(view, FIRST_VIEW);
    drawAll();
  };
  player.listeners.push(drawSurfaces);
  drawAll();
}
