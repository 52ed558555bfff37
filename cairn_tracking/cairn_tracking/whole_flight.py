"""After landing: every keyframe of a segment adjusted at once, with nothing frozen into a prior."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from cairn_core.geometry import Pose, invert
from cairn_core.images import compressed_frame
from cairn_core.records import KeyframePoses
from cairn_core.scan import Scan
from cairn_core.scan_notes import noted_noise
from cairn_core.sensed_depth import sense_keyframe
from cairn_tracking.adjustment import OUTLIER_SIGMAS, Linearised, Prior
from cairn_tracking.airframe import clear_observations
from cairn_tracking.bridges import bridge
from cairn_tracking.corrections import LENS, corrected_mount
from cairn_tracking.draft import Draft
from cairn_tracking.flights import flights_of, timeline
from cairn_tracking.jitter import stamp_jitter_s
from cairn_tracking.loops.stored import join_segments, join_unbent
from cairn_tracking.navigation.factors import Navigation
from cairn_tracking.reprojection import Anchors
from cairn_tracking.restamping import restamp, state_at, whole_imu
from cairn_tracking.revisits import Revisits
from cairn_tracking.rgbd.finishing import measure_links, retie
from cairn_tracking.state import OFFSET_S, make_state, pose_of
from cairn_tracking.told_depths import tell_depths
from cairn_tracking.window import Window

_ROUNDS = 8
_LONGEST_STEP_NS = 100_000_000  # between the samples of a loss, if they are to count
_SHOWN_SIGMAS = 4.0  # a correction of the lens that stands out less than this is left alone
# Without the gyro, the focal length rests on the images alone, where the lens's other errors pass for it.
_FOCAL_PER_GYRO_NOISE = 3.0


@dataclass(frozen=True)
class AdjustedFlight:
    poses: KeyframePoses
    map_from_body: Pose  # (N, 4, 4), at the keyframes' stamps
    corrections: np.ndarray
    offsets_s: np.ndarray  # (N,)
    ties: int = 0
    bridges: Sequence[tuple[float, float]] = ()  # see `bridge`
    scale_sigma: float | None = None  # of the main segment, as a share; None where it is not the IMU's
    imu_misfit: float = 0.0  # there: the IMU's residuals in sigmas, RMS
    jitter_s: float = 0.0  # see `stamp_jitter_s`


def stretches(scan: Scan) -> np.ndarray:
    """For each keyframe, the number of its unbroken stretch of tracking."""
    return np.array([scan.keyframe(index).key.segment for index in range(scan.keyframe_count())])


def as_landed(scan: Scan, poses: KeyframePoses | None = None) -> AdjustedFlight:
    poses, tracking = poses or scan.poses("landed"), scan.note("tracking")
    corrections = np.array(tracking["corrections"])
    map_from_body = poses.map_from_camera @ invert(corrected_mount(scan.rig().body_from_camera, corrections))
    return AdjustedFlight(poses, map_from_body, corrections, np.full(len(poses), tracking["time_offset_s"]))


def adjust_flight(scan: Scan) -> AdjustedFlight:
    if scan.note("tracking")["outside_poses"]:
        return as_landed(scan, join_unbent(scan) if len(flights_of(scan)) > 1 else None)
    landed = as_landed(scan, join_segments(scan))
    if not scan.rig().has_imu:
        poses, ties = retie(scan, landed.poses)
        return replace(as_landed(scan, poses), ties=ties)
    drafts, segments = _read_drafts(scan, landed), landed.poses.segments.copy()
    bridges = bridge(drafts, segments, noted_noise(scan.note("tracking")["imu_noise"]))
    poses = replace(landed.poses, segments=segments)
    cameras, bodies = poses.map_from_camera.copy(), landed.map_from_body.copy()
    adjusted: list[_Segment] = []  # the main one first: it finds the lens for all
    for number in sorted(np.unique(segments), key=lambda number: number != poses.main_segment()):
        if len(members := np.flatnonzero(segments == number)) < 2:  # a depth camera can start with one
            continue
        segment = _Segment(scan, members, [drafts[index] for index in members], landed.corrections)
        segment.adjust(adjusted[0].window.corrections[LENS] if adjusted else None)
        cameras[members], bodies[members] = segment.window.cameras(), segment.bodies()
        adjusted.append(segment)
    if not adjusted:
        return landed
    return AdjustedFlight(
        replace(poses, map_from_camera=cameras),
        bodies,
        adjusted[0].window.corrections,
        np.array([draft.offset_s for draft in drafts]),
        sum(len(segment.tied) for segment in adjusted),
        bridges,
        adjusted[0].scale_sigma,
        adjusted[0].imu_misfit,
        drafts[0].jitter_s,
    )


def _read_drafts(scan: Scan, landed: AdjustedFlight) -> list[Draft]:
    drafts, frames_ns, stretch, before_ns = [], [], -1, -1
    for index, (keyframe, leg) in enumerate(timeline(scan, landed.poses)):
        state = make_state(landed.map_from_body[index], leg.motion, leg.time_offset_s)
        seen = keyframe.stamp_ns, leg.time_offset_s, b"", clear_observations(keyframe)
        draft = Draft(*seen, [], leg.imu, leg.gnss, leg.pressure, state, leg.at_rest)
        if keyframe.depth:
            draft.told = tell_depths(draft.observations, keyframe.camera, sense_keyframe(keyframe))
        steps_ns = np.diff(leg.imu["stamp_ns"], prepend=before_ns)
        draft.linked = keyframe.key.segment == stretch or steps_ns.max() < _LONGEST_STEP_NS
        stretch, before_ns = keyframe.key.segment, keyframe.stamp_ns
        drafts.append(draft)
        frames_ns.append(leg.frames["stamp_ns"].copy())
    jitter_s = stamp_jitter_s(np.concatenate(frames_ns))
    for draft in drafts:
        draft.jitter_s = jitter_s
    return drafts


class _Segment:
    def __init__(self, scan: Scan, members: np.ndarray, drafts: list[Draft], corrections: np.ndarray):
        self._scan, self._members = scan, members
        self._flown_ns, self._imu = [draft.stamp_ns for draft in drafts], whole_imu(drafts)
        self.window = Window(scan.rig())
        self.window.corrections = corrections.copy()
        for draft, step in zip(drafts[1:], np.diff(members), strict=True):
            draft.linked &= step == 1
        self.window.add(*drafts)
        if scan.rig().has_depth:
            self.window.links = measure_links(scan, members, self.window.cameras())
        linked = np.unique(self.window.links["later"])
        self._sensed = 2 * len(linked) > len(drafts)  # mostly, by a depth camera
        self.tied: set[int] = set()
        self._first_state = drafts[0].state

    def adjust(self, lens: np.ndarray | None) -> None:
        """Finds the lens's corrections, unless they are given or a depth camera's images rest on it."""
        window, self._free_lens = self.window, np.full(2, lens is None and not self._sensed)
        window.believed[LENS] = window.corrections[LENS] = 0.0 if lens is None else lens
        # The flown poses come first: they obey the loops, which an adjustment without ties would open again.
        self._tie(window.anchors())
        self._tie(self._settle()[1])
        sigmas = self._settle()[0].sigmas()
        gyro_noise = np.median([draft.noise[0] for draft in window.drafts])
        doubts = np.array([np.hypot(sigmas.focal, _FOCAL_PER_GYRO_NOISE * gyro_noise), sigmas.distortion])
        self._free_lens &= np.abs(window.corrections[LENS]) > _SHOWN_SIGMAS * doubts
        window.corrections[LENS] = np.where(self._free_lens, window.corrections[LENS], window.believed[LENS])
        gnss, pressure = map(np.concatenate, zip(*((d.gnss, d.pressure) for d in window.drafts), strict=True))
        solved = self._settle(Navigation(np.array(self._flown_ns), self.bodies(), gnss, pressure))[0]
        self.scale_sigma = None if self._sensed else min(1.0, float(solved.sigmas().scale))
        self.imu_misfit = float(solved.imu_misfit)

    def bodies(self) -> Pose:
        """At the stamps that they were flown with."""
        flown = zip(self.window.drafts, self._flown_ns, strict=True)
        return pose_of(np.array([state_at(draft, stamp_ns, self._imu) for draft, stamp_ns in flown]))

    def _tie(self, anchors: Anchors) -> None:
        ties = Revisits(self.window, anchors, self._grey).find(self.tied)
        self.tied |= ties.keys()
        self.window.add_sightings(list(ties.values()))

    def _settle(self, navigation: Navigation | None = None) -> tuple[Linearised, Anchors]:
        """Returns the anchors of the sightings that are kept, too."""
        window = self.window
        prior = Prior.at_start(self._first_state, window.believed, self._free_lens)
        solved = window.adjust(prior, _ROUNDS, navigation)
        window.accept(solved.estimate)
        window.measure_noise(solved.anchors)
        good = solved.anchors.error_sigmas < OUTLIER_SIGMAS
        window.sightings = window.sightings.compress(good)
        restamp(window.drafts, solved.estimate.states[:, OFFSET_S].tolist(), self._imu)
        return solved, Anchors(*(column[good] for column in solved.anchors))

    def _grey(self, node: int) -> np.ndarray:
        keyframe = self._scan.keyframe(self._members[node])
        return compressed_frame(keyframe.stamp_ns, keyframe.photo).grey
