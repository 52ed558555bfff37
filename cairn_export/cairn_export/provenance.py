"""What a scan says of itself, beside its surface."""

import hashlib
from dataclasses import dataclass

import numpy as np

from cairn_core.records import KeyframePoses
from cairn_core.scan import Scan
from cairn_core.surfels import gather
from cairn_core.tapes import read_tapes
from cairn_export.scale import Taped


@dataclass(frozen=True)
class Provenance:
    scan: dict  # the part of export.json
    sensors: list[str]  # that gave it its size
    scale_sigma: float | None
    earth: dict | None
    tapes: list[Taped]
    segments_left_out: list[dict]
    warnings: list[str]


def read_provenance(scan: Scan, report: dict) -> Provenance:
    poses, warnings = scan.poses("final"), list(report.get("warnings", []))
    main, tapes = poses.main_segment(), []
    for tape in read_tapes(scan):
        if tape.is_on_main(poses):
            tapes.append(Taped(tape.ends_map_m(poses), tape.taped_m))
        else:
            warnings.append(f"The taped distance of {tape.taped_m:g} m lies on a part that is left out.")
    left_out = [
        {
            "segment": segment,
            "keyframes": int((poses.segments == segment).sum()),
            "surfels": len(gather(scan.submaps("final"), poses, segment)),
        }
        for segment in np.unique(poses.segments).tolist()
        if segment != main
    ]
    about = {
        "name": scan.folder.resolve().name.encode(errors="replace").decode(),
        "id": str(poses.scan),  # too long for the numbers of some JSON readers
        "poses": _fingerprint(poses),
        "keyframes": int((poses.segments == main).sum()),
        "refined": scan.is_refined(),
    }
    sensors = _sensors(scan, report)
    return Provenance(
        about, sensors, report.get("scale_sigma"), report.get("earth"), tapes, left_out, warnings
    )


def _fingerprint(poses: KeyframePoses) -> str:
    """It changes when the map moves, as after a second battery."""
    places_mm = np.rint(1e3 * poses.map_from_camera[poses.segments == poses.main_segment(), :3, 3])
    return hashlib.sha256(places_mm.astype("<i8").tobytes()).hexdigest()[:16]


def _sensors(scan: Scan, report: dict) -> list[str]:
    if scan.note("tracking")["outside_poses"]:
        return ["outside poses"]
    if scan.rig().has_depth and report.get("scale_sigma") is None:
        return ["depth camera"]
    return ["imu", "gnss"] if report.get("earth") else ["imu"]
