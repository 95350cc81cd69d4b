// Draws each plane face-on with its contours. playback.py says how the frames are packed.
const [BLOOD_POOL, MYOCARDIUM, RIGHT_VENTRICLE] = [1, 2, 3];

function greyFrame({ mean, changes, context }, frame) {
  const pixels = context.createImageData(mean.width, mean.height);
  const first = frame * mean.values.length;
  for (let at = 0; at < mean.values.length; at++) {
    const grey = mean.values[at] + 2 * (changes.values[first + at] - 128);
    pixels.data[4 * at] = pixels.data[4 * at + 1] = pixels.data[4 * at + 2] = grey;
    pixels.data[4 * at + 3] = 255;
  }
  context.putImageData(pixels, 0, 0);
  return context.canvas;
}

// The border of the pixels that have one of the `wanted` labels, by marching squares on a slightly blurred mask.
// The blur rounds the steps of the grid, and is weak enough that every pixel stays on its own side.
function border({ labels: { values, width }, rows }, frame, wanted) {
  const stride = width + 2;
  const field = new Float32Array(stride * (rows + 2));
  for (let y = 0; y < rows; y++) {
    for (let x = 0; x < width; x++) {
      const grey = values[(frame * rows + y) * width + x];
      if (!grey || !wanted.includes(Math.round(grey / 85))) continue;
      const at = (y + 1) * stride + x + 1;
      field[at] += 0.52;
      for (const step of [1, -1, stride, -stride]) field[at + step] += 0.08;
      for (const step of [stride + 1, stride - 1, 1 - stride, -1 - stride]) field[at + step] += 0.04;
    }
  }
  const segments = [];
  for (let y = 0; y <= rows; y++) {
    for (let x = 0; x <= width; x++) {
      const at = y * stride + x;
      const [a, b, c, d] = [field[at] - 0.5, field[at + 1] - 0.5, field[at + stride + 1] - 0.5, field[at + stride] - 0.5];
      if (a * b < 0) segments.push([x - 0.5 + a / (a - b), y - 0.5]);
      if (b * c < 0) segments.push([x + 0.5, y - 0.5 + b / (b - c)]);
      if (d * c < 0) segments.push([x - 0.5 + d / (d - c), y + 0.5]);
      if (a * d < 0) segments.push([x - 0.5, y - 0.5 + a / (a - d)]);
    }
  }
  return segments; // the two ends of each, in turn
}

function drawPlane(canvas, plane) {
  const context = canvas.getContext("2d");
  const frame = ownFrame(plane.frames);
  const [width, height] = plane.size_mm.map((side) => (side * canvas.width) / Math.max(...plane.size_mm));
  const [left, top] = [(canvas.width - width) / 2, (canvas.height - height) / 2];
  blank(context);
  context.imageSmoothingQuality = canvas.width > 400 ? "high" : "low";
  context.drawImage(greyFrame(plane, frame), left, top, width, height);
  if (!element("contours").checked) return;
  const colour = plane.view === "sa" ? data.colours.short_axis : data.colours.long_axis;
  const regions = [[[RIGHT_VENTRICLE], data.colours.right_ventricle], [[BLOOD_POOL], colour], [[BLOOD_POOL, MYOCARDIUM], colour]];
  context.lineWidth = 1.3 * pixelsPerPoint(canvas);
  context.lineCap = "round";
  for (const [wanted, style] of regions) {
    context.strokeStyle = style;
    context.beginPath();
    border(plane, frame, wanted).forEach(([x, y], end) => {
      context[end % 2 ? "lineTo" : "moveTo"](left + (x * width) / plane.labels.width, top + (y * height) / plane.rows);
    });
    context.stroke();
  }
}

async function loadPlanes() {
  const planes = await Promise.all(
    data.planes.map(async (plane) => {
      const [mean, changes, labels] = await Promise.all([plane.mean, plane.changes, plane.labels].map(unpack));
      const context = newContext(mean.width, mean.height);
      return { ...plane, mean, changes, labels, context, rows: labels.height / plane.frames };
    }),
  );
  player.listeners.push(() => {
    for (const canvas of document.querySelectorAll("canvas[data-plane]")) {
      if (needsDrawing(canvas)) drawPlane(canvas, planes[canvas.dataset.plane]);
    }
  });
}
