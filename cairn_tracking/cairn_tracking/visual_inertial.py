"""Poses from the camera and the IMU: dead reckoning, PnP on each frame, the window on each keyframe."""

import itertools

import numpy as np

from cairn_core.geometry import invert
from cairn_core.records import DepthFrame, ModelView
from cairn_tracking import plausibility
from cairn_tracking.adjustment import Linearised, Prior
from cairn_tracking.corrections import READOUT_S
from cairn_tracking.dead_reckoning import DeadReckoning
from cairn_tracking.draft import Draft, latest_gyro
from cairn_tracking.inertial import Delta
from cairn_tracking.legs import delta_from
from cairn_tracking.odometer import NOT_MOVED
from cairn_tracking.pnp import AnchorSet, locate
from cairn_tracking.rest import REST_S, Rest
from cairn_tracking.samples import Samples
from cairn_tracking.settings import TrackingSettings
from cairn_tracking.start import Start
from cairn_tracking.state import BIASES, CHANGE, GYRO_BIAS, make_state, pose_of
from cairn_tracking.told_depths import WORTH_TELLING
from cairn_tracking.tracks import Tracks
from cairn_tracking.window import Window

_LONGEST_GAP_S = 0.6  # in the IMU, unless anchors hold every frame: guessing has bent whole flights
_LONGEST_START_LEG_S = 1.5
_PARKING_S = 1.0  # of rest
_FEW_ANCHORS = 0.3  # of the tracks
_PUSHED_COVARIANCE = np.diag([0.02] * 3 + [0.5] * 3) ** 2


