// Asks for the state twice a second, shows it, and says so plainly when it no longer comes.

import { cameraTab } from "./camera.js";
import { $, ask, fill, make, say, write } from "./dom.js";
import { Refusal, getJson, now, pace, post, sleep } from "./link.js";
import { loadMeasures } from "./measures.js";
import { modelTab, updateModel } from "./model.js";
import { measureTab } from "./picking.js";
import { redraw, stage } from "./stage.js";
import { loadWall, updateWalls, wallTab } from "./walls.js";

const STALE_S = 3;
const TABS = { wall: wallTab, camera: cameraTab, model: modelTab, measure: measureTab };
const body = document.body;
let [state, heardS, refusal, pressing] = [null, now(), "", false];

function open(name) {
  [body.dataset.tab, stage.tab] = [name, TABS[name]];
  for (const button of $("tabs").children) button.setAttribute("aria-pressed", button.dataset.tab === name);
  redraw();
  showStatus();
}

function showStatus() {
  const [cut, seconds] = [now() - heardS > STALE_S, Math.round(now() - heardS)];
  let status = state ?? { level: "idle", headline: "Connecting", notices: [] };
  if (cut) {
    const advice = state?.live ? "Mapping does not depend on this page. Trying again…" : "Is Cairn still running? Trying again…";
    status = { level: "bad", headline: `No link for ${seconds} s`, notices: [refusal || advice] };
  }
  $("status").dataset.level = status.level;
  write("headline", status.headline);
  fill("notices", status.notices, (sentence) => make("li", {}, sentence));
  const stalled = Boolean(state?.live && state.walls.length && !state.mapping && stage.tab !== cameraTab);
  body.classList.toggle("stale", cut || stalled);
  if (cut) write("note", state ? `This is ${seconds} s old.` : "");
  else write("note", stalled ? "This map is not being updated." : state ? stage.tab.note() : "");
  write("pause", state?.paused ? "Resume" : "Pause");
  for (const id of ["save", "pause", "new"]) $(id).disabled = cut || pressing;
}

async function watch() {
  for (;;) {
    const beganS = now();
    try {
      if (!document.hidden) {
        const [news, afresh] = [await getJson(`state?tab=${body.dataset.tab}`, 3), !state || body.classList.contains("stale")];
        // Another kind of server has taken the port.
        if (state && (news.live !== state.live || (!news.live && news.headline !== state.headline))) location.reload();
        [state, heardS, refusal] = [news, now(), ""];
        body.classList.add(state.live ? "live" : "finished");
        updateModel(state);
        updateWalls(state);
        showStatus();
        if (afresh && !state.live) loadMeasures().catch((error) => say(error.message, true));
      }
    } catch (error) {
      refusal = error instanceof Refusal ? error.message : "";
    }
    await sleep(Math.max((state?.live ? 0.4 : 1) - (now() - beganS), 0.1));
  }
}

async function press(action) {
  pressing = true;
  showStatus();
  try {
    say((await post(action, { clock_s: state.clock_s + now() - heardS })).said);
  } catch (error) {
    say(error instanceof Refusal ? error.message : "No answer came. Watch the status before you press again.", true);
  }
  pressing = false;
  showStatus();
}

for (const button of $("tabs").children) button.onclick = () => open(button.dataset.tab);
$("said").onclick = () => write("said", "");
$("save").onclick = () => press("save");
$("pause").onclick = () => press(state.paused ? "resume" : "pause");
$("new").onclick = async () => {
  if (await ask("End this scan and begin a new one? This one is kept.", "New scan")) press("new_scan");
};

open("wall");
watch();
pace(async () => [await loadWall(), await stage.tab.load?.()].some(Boolean));
setInterval(showStatus, 250);
