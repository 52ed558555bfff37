// The walls' coverage: which one is shown, its gaps in words, and the Wall tab.

import { fill, make, write } from "./dom.js";
import { Elevation, onWall } from "./elevation.js";
import { getJson, now } from "./link.js";
import { BLUE, INK, drawDrone, label, line, redraw, stroke } from "./stage.js";

const OLD_S = 5;
const loaded = new Map();
let state = { walls: [] };
let chosen = null; // by the user; with none, the page follows the drone

const listed = () => [chosen, state.faced, state.walls[0]?.number].map((n) => state.walls.find((w) => w.number === n)).find(Boolean);
export const shownWall = () => loaded.get(listed()?.number);
const letter = (index) => "ABCDE"[index];
const size = ({ box }) => `${box[2].toFixed(1)} × ${box[3].toFixed(1)} m`;

export function updateWalls(news) {
  state = news;
  for (const number of loaded.keys()) if (!state.walls.some((wall) => wall.number === number)) loaded.delete(number);
  for (const { number, tag } of state.walls) if (loaded.get(number)?.tag === tag) loaded.get(number).currentS = now();
  if (listed()?.number !== chosen) chosen = null;
  const choices = state.walls.map(({ number, gaps }, index) => [number, `Wall ${index + 1}${gaps ? `: ${gaps} gap${gaps > 1 ? "s" : ""}` : ""}`]);
  if (state.live) choices.unshift([null, "Follow"]);
  const pressed = state.live ? chosen : listed()?.number;
  fill("walls", state.walls.length > 1 ? choices.map((c) => [...c, c[0] === pressed]) : [], ([number, text, on]) => {
    const button = make("button", { onclick: () => ((chosen = number), updateWalls(state)) }, text);
    button.setAttribute("aria-pressed", on);
    return button;
  });
  describe(shownWall());
  redraw();
}

export async function loadWall() {
  const wanted = listed();
  if (!wanted || loaded.get(wanted.number)?.tag === wanted.tag) return false;
  const wall = { ...wanted, currentS: now(), ...(await getJson(`walls/${wanted.number}`)), image: new Image() };
  wall.image.src = `data:image/png;base64,${wall.png}`;
  await wall.image.decode();
  loaded.set(wall.number, wall);
  updateWalls(state);
  return true;
}

function describe(wall) {
  for (const name of ["good", "weak", "unseen"]) write(name, wall ? `${Math.round(100 * wall.shares[name])}%` : "");
  const rows = wall?.gaps.map((gap) => [size(gap), gap.state, whereabouts(gap.box, wall)]) ?? [];
  if (wall && !rows.length) rows.push(["No gaps", `in ${size({ box: wall.outline })}`]);
  fill("gaps", rows, ([title, kind, where], index) => {
    const words = make("span", {}, make("b", {}, title), ` ${kind}`, make("small", {}, where ?? ""));
    return make("li", {}, make("b", { className: "badge" }, where ? letter(index) : "✓"), words);
  });
  const sides = wall?.open_sides.join(", ");
  write("open", sides ? `The wall’s end is not seen yet: ${sides}.` : "");
}

// From the drone while it flies, since that is what a pilot steers by.
function whereabouts([left, top, width, height], wall) {
  if (state.drone) {
    const [x, y] = onWall(wall, state.drone);
    const ways = [[left + width / 2 - x, "left", "right"], [top + height / 2 - y, "up", "down"]];
    const steps = ways.filter(([m]) => Math.abs(m) >= 0.5).map(([m, ...words]) => `${Math.abs(m).toFixed(0)} m ${words[+(m > 0)]}`);
    return steps.length ? `Its middle: ${steps.join(", ")}` : "Straight ahead";
  }
  const [wallLeft, wallTop, , wallHeight] = wall.outline;
  const span = (from, length) => `${Math.max(from, 0).toFixed(1)}–${(from + length).toFixed(1)} m`;
  return `${span(left - wallLeft, width)} from the left, ${span(wallTop + wallHeight - top - height, height)} up`;
}

class WallTab extends Elevation {
  note() {
    const ageS = now() - shownWall()?.currentS; // a link may pass the state, and fail on anything larger
    if (state.walls.length) return ageS > OLD_S ? `This wall is ${Math.round(ageS)} s old.` : shownWall() ? "" : "Loading the wall…";
    return state.live ? "No wall yet. Face one, and fly sideways along it." : "This scan shows no upright wall.";
  }

  draw() {
    const wall = shownWall();
    if (!wall) return;
    this.follow(wall);
    this.paint(wall.image, wall.frame);
    for (const track of wall.tracks) stroke(line(track.map((place) => this.toScreen(place))), BLUE, 1.5, "#fff8");
    const boxes = wall.gaps.map((gap) => this.rectangle(gap.box));
    for (const box of boxes) {
      const outline = new Path2D();
      outline.rect(...box);
      stroke(outline, INK, 2.5);
    }
    boxes.forEach(([x, y, width, height], index) => {
      const text = width > 110 ? `${letter(index)}  ${size(wall.gaps[index])}` : letter(index);
      label(text, x + width / 2, y + height / 2);
    });
    this.drawScale(INK);
    if (state.drone) {
      const place = onWall(wall, state.drone);
      drawDrone(this.toScreen(place), place[2] < 0 ? `${(-place[2]).toFixed(1)} m out` : "behind it");
    }
  }
}

export const wallTab = new WallTab();
