"""After landing: every keyframe of a segment adjusted at once, with nothing frozen into a prior."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import cv2
import numpy as np

from cairn_core.decoding import decode_photo
from cairn_core.geometry import Pose, invert, make_pose
from cairn_core.records import KeyframePoses
from cairn_core.scan import Scan
from cairn_tracking.adjustment import OUTLIER_SIGMAS, Prior
from cairn_tracking.corrections import OFFSET_S, as_calibrated, corrected_mount
from cairn_tracking.draft import Draft
from cairn_tracking.reprojection import Anchors
from cairn_tracking.revisits import Revisits
from cairn_tracking.small import exp
from cairn_tracking.state import GYRO_BIAS, POSITION, VELOCITY, make_state, pose_of, rotation_of
from cairn_tracking.window import Window


@dataclass(frozen=True)
class AdjustedFlight:
    poses: KeyframePoses
    map_from_body: Pose  # (N, 4, 4), at the keyframes' stamps
    corrections: np.ndarray
    loops: int = 0


def as_landed(scan: Scan) -> AdjustedFlight:
    poses, corrections = scan.poses("landed"), np.array(scan.note("tracking")["corrections"])
    map_from_body = poses.map_from_camera @ invert(corrected_mount(scan.rig().body_from_camera, corrections))
    return AdjustedFlight(poses, map_from_body, corrections)


def adjust_flight(scan: Scan) -> AdjustedFlight:
    landed = as_landed(scan)
    if scan.note("tracking")["outside_poses"]:
        return landed
    drafts = _read_drafts(scan, landed.map_from_body)
    rig, cameras, corrections = scan.rig(), np.empty_like(landed.map_from_body), {}
    loops = 0
    for segment in np.unique(landed.poses.segments):
        members = np.flatnonzero(landed.poses.segments == segment)
        window = Window(rig, as_calibrated(rig.time_offset_s))
        window.corrections = landed.corrections
        window.add(*(drafts[index] for index in members))
        loops += _adjust(window, partial(_grey, scan, members))
        cameras[members], corrections[segment] = _exposure_poses(window), window.corrections
    bodies = pose_of(np.array([draft.state for draft in drafts]))
    poses = replace(landed.poses, map_from_camera=cameras)
    return AdjustedFlight(poses, bodies, corrections[poses.main_segment()], loops)


def _read_drafts(scan: Scan, map_from_body: Pose) -> list[Draft]:
    drafts = []
    for index, leg in enumerate(scan.legs()):
        keyframe, state = scan.keyframe(index), make_state(map_from_body[index], leg.motion)
        sensors = (leg.imu, leg.gnss, leg.pressure)
        drafts.append(
            Draft(
                keyframe.stamp_ns,
                leg.time_offset_s,
                b"",
                keyframe.observations,
                [],
                *sensors,
                state,
                leg.at_rest,
            )
        )
    return drafts


def _adjust(window: Window, load_grey: Callable[[int], np.ndarray]) -> int:
    """Returns the number of ties between passes."""
    prior = Prior.at_start(window.drafts[0].state, window.believed)

    def settle() -> Anchors:
        solved = window.adjust(prior, rounds=8)
        window.accept(solved.estimate)
        window.measure_noise(solved.anchors)
        good = solved.anchors.error_sigmas < OUTLIER_SIGMAS
        window.sightings = window.sightings.compress(good)
        return Anchors(*(column[good] for column in solved.anchors))

    ties = Revisits(window, settle(), load_grey).find()
    window.add_sightings(ties)
    settle()
    settle()
    return len(ties)


def _grey(scan: Scan, members: np.ndarray, node: int) -> np.ndarray:
    return cv2.cvtColor(decode_photo(scan.keyframe(members[node]).photo), cv2.COLOR_RGB2GRAY)


def _exposure_poses(window: Window) -> Pose:
    """map_from_camera when each photo was really taken, which is not its stamp if the offset has changed."""
    poses = []
    for draft in window.drafts:
        late_s = window.corrections[OFFSET_S] - draft.offset_s
        turn = exp(late_s * (draft.imu["gyro_rad_s"][-4:].mean(axis=0) - draft.state[GYRO_BIAS]))
        poses.append(
            make_pose(rotation_of(draft.state) @ turn, draft.state[POSITION] + late_s * draft.state[VELOCITY])
        )
    return np.array(poses) @ window.body_from_camera
