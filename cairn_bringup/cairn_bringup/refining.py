"""`cairn refine`: fit each segment's map to its photos, and keep the fit if photos left out of it agree."""

import time
from contextlib import ExitStack
from dataclasses import asdict, replace
from pathlib import Path

import cv2
import numpy as np
from tqdm import tqdm

from cairn_bringup import run_folder as files
from cairn_bringup.finished_scan import MIN_SURFELS, finished_camera, open_finished
from cairn_bringup.finishing import UNREFINED, finish, write_map
from cairn_bringup.summary import refinement_summary
from cairn_core.blur import too_blurred
from cairn_core.files import replacing
from cairn_core.geometry import invert
from cairn_core.interrupts import undisturbed
from cairn_core.records import KeyframePoses, Submap
from cairn_core.scan import Scan
from cairn_core.scan_file import check_writable
from cairn_core.surfels import fit_to_show, gather, join, moved, select
from cairn_depth.photo import Photo, in_colour
from cairn_depth.settings import DepthSettings
from cairn_fusion.refinement.fitting import Fit
from cairn_fusion.refinement.judging import Album, judge

HOLD_EVERY, FIRST_HELD = 8, 4  # which of a segment's sharp keyframes judge the fit, and take no part in it
_LEAST_KEYFRAMES = 3
_LEAST_GAIN_DB = 0.1
_LEAST_COVER = 0.99  # of the fused map's: trimming its outlines costs a little
_BLUR_PEERS = 4  # to each side
_PHOTO_BYTES = 200_000_000  # photos beyond these are decoded anew each time


def refine_scan(folder: Path) -> None:
    cv2.setNumThreads(1)  # at these image sizes its threads cost more CPU than they save
    print(refinement_summary(refine(folder), folder))


def refine(folder: Path) -> dict:
    """Returns the report. It always starts from the fused map, so a second run gives what the first gave."""
    started_s = time.process_time()
    check_writable(folder)
    with open_finished(folder) as scan:
        report = files.stored_report(folder) or finish(folder)
        scan.snapshot()
        note, poses, submaps, verdicts = scan.note("final"), scan.poses("final"), scan.fused_submaps(), []
        for segment in np.unique(poses.segments).tolist():
            submaps, verdict = _refine_segment(scan, poses, segment, submaps)
            verdicts.append({"segment": segment} | verdict)
        # All files are written aside first, and take their places straight after the scan's one transaction.
        with undisturbed(), ExitStack() as stack:
            surfels = write_map(scan, poses, submaps, lambda path: stack.enter_context(replacing(path)))
            refinement = {"segments": verdicts, "cpu_s": round(time.process_time() - started_s, 3)}
            warnings = [warning for warning in report.get("warnings", []) if warning != UNREFINED]
            report |= {"surfels": surfels, "warnings": warnings, "refinement": refinement}
            files.write_report(stack.enter_context(replacing(folder / files.REPORT)), report)
            scan.set_refined(submaps, note, surfels)
    return report


def _open_album(scan: Scan, poses: KeyframePoses, segment: int) -> tuple[Album, list[int]]:
    """The photos at the size that stereo used, and those of the segment's keyframes that are sharp."""
    camera, max_pixels = finished_camera(scan), scan.settings(DepthSettings, "depth").max_pixels
    members, blurs_px = np.flatnonzero(poses.segments == segment).tolist(), []
    kept: dict[int, np.ndarray] = {}

    def developed(index: int) -> tuple[Photo, np.ndarray]:
        return in_colour(replace(scan.keyframe(index), camera=camera), max_pixels)

    for index in tqdm(members, desc="Reading", unit=" photos", disable=None, leave=False):
        photo, rgb = developed(index)
        blurs_px.append(photo.blur_px)
        if rgb.nbytes * len(kept) < _PHOTO_BYTES:
            kept[index] = rgb
    sharp = [
        index
        for at, index in enumerate(members)
        if not too_blurred(blurs_px[at], blurs_px[max(at - _BLUR_PEERS, 0) : at + _BLUR_PEERS + 1])
    ]
    album = Album(photo.views[0], poses.map_from_camera, lambda i: kept[i] if i in kept else developed(i)[1])
    return album, sharp


def _refine_segment(
    scan: Scan, poses: KeyframePoses, segment: int, submaps: list[Submap]
) -> tuple[list[Submap], dict]:
    """All the submaps, with the segment's replaced if the fit is better; and the verdict for the report."""
    fused, (album, sharp) = gather(submaps, poses, segment), _open_album(scan, poses, segment)
    if len(fused) < MIN_SURFELS or len(sharp) < _LEAST_KEYFRAMES:
        return submaps, {"refined": False, "reason": "It has too few surfels or sharp keyframes."}
    held_out = sharp[min(FIRST_HELD, len(sharp) // 2) :: HOLD_EVERY]
    fit = Fit(fused, album, [index for index in sharp if index not in held_out])
    with tqdm(total=fit.steps, desc="Refining", unit=" views", disable=None) as bar:
        for _ in fit.run():
            bar.total = fit.steps
            bar.update()
    refined = _hung_back(fit.disks.surfels(), fit.disks.state["source"], submaps, poses, segment)
    verdict = {"held_out": held_out, "pruned": fit.pruned, "split": fit.split}
    del fit
    if not (figures := judge([fused, gather(refined, poses, segment)], album, held_out)):
        return submaps, {"refined": False, "reason": "The keyframes that were left out do not show it."}
    before, after = figures
    for name, likeness in (("before", before), ("after", after)):
        verdict[name] = {key: round(value, 4) for key, value in asdict(likeness).items()}
    if not after.psnr_db >= before.psnr_db + _LEAST_GAIN_DB:
        return submaps, {"refined": False, "reason": "The fit was no more like the photos."} | verdict
    if after.covered < _LEAST_COVER * before.covered:
        return submaps, {"refined": False, "reason": "The fit covered less of the photos."} | verdict
    return refined, {"refined": True} | verdict


def _hung_back(
    surfels: np.ndarray, sources: np.ndarray, submaps: list[Submap], poses: KeyframePoses, segment: int
) -> list[Submap]:
    """Each surfel goes to the submap of its source, a row of `gather`'s. Those not fit to show stay too."""
    order, start, result = np.argsort(sources, kind="stable"), 0, []
    sources = sources[order]
    for submap in submaps:
        if poses.lists(submap.key.keyframe, segment):
            shown = fit_to_show(submap.surfels)
            first, last = np.searchsorted(sources, [start, start := start + int(shown.sum())])
            own = moved(
                invert(poses.map_from_camera[submap.key.keyframe]), select(surfels, order[first:last])
            )
            submap = Submap(submap.key, join([own, select(submap.surfels, ~shown)]))
        if len(submap.surfels):
            result.append(submap)
    return result
