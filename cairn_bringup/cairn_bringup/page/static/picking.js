// The Measure tab: the wall in its own colours, and from a photo when zoomed in.

import { Elevation, onWall } from "./elevation.js";
import { getLarge, isFast, now } from "./link.js";
import { drawMarks, measures, putPoint } from "./measures.js";
import { redraw, stage } from "./stage.js";
import { shownWall } from "./walls.js";

const PHOTO_SPAN = 0.7; // in viewing distances: a wider close-up would not fit in a photo
const PICKING_SPAN = 0.2;
const STILL_S = 0.12;
const pictures = new Map();

class MeasureTab extends Elevation {
  closeUp = null;
  wanted = { path: "", sinceS: 0 };
  held = null;

  note() {
    if (!shownWall()) return "This scan shows no upright wall. Pick points in 3D.";
    return pictures.has(shownWall().number) ? "" : "Drawing the wall…";
  }

  async load() {
    const [number, { path, box, sinceS }] = [shownWall()?.number, this.wanted];
    const picture = ({ blob }) => (blob.size ? createImageBitmap(blob) : null);
    if (number && !pictures.has(number)) {
      pictures.set(number, await getLarge(`walls/${number}/picture`, 180, true).then(picture));
    } else if (path && path !== this.closeUp?.path && now() > sinceS + STILL_S) {
      this.closeUp = { number, path, box, image: await getLarge(path, 20, true).then(picture) };
    } else {
      return false;
    }
    redraw();
    return true;
  }

  draw() {
    const wall = shownWall();
    if (!pictures.has(wall?.number)) return;
    this.follow(wall);
    this.paint(pictures.get(wall.number), wall.frame);
    const box = [...this.toWall(0, 0), stage.width / this.eye[2], stage.height / this.eye[2]];
    const close = Math.min(box[2], box[3]) < PHOTO_SPAN * wall.distance_m && this.own;
    const longPx = Math.max(stage.width, stage.height);
    const width = Math.floor((stage.width / longPx) * Math.min(longPx * devicePixelRatio, isFast() ? 2000 : 900));
    const path = close ? `walls/${wall.number}/close-up?box=${box.map((m) => m.toFixed(5))}&width=${width}` : "";
    if (path !== this.wanted.path) this.wanted = { path, box, sinceS: now() };
    if (close && this.closeUp?.image && this.closeUp.number === wall.number) this.paint(this.closeUp.image, this.closeUp.box);
    drawMarks((place) => this.project(place), this.held && { ...this.held, screen: this.toScreen(this.held.at) });
    this.drawScale("#fff");
  }

  project(place) {
    const local = onWall(this.wall, place);
    return Math.abs(local[2]) < 0.6 * this.wall.distance_m ? this.toScreen(local) : null;
  }

  approach(at) {
    const scale = Math.min(stage.width, stage.height) / (PICKING_SPAN * this.wall.distance_m);
    this.look(at[0], at[1], Math.max(scale, this.eye[2]));
    redraw();
  }

  // From afar a click is too coarse, so the view closes in on the new mark.
  async tap(x, y) {
    if (!this.eye) return;
    const [at, coarse] = [this.toWall(x, y), !this.wanted.path];
    if ((await putPoint(`${this.wall.number}`, at)) && coarse) this.approach(at);
  }

  grab(x, y, reachPx) {
    const offPx = ({ map_m }) => (([px, py]) => Math.hypot(px - x, py - y))(this.project(map_m) ?? [Infinity, 0]);
    const [point] = this.eye ? [...measures.points].sort((a, b) => offPx(a) - offPx(b)) : [];
    if (!point || offPx(point) > reachPx) return null;
    const held = (this.held = { name: point.name, at: onWall(this.wall, point.map_m).slice(0, 2), shifted: false });
    return {
      move: (right, down) => Object.assign(held, { at: [held.at[0] + right / this.eye[2], held.at[1] + down / this.eye[2]], shifted: true }),
      drop: async () => {
        if (held.shifted) await putPoint(`${this.wall.number}`, held.at, held.name);
        else this.approach(held.at);
        if (this.held === held) this.held = null;
        redraw();
      },
    };
  }
}

export const measureTab = new MeasureTab();

measures.onChoose = (name) => {
  const { map_m } = measures.points.find((point) => point.name === name);
  if (measureTab.eye && measureTab.project(map_m)) measureTab.approach(onWall(measureTab.wall, map_m));
};
