// A finished scan's picked points and taped distances: their lists, their form and their marks.

import { $, ask, fill, make, say, write } from "./dom.js";
import { Refusal, getJson, post } from "./link.js";
import { BLUE, INK, label, line, redraw, stroke } from "./stage.js";

const ORANGE = "#c2410c";
export const measures = { points: [], tapes: [], onChoose: null };
const signed = (value, digits) => `${value < 0 ? "−" : "+"}${Math.abs(value).toFixed(digits)}`;
const ends = () => [$("from"), $("to")].map(({ value }) => measures.points.find(({ name }) => name === value));

export const loadMeasures = () => getJson("measures", 60).then(show);
export const putPoint = (wall, place, name = "") => change("point", { wall, at_m: place, name });

// The answer, or nothing if the change failed.
async function change(path, body) {
  try {
    return show(await post(path, body));
  } catch (error) {
    say(error instanceof Refusal ? error.message : "No answer came. Is cairn view still running?", true);
  }
}

function show(listing) {
  const added = listing.points.length > measures.points.length;
  const { points, tapes, scale, writable } = Object.assign(measures, listing);
  const remover = (what, path, body) => make("button", { title: `Remove ${what}`, onclick: () => change(path, body) }, "×");
  const names = points.map(({ name }) => name);
  fill("points", names, (name) => {
    const finder = make("button", { title: `Show point ${name}`, onclick: () => measures.onChoose(name) }, name);
    return make("li", {}, finder, remover(`point ${name}`, "point/remove", { name }));
  });
  fill("tapes", tapes.map((tape) => ({ ...tape, scale })), ({ taped_m, miss_m }, index) => {
    const verdict = index
      ? `A check: the map is off by ${signed(100 * miss_m, 1)} cm (${signed((100 * miss_m) / taped_m, 2)} %)`
      : `Sets the scale: ${signed(100 * (scale - 1), 2)} %`;
    const words = make("span", {}, make("b", {}, `${taped_m.toFixed(3)} m`), make("small", {}, verdict));
    return make("li", {}, words, remover(`tape ${index + 1}`, "tape/remove", { index, taped_m }));
  });
  ["from", "to"].forEach((id, end) => {
    const kept = $(id).value;
    fill(id, names, (name) => make("option", {}, name));
    $(id).value = added || !names.includes(kept) ? names[names.length - 2 + end] : kept;
  });
  const advice = "Mark both ends, far apart. The first distance sets the export's scale; the others check it.";
  write("tape-hint", writable ? advice : "This scan is read-only: it takes no tapes, and its points are not kept.");
  $("download").hidden = !points.length;
  $("tape").hidden = points.length < 2 || !writable;
  showMapped();
  return listing;
}

function showMapped() {
  const [from, to] = ends();
  const length = from && to && Math.hypot(...from.map_m.map((value, axis) => value - to.map_m[axis]));
  write("mapped", length ? `${(measures.scale * length).toFixed(3)} m in the map` : "");
  redraw();
}

$("from").onchange = $("to").onchange = showMapped;

$("tape").onsubmit = async (event) => {
  event.preventDefault();
  const tape = { names: [$("from").value, $("to").value], length: $("length").value };
  let answer = await change("tape", { ...tape, sure: false });
  if (answer?.question) answer = (await ask(answer.question, "Use it as typed")) && (await change("tape", { ...tape, sure: true }));
  if (answer) $("length").value = "";
};

// `project` takes a place in the map to the screen, or to nothing. `held` is a point that is being dragged.
export function drawMarks(project, held) {
  for (const { ends_map_m, taped_m } of measures.tapes) {
    const [from, to] = ends_map_m.map(project);
    if (!from || !to) continue;
    stroke(line([from, to]), ORANGE, 1.5);
    label(`${taped_m.toFixed(3)} m`, (from[0] + to[0]) / 2, (from[1] + to[1]) / 2, ORANGE);
  }
  for (const { name, map_m } of measures.points) {
    const [x, y] = (name === held?.name ? held.screen : project(map_m)) ?? [];
    if (x === undefined) continue;
    const sight = new Path2D(); // open in the middle, so that the corner shows
    for (const [right, down] of [[1, 0], [-1, 0], [0, 1], [0, -1]]) {
      line([4, 18].map((reach) => [x + right * reach, y + down * reach]), sight);
    }
    stroke(sight, "#ffe600", 1.5, INK);
    label(name, x + 24, y - 24, BLUE);
  }
}
