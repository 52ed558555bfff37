// The Camera tab: the map over the live image. It is asked for only while it is looked at.

import { getLarge, isFast, now } from "./link.js";
import { pen, redraw, stage } from "./stage.js";

const OLD_S = 3;
let [image, number, takenS] = [null, "", 0];

export const cameraTab = {
  async load() {
    const { blob, headers } = await getLarge(`view?after=${number}${isFast() ? "" : "&small"}`, 5, true);
    if (!blob.size) return false;
    const next = await createImageBitmap(blob);
    image?.close();
    [image, number, takenS] = [next, headers.get("X-Number"), now() - headers.get("X-Age")];
    redraw();
    return true;
  },

  note() {
    if (!image) return "No picture yet.";
    return now() - takenS > OLD_S ? `This picture is ${Math.round(now() - takenS)} s old.` : "";
  },

  draw() {
    if (!image) return;
    const scale = Math.min(stage.width / image.width, stage.height / image.height);
    const [width, height] = [scale * image.width, scale * image.height];
    pen.drawImage(image, (stage.width - width) / 2, (stage.height - height) / 2, width, height);
  },
};
