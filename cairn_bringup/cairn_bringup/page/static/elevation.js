// A wall from the front, which can be dragged and zoomed. Its x is right and its y down, in metres.

import { $ } from "./dom.js";
import { pen, redraw, stage } from "./stage.js";

const MAX_PX_M = 4_000;

export const onWall = (wall, place) => wall.wall_from_map.map((r) => r[0] * place[0] + r[1] * place[1] + r[2] * place[2] + r[3]);

export class Elevation {
  eye = null; // the middle of the stage on the wall, and pixels for each metre
  own = false; // the user has moved it
  wall = null;

  // Until the user takes over, it glides to hold the whole wall as that grows.
  follow(wall) {
    if (wall.number !== this.wall?.number) this.fit(true);
    this.wall = wall;
    const [left, top, width, height] = wall.frame;
    const above = $("walls").offsetHeight && 48;
    const scale = Math.min(stage.width / width, (stage.height - above) / height);
    this.whole = [left + width / 2, top + height / 2 - above / 2 / scale, scale];
    if (this.own) return;
    const near = (value, i) => Math.abs(value - this.whole[i]) < (i < 2 ? 0.5 / scale : 0.002 * scale);
    if (!this.eye || this.eye.every(near) || matchMedia("(prefers-reduced-motion)").matches) {
      this.eye = this.whole;
    } else {
      this.eye = this.eye.map((value, i) => value + 0.2 * (this.whole[i] - value));
      redraw();
    }
  }

  fit(atOnce) {
    this.own = false;
    if (atOnce) this.eye = null;
  }

  moved() {
    return this.own;
  }

  look(x, y, scale) {
    const [left, top, width, height] = this.wall.frame;
    this.eye = [Math.min(Math.max(x, left), left + width), Math.min(Math.max(y, top), top + height), scale];
    this.own = true;
  }

  toScreen([x, y]) {
    return [(x - this.eye[0]) * this.eye[2] + stage.width / 2, (y - this.eye[1]) * this.eye[2] + stage.height / 2];
  }

  toWall(x, y) {
    return [(x - stage.width / 2) / this.eye[2] + this.eye[0], (y - stage.height / 2) / this.eye[2] + this.eye[1]];
  }

  rectangle([left, top, width, height]) {
    return [...this.toScreen([left, top]), width * this.eye[2], height * this.eye[2]];
  }

  paint(image, box) {
    pen.drawImage(image, ...this.rectangle(box));
  }

  drag(right, down) {
    if (this.own) this.look(...this.toWall(stage.width / 2 - right, stage.height / 2 - down), this.eye[2]);
  }

  zoom(factor, x, y) {
    if (!this.eye) return;
    const [under, scale] = [this.toWall(x, y), Math.min(this.eye[2] * factor, MAX_PX_M)];
    if (scale <= this.whole[2]) this.fit();
    else this.look(under[0] - (x - stage.width / 2) / scale, under[1] - (y - stage.height / 2) / scale, scale);
  }

  // A bar of a round length.
  drawScale(colour) {
    const most = 110 / this.eye[2];
    const power = 10 ** Math.floor(Math.log10(most));
    const length = [5, 2, 1].find((step) => step * power <= most) * power;
    Object.assign(pen, { fillStyle: colour, font: "700 14px system-ui, sans-serif", textAlign: "left" });
    pen.fillRect(12, stage.height - 14, length * this.eye[2], 4);
    const text = length < 1 ? `${+(100 * length).toFixed(1)} cm` : `${length} m`;
    pen.fillText(text, 18 + length * this.eye[2], stage.height - 11);
  }
}
