"""Poses from the camera and the IMU: dead reckoning, PnP on each frame, the window on each keyframe."""

import itertools

import numpy as np

from cairn_core.geometry import invert
from cairn_tracking import plausibility
from cairn_tracking.adjustment import Linearised, Prior
from cairn_tracking.corrections import READOUT_S
from cairn_tracking.dead_reckoning import DeadReckoning, is_quiet
from cairn_tracking.draft import Draft, FramePose
from cairn_tracking.inertial import Delta, densities
from cairn_tracking.odometer import NOT_MOVED
from cairn_tracking.pnp import AnchorSet, locate
from cairn_tracking.samples import Samples
from cairn_tracking.settings import TrackingSettings
from cairn_tracking.start import Start
from cairn_tracking.state import BIASES, CHANGE, GYRO_BIAS, make_state, pose_of
from cairn_tracking.tracks import Tracks
from cairn_tracking.window import Window

REST_S = 0.3  # of a still image and a quiet IMU
LONGEST_IMU_GAP_S = 0.6  # across a longer one, guessing the motion has bent whole flights

_MOST_START_KEYFRAMES = 30
_LONGEST_START_LEG_S = 1.5
_UNMOVED = np.eye(4)
_MOST_RESTING_FRAMES = 2000  # of the wait before take-off, kept for the trajectory


class VisualInertial:
    def __init__(self, window: Window, settings: TrackingSettings, imu: Samples, origin_m: np.ndarray):
        self._settings, self._imu, self._noise = settings, imu, densities(window.rig.imu_noise)
        self.window, self._objection = window, ""
        self._start = Start(self.window, origin_m, settings.start_scale_sigma)
        self._reckoning = DeadReckoning(make_state(np.eye(4), np.zeros(9)), np.eye(9))
        self._prior: Prior | None = None
        self._anchors: AnchorSet | None = None
        self._stamp_ns = self._confirmed_ns = self._previous_ns = 0
        self._at_rest = self._bare = self.metric = self.confirmed = False
        self.turn_rate_rad_s = np.zeros(3)

    @property
    def state(self) -> np.ndarray:
        return self._reckoning.state

    def predict(self, stamp_ns: int) -> np.ndarray:
        self._previous_ns, self._stamp_ns = self._stamp_ns or stamp_ns, stamp_ns
        imu = self._imu.covering(self._previous_ns, stamp_ns)
        delta = Delta(imu, self._previous_ns, stamp_ns, self.state[BIASES], self._noise)
        self._reckoning.advance(delta)
        if (gap_s := np.diff(imu["stamp_ns"], prepend=self._previous_ns).max() * 1e-9) > LONGEST_IMU_GAP_S:
            self._objection = f"the IMU was silent for {gap_s:.1f} s"
        self.turn_rate_rad_s = imu["gyro_rad_s"][-1] - self.state[GYRO_BIAS]
        return delta.rotation

    def correct(self, tracks: Tracks) -> None:
        since_ns = self._stamp_ns - round(REST_S * 1e9)
        self._at_rest = tracks.still_s > REST_S and is_quiet(self._imu.between(since_ns, self._stamp_ns))
        self._bare = tracks.bare
        if self._anchors is None:
            return
        reckoning, window = self._reckoning, self.window
        if self._at_rest:
            reckoning.rest(self._imu.covering(self._previous_ns, self._stamp_ns))
        fix = locate(
            self._anchors,
            tracks.table["id"],
            tracks.points_at_mid_frame(window.corrections[READOUT_S]),
            reckoning.state,
            reckoning.covariance[:6, :6],
            window.body_from_camera,
            window.sigma,
        )
        if fix is not None:
            reckoning.move(fix.change, fix.information)
            tracks.end(fix.disagreeing)
        self.confirmed = fix is not None or self._at_rest
        if self.confirmed:
            self._confirmed_ns = self._stamp_ns

    def add_keyframe(self, draft: Draft, tracks: Tracks) -> None:
        window, draft.at_rest = self.window, self._at_rest
        while self._prior and len(window.drafts) >= self._settings.window_keyframes:
            self._prior = window.marginalise_first(self._prior)
        window.add(draft)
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

    def advice(self) -> str:
        if self._bare and not self.confirmed:
            return "The camera sees no texture to follow. Point it at a lit, textured surface."
        if self.metric:
            return "" if self.confirmed else "Only the IMU carries the pose. Fly sideways, facing the wall."
        if self.window.drafts and (unit := plausibility.gravity_advice(self.window.drafts[-1].imu)):
            return unit
        if self._start.contradicted:
            return f"Tracking cannot start: {plausibility.DISAGREE}. {plausibility.REMEDY}"
        if self._start.moved:
            return "Scale is not known yet. Speed up and slow down, or climb and stop, facing the wall."
        return NOT_MOVED

    def loss(self) -> str:
        if self._objection:
            return self._objection
        if not self.metric:
            stalled = (
                self.window.drafts
                and self._stamp_ns - self.window.drafts[-1].stamp_ns > _LONGEST_START_LEG_S * 1e9
            )
            return "the start stalled" if stalled else ""
        if self._stamp_ns - self._confirmed_ns > self._settings.coast_s * 1e9:
            return f"no anchor confirmed the pose for {self._settings.coast_s:g} s"
        return ""

    def _try_start(self) -> Linearised | None:
        self._trim_start()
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

    def _trim_start(self) -> None:
        """However long the wait for motion, it holds a bounded number of keyframes."""
        drafts = self.window.drafts
        resting = len(drafts) > 3 and all(draft.at_rest for draft in drafts[1:4])
        if resting or len(drafts) > _MOST_START_KEYFRAMES:
            gone = self.window.forget_first()
            frames = gone.frames + drafts[0].frames if resting else drafts[0].frames[-1:]
            drafts[0].frames = [FramePose(f.stamp_ns, _UNMOVED, None) for f in frames[-_MOST_RESTING_FRAMES:]]


def _motion_covariance(solved: Linearised) -> np.ndarray:
    """Of the newest velocity and biases, given the newest pose."""
    padded = solved.hessian + np.diag(1e-10 * solved.hessian.diagonal() + 1e-6)
    root = np.linalg.cholesky(padded)[-CHANGE:, -CHANGE:]
    return np.linalg.inv((root @ root.T)[6:, 6:])
