"""Poses from outside, such as a file or an autopilot. Tracking only triangulates anchors for them."""

import numpy as np

from cairn_core.geometry import interpolate, invert
from cairn_core.records import DepthFrame, ModelView
from cairn_tracking.draft import Draft
from cairn_tracking.odometer import NOT_MOVED
from cairn_tracking.samples import Samples
from cairn_tracking.settings import TrackingSettings
from cairn_tracking.small import log
from cairn_tracking.state import POSITION, VELOCITY, make_state, pose_of
from cairn_tracking.tracks import Tracks
from cairn_tracking.window import Window

OUTSIDE_POSE = np.dtype([("stamp_ns", "<i8"), ("odom_from_body", "<f8", (4, 4)), ("resets", "<i8")])

_MIN_PATH_M = 0.02
_MIN_SIGHTINGS = 3  # two agree on any mismatch along the epipolar line


class Outside:
    def __init__(self, window: Window, settings: TrackingSettings, poses: Samples):
        self._settings, self._poses, self._stamp_ns = settings, poses, 0
        self.window = window
        self.metric, self.confirmed = True, window.rig.has_depth  # stereo has to wait for the poses to move
        self.parked = self.keyframe_due = self.lacks_anchors = False
        self.state, self.turn_rate_rad_s = make_state(np.eye(4), np.zeros(9)), np.zeros(3)
        self._resets: set[int] = set()  # the counts that this segment has met

    def predict(self, stamp_ns: int) -> np.ndarray:
        near, before = self._poses.covering(stamp_ns, stamp_ns), pose_of(self.state)
        self._resets.update(near["resets"].tolist())
        # A segment whose first frame lies within the jump never began, so there is nothing to lose.
        self.metric = bool(self._stamp_ns) or not self.loss()
        pose = near["odom_from_body"][0]
        if len(near) > 1:
            share = (stamp_ns - near["stamp_ns"][0]) / (near["stamp_ns"][1] - near["stamp_ns"][0])
            pose = interpolate(pose, near["odom_from_body"][1], share)
        self.state, step = make_state(pose, np.zeros(9), self.window.offset_s), invert(before) @ pose
        if self._stamp_ns:
            step_s = (stamp_ns - self._stamp_ns) * 1e-9
            self.state[VELOCITY] = (pose - before)[:3, 3] / step_s
            self.turn_rate_rad_s = log(step[:3, :3].copy()) / step_s
        self._stamp_ns = stamp_ns
        return step[:3, :3]

    def correct(self, tracks: Tracks) -> None:
        """Outside poses are taken as they come."""
        if not self.confirmed and self.window.drafts:
            moved_m = self.state[POSITION] - self.window.drafts[0].state[POSITION]
            self.confirmed = bool(np.linalg.norm(moved_m) > _MIN_PATH_M)
            self.keyframe_due = self.confirmed  # it sends the first, which a hover would never do

    def add_keyframe(self, draft: Draft, tracks: Tracks) -> None:
        window, self.keyframe_due = self.window, False
        if len(window.drafts) >= self._settings.window_keyframes:
            window.forget_first()
        window.add(draft)
        anchors = window.anchors()
        _, track, counts = np.unique(window.sightings["track"], return_inverse=True, return_counts=True)
        anchors.inverse_depth_sigma[counts[track] < _MIN_SIGHTINGS] = np.inf
        window.take_anchors(anchors)

    def learn(self, depth: DepthFrame | ModelView, tracks: Tracks) -> None:
        """Anchors do not move outside poses, so none are missed."""

    def advice(self) -> str:
        return "" if self.confirmed else NOT_MOVED

    def loss(self) -> str:
        return "the outside poses jumped, as when their estimator is reset" if len(self._resets) > 1 else ""