class VisualInertial:
    voting_frames = 5  # a new anchor agrees with the pose that made it, and would hold that pose's error

    def __init__(self, window: Window, settings: TrackingSettings, imu: Samples, origin_m: np.ndarray):
        self._settings, self._imu = settings, imu
        self._noise = window.vibration.densities
        self.window, self._objection = window, ""
        self._start, self._rest = Start(self.window, origin_m, settings.start_scale_sigma), Rest()
        self._reckoning = DeadReckoning(make_state(np.eye(4), np.zeros(9), window.offset_s), np.eye(9))
        self._prior: Prior | None = None
        self._anchors: AnchorSet | None = None
        self._stamp_ns = self._confirmed_ns = self._previous_ns = self._refreshed_ns = 0
        self._bare = self.metric = self.confirmed = self.parked = self.keyframe_due = False
        self.turn_rate_rad_s, self._imu_gap_s = np.zeros(3), 0.0

    @property
    def state(self) -> np.ndarray:
        return self._reckoning.state

    def predict(self, stamp_ns: int) -> np.ndarray:
        self._previous_ns, self._stamp_ns = self._stamp_ns or stamp_ns, stamp_ns
        imu = self._imu.covering(self._previous_ns, stamp_ns)
        delta = Delta(imu, self._previous_ns, stamp_ns, self.state[BIASES], self._noise)
        if not self.parked:
            self._reckoning.advance(delta)
        self._imu_gap_s = np.diff(imu["stamp_ns"], prepend=self._previous_ns).max() * 1e-9
        self.turn_rate_rad_s = latest_gyro(imu, stamp_ns) - self.state[GYRO_BIAS]
        return delta.rotation

    def correct(self, tracks: Tracks) -> None:
        recent = self._imu.between(self._stamp_ns - round(REST_S * 1e9), self._stamp_ns)
        self._rest.update(self._stamp_ns, tracks.table, recent)
        self._bare = tracks.bare
        if not self.metric:
            self._start.watch(tracks)
            return
        resting = self._rest.since_ns is not None
        if self.parked and resting:
            self._wait(tracks)
        else:
            self.keyframe_due = self.parked or self._rested_s() > _PARKING_S
            if self.parked:
                self._leave_the_ground()
            if resting:
                self._reckoning.rest(self._imu.covering(self._previous_ns, self._stamp_ns))
            self.confirmed = self._locate(tracks) or resting
        if self.confirmed:
            self._confirmed_ns = self._stamp_ns

    def add_keyframe(self, draft: Draft, tracks: Tracks) -> None:
        window, draft.at_rest = self.window, self._rest.since_ns is not None
        while self._prior and len(window.drafts) >= self._settings.window_keyframes:
            self._prior = window.marginalise_first(self._prior)
        window.add(draft)
        self._noise, self.keyframe_due = draft.noise, False
        solved = self._try_start() if self._prior is None else window.adjust(self._prior, rounds=4)
        if solved is None or self._prior is None:
            self._reckoning = DeadReckoning(draft.state, np.eye(9))
            return
        self._objection = plausibility.objection(solved, starting=False)
        if self._objection:
            self.confirmed = False
            return
        window.accept(solved.estimate)
        self._anchors, bad_tracks = window.take_anchors(solved.anchors)
        tracks.end(bad_tracks)
        window.measure_noise(solved.anchors)
        self._reckoning = DeadReckoning(draft.state, _motion_covariance(solved))
        self.parked = self._rested_s() > _PARKING_S

    @property
    def lacks_anchors(self) -> bool:
        """Whether the newest keyframe has too few, as in a turn on the spot."""
        if self._anchors is None or not len(known := self._anchors.depths.have_depth(WORTH_TELLING)):
            return False
        return bool(known.mean() < _FEW_ANCHORS)

    def learn(self, depth: DepthFrame | ModelView, tracks: Tracks) -> None:
        """Anchors are made only while the pose is confirmed, or they would make its error permanent."""
        if self.confirmed and self.lacks_anchors and len(told := self.window.tell(depth)):
            self._anchors = self.window.take_anchors(self.window.anchors())[0]
            tracks.table["frames"][np.isin(tracks.table["id"], told)] = 0

    def advice(self) -> str:
        recent = self._imu.between(self._stamp_ns - round(REST_S * 1e9), self._stamp_ns)
        if not self.metric and (up := plausibility.up_advice(recent, self.window.body_from_camera)):
            return up
        if self._bare and not self.confirmed:
            return "The camera sees no texture to follow. Point it at a lit, textured surface."
        if self.metric:
            return "" if self.confirmed else "Only the IMU carries the pose. Fly sideways, facing the wall."
        if self._start.contradicted:
            return f"Tracking cannot start: {plausibility.DISAGREE}. {plausibility.REMEDY}"
        if self._start.moved:
            return "Scale is not known yet. Speed up and slow down, or climb and stop, facing the wall."
        return NOT_MOVED

    def loss(self) -> str:
        if self._objection:
            return self._objection
        followed = self.confirmed and self._stamp_ns - self._previous_ns < _LONGEST_GAP_S * 1e9
        if self._imu_gap_s > _LONGEST_GAP_S and not followed:
            return f"the IMU was silent for {self._imu_gap_s:.1f} s"
        if not self.metric:
            stalled = (
                self.window.drafts
                and self._stamp_ns - self.window.drafts[-1].stamp_ns > _LONGEST_START_LEG_S * 1e9
            )
            return "the start stalled" if stalled else ""
        if plausibility.runs_away(self.state):
            return plausibility.RUNAWAY
        if self._stamp_ns - self._confirmed_ns > self._settings.coast_s * 1e9:
            return f"no anchor confirmed the pose for {self._settings.coast_s:g} s"
        return ""

    def sigmas(self) -> tuple[float, float]:
        """Of the position and the heading by dead reckoning, with an allowance for what it takes as known."""
        coasted_s = (self._stamp_ns - self._confirmed_ns) * 1e-9
        turn_rad, position_m = np.sqrt(self._reckoning.covariance.diagonal()[:6].reshape(2, 3).max(axis=1))
        return position_m + 0.1 + 0.03 * coasted_s + 0.005 * coasted_s**2, turn_rad + 0.01 + 0.001 * coasted_s

    def _locate(self, tracks: Tracks) -> bool:
        assert self._anchors is not None
        reckoning, window, voters = self._reckoning, self.window, tracks.table["frames"] >= self.voting_frames
        points = tracks.points_at_mid_frame(window.corrections[READOUT_S])[voters]
        seen = self._anchors, tracks.table["id"][voters], points, reckoning.state
        rig = window.body_from_camera, window.sigma * tracks.table["looseness"][voters]
        if fix := locate(*seen, reckoning.covariance[:6, :6], *rig):
            reckoning.move(fix.change, fix.information)
        elif (fix := locate(*seen, _PUSHED_COVARIANCE, *rig)) and 4 * len(fix.disagreeing) < len(points):
            reckoning.jump(fix.change)  # the prediction was wrong beyond its own doubts
        else:
            return False
        tracks.end(fix.disagreeing)
        return True

    def _rested_s(self) -> float:
        return 0.0 if self._rest.since_ns is None else (self._stamp_ns - self._rest.since_ns) * 1e-9

    def _wait(self, tracks: Tracks) -> None:
        if self._stamp_ns - self._refreshed_ns > _PARKING_S * 1e9:
            tracks.refresh()
            self._refreshed_ns = self._stamp_ns

    def _leave_the_ground(self) -> None:
        """The samples that are left hold the beginning of the motion, which was noticed a little late."""
        since_ns, self.parked = self.window.drafts[-1].stamp_ns, False
        imu = self._imu.covering(since_ns, self._stamp_ns)
        self._reckoning.advance(delta_from(self.state, True, imu, (since_ns, self._stamp_ns), self._noise))

    def _try_start(self) -> Linearised | None:
        if (started := self._start.attempt()) is None:
            return None
        self._prior, solved = started
        self.metric, self.confirmed, self._confirmed_ns = True, True, self._stamp_ns
        for before, after in itertools.pairwise(self.window.drafts):
            for frame in after.frames:  # these were passed before there was a pose to give them
                delta = Delta(after.imu, before.stamp_ns, frame.stamp_ns, before.state[BIASES], self._noise)
                frame.previous_from_body = invert(pose_of(before.state)) @ pose_of(
                    delta.predict(before.state)
                )
        return solved


def _motion_covariance(solved: Linearised) -> np.ndarray:
    """Of the newest velocity and biases, given the newest pose."""
    root = np.linalg.cholesky(solved.hessian.damped(1e-10).dense())[-CHANGE:, -CHANGE:]
    return np.linalg.inv((root @ root.T)[6:, 6:])[:9, :9]
