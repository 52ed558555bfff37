"""From scan.db alone: adjust the whole flight, rebuild the surface and write the run's files."""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from cairn_bringup import run_folder as files
from cairn_bringup.config import STAGES
from cairn_bringup.meter import PARTS, Meter
from cairn_core.errors import NothingMappedError
from cairn_core.files import replacing
from cairn_core.geometry import Pose
from cairn_core.ply import write_surfels
from cairn_core.records import KeyframePoses, Submap
from cairn_core.scan import Scan
from cairn_core.settings import configure
from cairn_core.surfels import gather
from cairn_core.tum import write_poses
from cairn_depth.depth import measure_flight
from cairn_export.pictures import front_view
from cairn_fusion.fusion import Fusion
from cairn_tracking import trajectory
from cairn_tracking.corrections import MOUNT_TURN_RAD, corrected_lens
from cairn_tracking.whole_flight import AdjustedFlight, adjust_flight, as_landed, stretches

_MIN_SURFELS = 100
_NOTABLE_YIELD = 0.15
_NOTABLE_FRAMES = 10
_NOTABLE_MOUNT_TURN_DEG = 1.0


def finish(folder: Path, meter: Meter | None = None, surface: bool = True) -> dict:
    """Returns the report. Without `surface`, writes the trajectories alone and leaves the scan unfinished."""
    if meter is None:
        meter = Meter()
        meter.charge("startup")
    with Scan(folder) as scan:
        scan.snapshot()
        if not scan.keyframe_count():
            advice = scan.note("tracking", {}).get("advice", "Its flight ended before scale was known.")
            raise NothingMappedError(f"The scan in {folder} has no keyframe. {advice}")
        final = adjust_flight(scan)
        posed = _write_trajectories(scan, final)
        counts = _build_surface(scan, final) if surface else {"surfels": 0, "samples": 0, "pixels": 0}
        meter.charge("finishing")
        report = _report(scan, final, counts, _warnings(scan, final, posed, counts), meter)
    with replacing(folder / files.REPORT) as path:
        path.write_text(json.dumps(report, indent=2) + "\n")
    if surface and report["surfels"] < _MIN_SURFELS:
        raise NothingMappedError(
            "The camera was tracked, but no surface could be measured. Fly sideways past a textured wall, "
            "and check the calibration and any poses that you gave."
        )
    return report


def stored_settings(scan: Scan, stage: str) -> Any:
    """Those that the scan was flown with."""
    return configure(STAGES[stage], stage, scan.note(f"settings.{stage}", {}))


def _segment_folders(scan: Scan, poses: KeyframePoses) -> dict[int, Path]:
    """Segments share no frame, so all but the longest are written apart."""
    apart = {
        int(segment): scan.folder / files.SEGMENTS / str(segment) for segment in np.unique(poses.segments)
    }
    return apart | {poses.main_segment(): scan.folder}


def _write_trajectories(scan: Scan, final: AdjustedFlight) -> int:
    """Returns the number of frames that have a pose."""
    frames, landed, unbroken = [leg.frames for leg in scan.legs()], as_landed(scan), stretches(scan)
    for segment, folder in _segment_folders(scan, final.poses).items():
        members = np.flatnonzero(final.poses.segments == segment)
        legs = [frames[index] for index in members]
        tables: dict[Path, tuple[np.ndarray, Pose]] = {
            folder / files.TRAJECTORY: trajectory.revised(
                legs, final.map_from_body[members], unbroken[members]
            ),
            folder / files.LANDED / files.TRAJECTORY: trajectory.revised(
                legs, landed.map_from_body[members], unbroken[members]
            ),
            folder / files.LIVE_TRAJECTORY: trajectory.as_published(legs),
        }
        for target, table in tables.items():
            with replacing(target) as path:
                write_poses(path, *table)
    return sum(map(len, frames))


def _build_surface(scan: Scan, final: AdjustedFlight) -> dict:
    """Stereo runs again: depth measured between the flown poses carries their errors."""
    fusion, poses = Fusion(stored_settings(scan, "fusion")), final.poses
    camera = corrected_lens(scan.rig().camera, final.corrections)
    fusion.set_poses(poses)
    frames = measure_flight(
        lambda index: replace(scan.keyframe(index), camera=camera), poses, stored_settings(scan, "depth")
    )
    pixels = 0
    for frame in tqdm(frames, total=len(poses), desc="Finishing", unit=" keyframes", disable=None):
        fusion.integrate(frame)
        pixels += frame.depth_m.size

    submaps, counts = fusion.submaps(), {"samples": fusion.samples, "pixels": pixels}
    landed = list(scan.submaps("landed")), scan.poses("landed")
    for segment, folder in _segment_folders(scan, poses).items():
        _write_surfels(folder / files.LANDED, *landed, segment)
        surfels = _write_surfels(folder, submaps, poses, segment)
        if len(surfels) >= _MIN_SURFELS:
            cameras = poses.map_from_camera[poses.segments == segment]
            files.write_png(folder / files.PREVIEW, front_view(surfels, cameras))
        if folder == scan.folder:
            counts["surfels"] = len(surfels)
    scan.set_final(poses, submaps, counts)
    return counts


def _write_surfels(folder: Path, submaps: Sequence[Submap], poses: KeyframePoses, segment: int) -> np.ndarray:
    surfels = gather(submaps, poses, segment)
    write_surfels(folder / files.SURFELS, surfels)
    return surfels


def _warnings(scan: Scan, final: AdjustedFlight, posed: int, counts: dict) -> list[str]:
    tracking, segments = scan.note("tracking"), len(np.unique(final.poses.segments))
    warnings = list(tracking["warnings"])
    if (unposed := tracking["frames"] - tracking["frames_dropped"] - posed) >= _NOTABLE_FRAMES:
        warnings.append(
            f"{unposed} frames have no pose: scale was not yet known, or the camera or IMU had failed."
        )
    if (turn_deg := np.degrees(np.linalg.norm(final.corrections[MOUNT_TURN_RAD]))) > _NOTABLE_MOUNT_TURN_DEG:
        warnings.append(
            f"The camera is mounted {turn_deg:.1f} degrees off its calibration. "
            "Cairn allowed for it; calibrating again would do better."
        )
    if counts["samples"] < _NOTABLE_YIELD * counts["pixels"]:
        warnings.append(
            f"Stereo found depth for only {counts['samples'] / counts['pixels']:.0%} of the pixels. "
            "Unless they show sky or blank wall, the calibration or the poses are wrong."
        )
    if segments > 1:
        warnings.append(
            f"The flight is in {segments} unjoined segments; all but the longest are in segments/."
        )
    return warnings


def _report(scan: Scan, final: AdjustedFlight, counts: dict, warnings: list[str], meter: Meter) -> dict:
    tracking = scan.note("tracking")
    # After a live flight the nodes' own time is in the scan.
    cpu_s = {part: meter.cpu_s[part] + scan.note(f"cpu_s.{part}", 0.0) for part in PARTS}
    return {
        **{name: tracking[name] for name in ("duration_s", "frames", "frames_dropped", "imu_samples")},
        "keyframes": len(final.poses),
        "surfels": counts["surfels"],
        "samples": counts["samples"],
        "loops": tracking["loops"],
        "ties": final.ties,
        "segments": len(np.unique(final.poses.segments)),
        "time_offset_s": float(np.median(final.offsets_s)),
        "warnings": warnings,
        "cpu_s": {part: round(seconds, 3) for part, seconds in cpu_s.items()},
    }
