"""Poses from a depth camera and an IMU. Depth adds to the monocular estimator, which outlasts it."""

from dataclasses import replace

import numpy as np

from cairn_core.geometry import invert, make_pose
from cairn_tracking.adjustment import Prior
from cairn_tracking.changes import level, misfit
from cairn_tracking.corrections import CORRECTIONS
from cairn_tracking.dead_reckoning import DeadReckoning
from cairn_tracking.draft import Draft
from cairn_tracking.icp import Alignment
from cairn_tracking.links import by_body, make_link
from cairn_tracking.rgbd.depth_camera import DepthCamera
from cairn_tracking.samples import Samples
from cairn_tracking.settings import TrackingSettings
from cairn_tracking.state import make_state, pose_of
from cairn_tracking.tracks import Tracks
from cairn_tracking.visual_inertial import VisualInertial
from cairn_tracking.window import Window

_TILT_NS = 300_000_000  # of samples, for a first guess of up
_FIRST_SIGMAS = np.repeat([0.2, np.inf, 2.0], 3)  # of turn, position and velocity
_FIRST_MOTION_SIGMAS = np.repeat([2.0, 0.05, 1.5], 3)  # a wrong tilt passes for the accelerometer's bias
_YOUNG_KEYFRAMES, _YOUNG_STEP_S = 5, 0.2  # these come by the clock, to find tilt and biases soon
_GUESS_SIGMAS = np.repeat([0.002, 0.003], 3)  # added to the IMU's: the clocks and the mount are not exact
_PUSHED_COVARIANCE = np.diag([0.02] * 3 + [0.1] * 3) ** 2


class DepthInertial(VisualInertial):
    voting_frames = 0  # an anchor that the sensor has measured owes nothing to the pose

    def __init__(
        self,
        window: Window,
        settings: TrackingSettings,
        imu: Samples,
        depth: DepthCamera,
        origin_m: np.ndarray,
    ):
        super().__init__(window, settings, imu, origin_m)
        self._depth, self._origin_m = depth, origin_m
        self._aligned: Alignment | None = None  # of the newest frame
        self._keyframes = 0

    def correct(self, tracks: Tracks) -> None:
        self._aligned = None
        if not self.metric and self._depth.sees_enough:
            self._start_at_once()
            return
        super().correct(tracks)
        if self.metric and self._keyframes < _YOUNG_KEYFRAMES:
            self.keyframe_due |= self._stamp_ns - self.window.drafts[-1].stamp_ns > _YOUNG_STEP_S * 1e9

    def add_keyframe(self, draft: Draft, tracks: Tracks) -> None:
        window, aligned, self._keyframes = self.window, self._aligned, self._keyframes + 1
        if self.metric and not window.drafts:
            window.add(draft)
            self._anchors, self.keyframe_due = window.take_anchors(window.anchors())[0], False
            self._depth.add_keyframe(np.eye(4))
            return
        if aligned:
            draft.link = make_link(-1, 0, aligned.model_from_frame, aligned.information)
        super().add_keyframe(draft, tracks)
        if not aligned:
            self._depth.forget()  # nothing ties the old points to this keyframe
        # The window's pose is better along a flat wall, but only ICP's lays the old points on the new.
        self._depth.add_keyframe(aligned.model_from_frame if aligned else np.eye(4))

    def _start_at_once(self) -> None:
        """Depth gives the scale, so nothing has to wait for motion."""
        window = self.window
        while window.drafts:
            window.forget_first()
        force = self._imu.covering(self._stamp_ns - _TILT_NS, self._stamp_ns)["accel_m_s2"].mean(axis=0)
        pose = make_pose(level(force, window.body_from_camera[:3, 2]), self._origin_m)
        state = make_state(pose, np.zeros(9), window.offset_s)
        prior = Prior.at_start(state, window.believed)
        loose = np.pad(_FIRST_SIGMAS**-2.0, (CORRECTIONS, len(prior.gradient) - CORRECTIONS - 9))
        self._prior = replace(prior, hessian=prior.hessian + np.diag(loose))
        self._reckoning = DeadReckoning(state, np.diag(_FIRST_MOTION_SIGMAS**2))
        self.metric = self.confirmed = self.keyframe_due = True
        self._confirmed_ns, self._keyframes = self._stamp_ns, 0

    def _locate(self, tracks: Tracks) -> bool:
        by_corners, reckoning, mount = super()._locate(tracks), self._reckoning, self.window.body_from_camera
        self._depth.shot.follow(self.state, self.turn_rate_rad_s, mount)
        keyframe = pose_of(self.window.drafts[-1].state) @ mount
        body = invert(keyframe) @ pose_of(self.state)
        by_change = by_body(body, mount)
        by_change[:, 3:] = by_change[:, 3:] @ keyframe[:3, :3].T
        covariance = by_change @ reckoning.covariance[:6, :6] @ by_change.T + np.diag(_GUESS_SIGMAS**2)
        self._aligned = aligned = self._depth.align(body @ mount, covariance) or (
            None if by_corners else self._depth.align(body @ mount, _PUSHED_COVARIANCE)
        )
        if aligned:
            change = np.linalg.solve(by_change, misfit(body @ mount, aligned.model_from_frame))
            reckoning.move(change, by_change.T @ aligned.information @ by_change)
        # A wall says nothing of a move along it, so it cannot vouch for the IMU for ever.
        return by_corners or (aligned is not None and not aligned.free)
