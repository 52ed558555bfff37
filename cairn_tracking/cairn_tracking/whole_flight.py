"""After landing: every keyframe of a segment adjusted at once, with nothing frozen into a prior."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import cv2
import numpy as np

from cairn_core.decoding import decode_photo
from cairn_core.geometry import Pose, invert
from cairn_core.records import KeyframePoses
from cairn_core.scan import Scan
from cairn_tracking.adjustment import OUTLIER_SIGMAS, Prior
from cairn_tracking.corrections import OFFSET_S, as_calibrated, corrected_mount
from cairn_tracking.draft import Draft
from cairn_tracking.inertial import Delta, densities
from cairn_tracking.reprojection import Anchors
from cairn_tracking.revisits import Revisits
from cairn_tracking.samples import covering
from cairn_tracking.state import BIASES, make_state, pose_of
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
    drafts, segments = list(_read_drafts(scan, landed.map_from_body)), landed.poses.segments
    cameras, bodies = np.empty((2, len(drafts), 4, 4))
    corrections, loops = {}, 0
    for number in np.unique(segments):
        members = np.flatnonzero(segments == number)
        segment = _Segment(scan, members, [drafts[index] for index in members], landed.corrections)
        loops += segment.adjust()
        cameras[members], bodies[members] = segment.cameras(), segment.bodies()
        corrections[number] = segment.window.corrections
    poses = replace(landed.poses, map_from_camera=cameras)
    return AdjustedFlight(poses, bodies, corrections[poses.main_segment()], loops)


def _read_drafts(scan: Scan, map_from_body: Pose) -> Iterator[Draft]:
    for index, leg in enumerate(scan.legs()):
        keyframe, state = scan.keyframe(index), make_state(map_from_body[index], leg.motion)
        sensors = (leg.imu, leg.gnss, leg.pressure)
        yield Draft(
            keyframe.stamp_ns, leg.time_offset_s, b"", keyframe.observations, [], *sensors, state, leg.at_rest
        )


class _Segment:
    def __init__(self, scan: Scan, members: np.ndarray, drafts: list[Draft], corrections: np.ndarray):
        self._scan, self._members, rig = scan, members, scan.rig()
        self._flown_ns = [draft.stamp_ns for draft in drafts]
        imu = np.concatenate([draft.imu for draft in drafts])
        self._imu = imu[np.unique(imu["stamp_ns"], return_index=True)[1]]
        self._noise = densities(rig.imu_noise)
        self.window = Window(rig, as_calibrated(rig.time_offset_s))
        self.window.corrections = corrections
        self.window.add(*drafts)
        self._restamp()
        self._prior = Prior.at_start(drafts[0].state, self.window.believed)

    def adjust(self) -> int:
        """Returns the number of ties between passes."""
        ties = Revisits(self.window, self._settle(), self._grey).find()
        self.window.add_sightings(ties)
        self._settle()
        self._settle()
        return len(ties)

    def cameras(self) -> Pose:
        """When their photos were taken."""
        return pose_of(self.window.estimate().states) @ self.window.body_from_camera

    def bodies(self) -> Pose:
        """At the stamps that they were flown with."""
        return pose_of(np.array(list(map(self._state_at, self.window.drafts, self._flown_ns))))

    def _settle(self) -> Anchors:
        window = self.window
        solved = window.adjust(self._prior, rounds=8)
        window.accept(solved.estimate)
        window.measure_noise(solved.anchors)
        good = solved.anchors.error_sigmas < OUTLIER_SIGMAS
        window.sightings = window.sightings.compress(good)
        self._restamp()
        return Anchors(*(column[good] for column in solved.anchors))

    def _restamp(self) -> None:
        """Move keyframes to when their photos were taken: sliding along the flow serves for a few ms."""
        offset_s, previous_ns = self.window.corrections[OFFSET_S], None
        for draft in self.window.drafts:
            stamp_ns = draft.stamp_ns + round((offset_s - draft.offset_s) * 1e9)
            draft.state, draft.delta = self._state_at(draft, stamp_ns), None
            draft.stamp_ns, draft.offset_s = stamp_ns, offset_s
            draft.imu, previous_ns = (
                covering(self._imu, stamp_ns if previous_ns is None else previous_ns, stamp_ns),
                stamp_ns,
            )
        self.window.sightings["offset_s"] = offset_s

    def _state_at(self, draft: Draft, stamp_ns: int) -> np.ndarray:
        span_ns = sorted((draft.stamp_ns, stamp_ns))
        delta = Delta(covering(self._imu, *span_ns), span_ns[0], span_ns[1], draft.state[BIASES], self._noise)
        return delta.predict(draft.state) if stamp_ns > draft.stamp_ns else delta.retrace(draft.state)

    def _grey(self, node: int) -> np.ndarray:
        return cv2.cvtColor(decode_photo(self._scan.keyframe(self._members[node]).photo), cv2.COLOR_RGB2GRAY)
