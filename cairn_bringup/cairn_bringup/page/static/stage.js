// The canvas that every tab draws on, and the fingers and the mouse upon it. Places are in CSS pixels.

import { $ } from "./dom.js";

export const INK = "#10141c";
export const BLUE = "#0a5cff";
const TAP_PX = 6;
const canvas = $("drawing");
export const pen = canvas.getContext("2d");

// A tab has `draw` and `note`, and may have `load`, `fit`, `moved`, `grab`, `drag`, `zoom` and `tap`.
export const stage = { tab: null, width: 1, height: 1, touched: false };
let queued = false;

export function redraw() {
  if (queued) return;
  queued = true;
  requestAnimationFrame(() => {
    queued = false;
    [stage.width, stage.height] = [canvas.clientWidth, canvas.clientHeight];
    resize(canvas, devicePixelRatio);
    pen.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
    pen.clearRect(0, 0, stage.width, stage.height);
    stage.tab.draw();
    $("fit").hidden = !stage.tab.moved?.();
  });
}

export function resize(element, density) {
  const [width, height] = [stage.width, stage.height].map((side) => Math.round(side * density));
  if (element.width !== width || element.height !== height) Object.assign(element, { width, height });
}

// With a rim, so that it shows on anything.
export function stroke(path, colour, width, rim = "#fff") {
  pen.lineJoin = pen.lineCap = "round";
  for (const [style, more] of [[rim, 2], [colour, 0]]) {
    Object.assign(pen, { strokeStyle: style, lineWidth: width + more });
    pen.stroke(path);
  }
}

export function line(points, path = new Path2D()) {
  points.forEach(([x, y], index) => (index ? path.lineTo(x, y) : path.moveTo(x, y)));
  return path;
}

export function label(text, x, y, background = INK) {
  Object.assign(pen, { font: "700 15px system-ui, sans-serif", textAlign: "center", textBaseline: "middle" });
  const width = pen.measureText(text).width + 12;
  if (x > -width && x < stage.width + width) x = Math.min(Math.max(x, width / 2), stage.width - width / 2);
  pen.fillStyle = background;
  pen.fillRect(x - width / 2, y - 11, width, 22);
  pen.fillStyle = "#fff";
  pen.fillText(text, x, y + 1);
}

// Off the stage, it stays at the edge, hollow.
export function drawDrone([x, y], text) {
  const [shownX, shownY] = [Math.min(Math.max(x, 12), stage.width - 12), Math.min(Math.max(y, 12), stage.height - 12)];
  const dot = new Path2D();
  dot.arc(shownX, shownY, 10, 0, 7);
  pen.fillStyle = shownX === x && shownY === y ? BLUE : "#fff";
  pen.fill(dot);
  stroke(dot, BLUE, 3);
  if (text) label(text, shownX, shownY + (shownY < 45 ? 26 : -26), BLUE);
}

const fingers = new Map();
let start = null; // where the first finger landed, while this may still be a tap
let held = null; // what it took hold of: {move, drop}

function middle() {
  const [first, second = first] = fingers.values();
  const spread = Math.hypot(first[0] - second[0], first[1] - second[1]);
  return [(first[0] + second[0]) / 2, (first[1] + second[1]) / 2, spread];
}

canvas.onpointerdown = (event) => {
  const place = [event.offsetX, event.offsetY];
  canvas.setPointerCapture(event.pointerId);
  fingers.set(event.pointerId, place);
  start = fingers.size === 1 && event.button === 0 ? place : null;
  held?.drop();
  held = start && stage.tab.grab?.(...place, event.pointerType === "touch" ? 32 : 16);
};

canvas.onpointermove = (event) => {
  if (!fingers.has(event.pointerId)) return;
  const place = [event.offsetX, event.offsetY];
  if (start && !held && Math.hypot(place[0] - start[0], place[1] - start[1]) < TAP_PX) return;
  const before = middle();
  fingers.set(event.pointerId, place);
  const [x, y, spread] = middle();
  [start, stage.touched] = [null, true];
  if (held) held.move(x - before[0], y - before[1]);
  else stage.tab.drag?.(x - before[0], y - before[1], fingers.size > 1 || event.shiftKey || event.buttons > 1);
  if (spread && before[2]) stage.tab.zoom?.(spread / before[2], x, y);
  redraw();
};

canvas.onpointerup = canvas.onpointercancel = (event) => {
  fingers.delete(event.pointerId);
  if (held) held.drop();
  else if (start && event.type === "pointerup") stage.tab.tap?.(...start);
  [start, held, stage.touched] = [null, null, false];
  redraw();
};

canvas.onwheel = (event) => {
  event.preventDefault();
  stage.tab.zoom?.(Math.exp(-event.deltaY * (event.deltaMode ? 0.05 : 0.002)), event.offsetX, event.offsetY);
  redraw();
};

canvas.oncontextmenu = (event) => event.preventDefault();
$("fit").onclick = () => (stage.tab.fit(), redraw());
new ResizeObserver(redraw).observe(canvas);
