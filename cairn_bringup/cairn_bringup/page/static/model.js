// The 3D tab. One finger turns the map; two, or the right button, shift it.

import { Refusal } from "./link.js";
import { drawMarks, putPoint } from "./measures.js";
import { Painter, Sketch } from "./sketch.js";
import { drawDrone, redraw, stage } from "./stage.js";
import { shownWall } from "./walls.js";

const WHILE_TURNING = 300_000; // points
const PICK_PX = 5;
const dot = (a, b) => a[0] * b[0] + a[1] * b[1] + a[2] * b[2];
const cross = (a, b) => [a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]];
const mix = (a, aShare, b, bShare) => a.map((value, axis) => aShare * value + bShare * b[axis]);
const unit = (a) => a.map((value) => value / Math.hypot(...a));

let state = {};
let [painter, shown, loading] = [null, null, null];
let own = null; // the orbit, once the user has moved it
let painted = "";

export const updateModel = (news) => (state = news);
const focal = () => 1.2 * Math.min(stage.width, stage.height);

function orbit() {
  const into = shownWall()?.wall_from_map[2].slice(0, 3) ?? [1, 0.1, 0];
  return own ?? { into, target: shown.middle, distance: 3.1 * shown.reach, yaw: 0.4, pitch: 0.25 };
}

function eyeFromMap() {
  const { into, target, distance, yaw, pitch } = orbit();
  const side = unit(cross(into, shown.up));
  const level = mix(cross(shown.up, side), Math.cos(yaw), side, Math.sin(yaw));
  const ahead = mix(level, Math.cos(pitch), shown.up, -Math.sin(pitch));
  const [right, eye] = [cross(level, shown.up), mix(target, 1, ahead, -distance)];
  return [right, cross(right, ahead), ahead].map((axis) => [...axis, -dot(axis, eye)]);
}

// To the screen's x and y and the depth; null behind the eye.
function projector() {
  const [[right, up, ahead], scale] = [eyeFromMap(), focal()];
  return (place) => {
    const z = dot(ahead, place) + ahead[3];
    const x = dot(right, place) + right[3];
    const y = dot(up, place) + up[3];
    return z > 0 ? [stage.width / 2 + (scale * x) / z, stage.height / 2 - (scale * y) / z, z] : null;
  };
}

// Drawing all that has come after each piece would take longer than loading it.
function drawnCount() {
  const count = shown.whole ? shown.count : 2 ** Math.floor(Math.log2(shown.count));
  return shown.whole && !stage.touched ? count : Math.min(count, WHILE_TURNING);
}

export const modelTab = {
  async load() {
    if (!state.sketch) [shown, loading] = [null, null];
    else if (!loading && state.sketch.tag !== shown?.tag) loading = new Sketch(state.sketch);
    if (!loading) return false;
    await loading.loadPiece().catch((error) => {
      if (error instanceof Refusal) loading = null; // the server has newer ones
      throw error;
    });
    if (loading.whole || loading.count >= (shown?.count ?? 0)) shown = loading;
    if (loading.whole) loading = null;
    redraw();
    return true;
  },

  note() {
    if (painter && !painter.gl) return "This browser has no WebGL, so it cannot show the map in 3D.";
    return shown ? "" : state.live ? "No map yet." : "Loading the map…";
  },

  draw() {
    painter ??= new Painter(() => ((painted = ""), redraw()));
    if (!painter.gl) return;
    const view = shown ? [drawnCount(), eyeFromMap(), focal(), orbit().distance / 50] : [];
    const picture = JSON.stringify([view, shown?.tag, stage.width, stage.height]);
    if (picture !== painted) painter.draw(shown, ...view);
    painted = picture;
    if (!shown) return;
    const project = projector();
    drawMarks(project);
    if (state.drone && project(state.drone)) drawDrone(project(state.drone));
  },

  drag(right, down, shifting) {
    if (!shown) return;
    own = orbit();
    if (shifting) {
      const [across, up] = eyeFromMap().map((row) => row.slice(0, 3));
      own.target = mix(own.target, 1, mix(across, -right, up, down), own.distance / focal());
    } else {
      own.yaw += 0.007 * right;
      own.pitch = Math.min(Math.max(own.pitch + 0.007 * down, -1.5), 1.5);
    }
  },

  zoom(factor, x, y) {
    if (!shown) return;
    own = orbit();
    const distance = Math.min(Math.max(own.distance / factor, shown.reach / 100), shown.reach * 20);
    const share = own.distance / distance - 1; // so that what is under the finger stays there
    own.distance = distance;
    this.drag((stage.width / 2 - x) * share, (stage.height / 2 - y) * share, true);
  },

  // Of the points under the finger, the foremost surface's nearest to it.
  tap(x, y) {
    if (state.live || !shown) return;
    const [project, near] = [projector(), []];
    const radius = shown.spread / Math.sqrt(shown.count);
    for (let index = 0; index < shown.count; index++) {
      const seen = project(shown.place(index));
      const offPx = seen ? Math.sqrt((seen[0] - x) ** 2 + (seen[1] - y) ** 2) : Infinity; // hypot is slow
      if (seen && offPx < PICK_PX + (focal() * radius) / seen[2]) near.push({ index, offPx, z: seen[2] });
    }
    const front = near.reduce((least, { z }) => Math.min(least, z), Infinity);
    const [best] = near.filter(({ z }) => z < 1.02 * front).sort((a, b) => a.offPx - b.offPx);
    if (best) putPoint("", shown.place(best.index));
  },

  fit: () => (own = null),
  moved: () => own !== null,
};
