"""Map recordings and simulated scenes, refine them, and print Markdown tables of before and after."""

import os
import shutil
import sys
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import cv2
import numpy as np

from cairn_bringup import refining
from cairn_bringup.finished_scan import finished_camera
from cairn_bringup.simulator.faults import Imaging
from cairn_core.camera import Pinhole
from cairn_core.geometry import Pose, invert
from cairn_core.scan import Scan
from cairn_core.surfels import gather
from cairn_depth.photo import in_colour
from cairn_export.pictures import keyframe_view
from cairn_fusion.refinement.judging import says_something
from cairn_render.raster import Canvas
from common.cases import FLIGHTS, TOLERANCES_M, case_parser
from common.reference import score_run
from common.runs import apart, cairn, map_arguments, report_of, run_cairn
from common.store import stored_flight, workplace
from common.tables import print_heading, print_row

RECORDINGS = ("facade_brick", "herz_jesu", "euroc_mh05")
_STEPS = Imaging(gain_steps=((7, 1.8), (12, 0.4), (17, 1.0)), flicker=0.08)
PLANS = FLIGHTS | {"exposure": replace(FLIGHTS["plain"], seed=3, imaging=_STEPS)}
USUAL = (*RECORDINGS, "demo", "exposure", "glass", "plaster", "far")
# Each table's columns and their decimals. A case has a row where it has the first column.
TABLES = {
    "Keyframes left out": {"psnr_db": 2, "plain_psnr_db": 2, "covered": 3, "rendered_psnr_db": 2},
    "Surface": {"f_score": 3, "f_fine": 3, "relief_recall": 3, "median_error_m": 4},
    "Landmarks": {"landmarks_covered": 4, "landmarks_clean": 3, "landmark_error_m": 4},
    "Cost": {"surfels": 0, "cpu_s": 0, "peak_mb": 0, "yardstick_ms": 1},
}
_CROP = np.s_[120:360, 180:460]


def measure(name: str, reference: Path, work: Path, seed: int) -> tuple[dict, dict]:
    """The figures before and after."""
    tools, out = reference / "tools", work / "runs" / name
    if name in RECORDINGS:
        truth = reference / "data" / name
    else:
        truth = stored_flight(work / "flights", replace(PLANS[name], seed=PLANS[name].seed + seed))
    shutil.rmtree(out, ignore_errors=True)
    cairn(*map_arguments(truth, out, true_poses=(truth / "rgb.txt").exists()))  # a TUM folder has no IMU

    def scores() -> dict:
        tolerance_m = TOLERANCES_M.get(name, 0.05)
        found = score_run(tools, truth, out, tolerance_m) | {"surfels": report_of(out)["surfels"]}
        if "f_score" in found:
            found["f_fine"] = score_run(tools, truth, out, 0.4 * tolerance_m)["f_score"]
        return found

    before, after = scores(), run_cairn(["refine", str(out)], out, tools) | scores()
    verdict = report_of(out)["refinement"]["segments"][0]
    before["rendered_psnr_db"], after["rendered_psnr_db"] = apart(rendered_psnrs_db, out, verdict["held_out"])
    return before | verdict["before"], after | verdict["after"]


def rendered_psnrs_db(out: Path, keyframes: list[int]) -> list[float]:
    """Of what `cairn render --keyframe` draws, at full size and with no gain, where both maps cover."""
    figures = []
    for photo, pictures, shared in _renderings(out, keyframes):
        figures.append([cv2.PSNR(picture[shared], photo[shared]) for picture in pictures])
    return np.mean(figures, axis=0).tolist()


def write_picture(out: Path, path: Path) -> None:
    """The photo, the fused map and the refined one, side by side and enlarged, from a keyframe left out."""
    held_out = report_of(out)["refinement"]["segments"][0]["held_out"]
    ((photo, pictures, _),) = _renderings(out, [held_out[len(held_out) // 2]])
    panels = [
        np.pad(image[_CROP], ((0, 0), (1, 1), (0, 0)), constant_values=255) for image in (photo, *pictures)
    ]
    strip = cv2.resize(np.hstack(panels), None, fx=2, fy=2, interpolation=cv2.INTER_NEAREST)
    cv2.imwrite(str(path), strip[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 75])


def gains_by_choice_db(out: Path) -> list[float]:
    """With each of the other choices of keyframes to leave out."""
    gains_db = []
    for first in range(refining.HOLD_EVERY):
        with patch.object(refining, "FIRST_HELD", first):
            verdict = refining.refine(out)["refinement"]["segments"][0]
        gains_db.append(round(verdict["after"]["psnr_db"] - verdict["before"]["psnr_db"], 2))
    return gains_db


def _renderings(out: Path, keyframes: list[int]):
    with Scan(out) as scan:
        poses, camera = scan.poses("final"), finished_camera(scan)
        segment = int(poses.segments[keyframes[0]])
        maps = [gather(submaps, poses, segment) for submaps in (scan.fused_submaps(), scan.submaps("final"))]
        for index in keyframes:
            prepared, photo = in_colour(replace(scan.keyframe(index), camera=camera), sys.maxsize)
            view = prepared.views[0]
            covers = [_covered(surfels, poses.map_from_camera[index], view) for surfels in maps]
            pictures = [keyframe_view(surfels, poses.map_from_camera[index], view) for surfels in maps]
            if (shared := says_something(photo) & covers[0] & covers[1]).any():
                yield photo, pictures, shared


def _covered(surfels: np.ndarray, map_from_camera: Pose, view: Pinhole) -> np.ndarray:
    canvas = Canvas(view)
    canvas.draw(surfels, invert(map_from_camera))
    return canvas.index >= 0


def print_tables(results: dict[str, tuple[dict, dict]]) -> None:
    for title, columns in TABLES.items():
        print(f"\n{title}\n")
        print_heading(["case", *columns])
        for name, both in results.items():
            if next(iter(columns)) in both[1]:
                cells = (
                    " to ".join(f"{figures[column]:.{decimals}f}" for figures in both if column in figures)
                    for column, decimals in columns.items()
                )
                print_row([name, *cells])


def main() -> None:
    names = [*RECORDINGS, *PLANS]
    parser = case_parser(__doc__, names, USUAL)
    add = parser.add_argument
    add("--seed", type=int, default=0, help="added to each simulated case's, for another building")
    add("--every-choice", action="store_true", help="also leave out each eighth of the keyframes in turn")
    add("--picture", type=Path, metavar="FILE.jpg", help="before and after, of `demo`")
    given = parser.parse_args()
    os.environ.update(OPENBLAS_NUM_THREADS="1", TQDM_DISABLE="1")
    results = {}
    with workplace(given.keep) as work:
        for name in given.only:
            print(name, file=sys.stderr)
            results[name] = measure(name, given.reference, work, given.seed)
            if given.picture and name == "demo":
                apart(write_picture, work / "runs" / name, given.picture)
            if given.every_choice:
                print(f"{name} gains, in dB: {apart(gains_by_choice_db, work / 'runs' / name)}")
    print_tables(results)


if __name__ == "__main__":
    main()
