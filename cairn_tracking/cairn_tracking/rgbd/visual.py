"""Poses from a depth camera with no IMU: a steady motion predicts, corners correct, and ICP refines."""

import math

import numpy as np

from cairn_core.geometry import Pose, invert, make_pose, transform_points
from cairn_core.records import DepthFrame, ModelView
from cairn_tracking import icp
from cairn_tracking.changes import level, misfit, nudged
from cairn_tracking.draft import Draft
from cairn_tracking.pnp import AnchorSet, Fix, locate
from cairn_tracking.reprojection import Anchors
from cairn_tracking.rgbd.depth_camera import DepthCamera
from cairn_tracking.rgbd.registration import Picture, register
from cairn_tracking.rgbd.upright import find_up
from cairn_tracking.settings import TrackingSettings
from cairn_tracking.sightings import pixel_size
from cairn_tracking.state import make_state
from cairn_tracking.tracks import Tracks
from cairn_tracking.window import Window

NO_DEPTH = "The depth camera measures too little. Bring it within range of a surface, and out of the sun."
_ASTRAY = "The depth does not fit the map. Move more slowly, and go back to what is already mapped."
_UNHELD = "The view is flat and blank, so nothing shows a move along it. Keep a corner or texture in view."

_LONGEST_COAST_S = 0.7
_STEADY_S = 0.25  # after a longer gap, the last motion says nothing
_FADING_S = 1.0  # of a motion that nothing measures
_RATE_SIGMAS = np.repeat([0.6, 0.5], 3)  # rad/s and m/s by which a hand departs from a steady motion
_LONGEST_DOUBT_S = 0.5
_SMEAR = 0.1  # of a corner's step, what blur and a rolling shutter add to its noise
_CORNER_MARGIN = 4.0  # corners share their errors, which PnP takes to be independent
_SURE = 0.9  # of the points agree; with fewer, and no corners to vouch for it, ICP may have slid
_MOST_FLOATING = 0.3  # as when a person who was mapped has walked on
_SETTLED = np.diag([0.001] * 3 + [0.002] * 3) ** 2  # the covariance of a pose that judges the corners
_CLEARLY = 0.02  # more of the points agree
_MIN_HELD_SHARE = 0.5  # of the corners; if fewer agree, they may all be following the wrong brick


class DepthVisual:
    def __init__(self, window: Window, settings: TrackingSettings, depth: DepthCamera, origin_m: np.ndarray):
        self.window, self._settings, self._depth = window, settings, depth
        self.metric = self.confirmed = self.parked = self.keyframe_due = self.lacks_anchors = False
        self.turn_rate_rad_s = np.zeros(3)
        self._odom_from_keyframe = make_pose(np.eye(3), origin_m)
        self._pose = np.eye(4)  # keyframe_from_camera, at the last frame that was confirmed
        self._rates = np.zeros(6)  # of turn and shift, in the camera's frame
        self._last_depth: tuple[float, Pose] | None = None  # its lag, and its pose against that frame's
        self._anchors: AnchorSet
        self._picture: Picture
        self._stamp_ns = self._confirmed_ns = 0
        self._trouble = NO_DEPTH

    @property
    def state(self) -> np.ndarray:
        camera = self._odom_from_keyframe @ self._pose
        motion = np.pad(camera[:3, :3] @ self._rates[3:], (0, 6))
        return make_state(camera @ invert(self.window.body_from_camera), motion, self.window.offset_s)

    def predict(self, stamp_ns: int) -> np.ndarray:
        """No turn is foretold: each track goes on as it went."""
        self._stamp_ns = stamp_ns
        return np.eye(3)

    def correct(self, tracks: Tracks) -> None:
        if not self.metric:
            self._start()
            return
        step_s = (self._stamp_ns - self._confirmed_ns) * 1e-9
        guess = self._pose @ nudged(np.eye(4), self._rates * step_s * (step_s < _STEADY_S))
        covariance = np.diag(_RATE_SIGMAS * np.clip(step_s, 0.02, _LONGEST_DOUBT_S)) ** 2
        pose, aligned = self._locate(tracks, guess, covariance, step_s)
        self.confirmed = pose is not None
        if pose is None:
            self._trouble = _ASTRAY if self._depth.sees_enough else NO_DEPTH
            return
        parallax_rad = math.radians(self._settings.keyframe_parallax_deg)
        if self._depth.has_moved(pose, parallax_rad) and (not aligned or aligned.free):
            tracks.refresh()  # the corners hold this keyframe, so their creep is undone first
            pinned = self._locate(tracks, guess, covariance, step_s)
            pose, aligned = (pose, aligned) if pinned[0] is None else (pinned[0], pinned[1])
        if fix := self._fit_corners(tracks, pose, _SETTLED):
            tracks.end(fix.disagreeing)
        self._move_to(pose, aligned is not None, step_s)

    def add_keyframe(self, draft: Draft, tracks: Tracks) -> None:
        assert draft.told is not None
        camera, seen, told = self.window.rig.camera, draft.observations, draft.told.copy()
        self._depth.add_keyframe(self._pose)
        points = camera.unproject(seen["pixel"])
        told[self._depth.screens(points)] = 0.0
        if self.window.drafts:
            self._carry_anchors(seen["track"], told)
            self.window.forget_first()
        self.window.add(draft)
        known = told[:, 1] > 0
        inverse_depth, sigma = told[known, 0], 1 / told[known, 1]
        seen["depth_m"][known], seen["sigma_m"][known] = 1 / inverse_depth, sigma / inverse_depth**2
        depths = Anchors(np.zeros(len(sigma)), inverse_depth, sigma)
        self._anchors = AnchorSet(seen["track"][known], points[known], depths, np.eye(4))
        self._picture = Picture(camera, tracks.picture, self._depth.shot.on_time)
        self._odom_from_keyframe, self._pose = self._odom_from_keyframe @ self._pose, np.eye(4)
        self.keyframe_due = False

    def learn(self, depth: DepthFrame | ModelView, tracks: Tracks) -> None:
        """The sensor has told all that the map knows."""

    def advice(self) -> str:
        return self._trouble

    def loss(self) -> str:
        if not self.metric or self._stamp_ns - self._confirmed_ns < _LONGEST_COAST_S * 1e9:
            return ""
        blind = self._trouble == NO_DEPTH
        return "the depth camera measured too little" if blind else "the view did not fit the map"

    def _start(self) -> None:
        if self._depth.sees_enough:
            up = find_up(icp.points_of(self._depth.shot.as_taken)[:, icp.NORMAL])
            self._odom_from_keyframe[:3, :3] = level(up, np.array([0.0, 0.0, 1.0]))
            self.metric = self.confirmed = self.keyframe_due = True
            self._confirmed_ns, self._trouble = self._stamp_ns, ""

    def _locate(
        self, tracks: Tracks, guess: Pose, covariance: np.ndarray, step_s: float
    ) -> tuple[Pose | None, icp.Alignment | None]:
        """The pose, and the alignment if that is where it comes from."""
        self._trouble = ""
        by_corners = self._by_corners(tracks, guess, covariance)
        self._set_rates(_move(self._pose, by_corners[0] if by_corners else guess) / step_s)
        aligned = self._depth.align(*by_corners) if by_corners else None
        if aligned is None or aligned.agreeing < _SURE:  # the corners may be on someone who walks past
            alone = self._depth.align(guess, covariance)
            if aligned is None or (alone and alone.agreeing > aligned.agreeing + _CLEARLY):
                aligned = alone
        vouched = by_corners or (aligned and aligned.agreeing > _SURE and step_s < _STEADY_S)
        if not (aligned and aligned.floating < icp.MAX_FLOATING and vouched):
            aligned = self._recover(tracks, aligned, step_s)
        if aligned and aligned.free and not by_corners and step_s < _STEADY_S:
            self._trouble = _UNHELD
        if aligned:
            return aligned.model_from_frame, aligned
        return by_corners[0] if by_corners else None, None

    def _recover(self, tracks: Tracks, aligned: icp.Alignment | None, step_s: float) -> icp.Alignment | None:
        """After a jump or a gap, ICP alone may settle on the wrong pillow. The pictures can tell."""
        now = Picture(self.window.rig.camera, tracks.picture, self._depth.shot.as_taken)
        if found := register(self._picture, now, self._depth.align):
            # From one frame to the next, the pictures' best match may be someone who walks past.
            unsure = aligned and found.agreeing < max(_SURE, aligned.agreeing + _CLEARLY)
            return aligned if unsure and step_s < _STEADY_S else found
        if aligned is None or aligned.floating > _MOST_FLOATING:
            return None
        certain = aligned.agreeing > _SURE and aligned.floating < icp.MAX_FLOATING and not aligned.free
        return aligned if step_s < _STEADY_S or certain else None

    def _by_corners(
        self, tracks: Tracks, guess: Pose, covariance: np.ndarray
    ) -> tuple[Pose, np.ndarray] | None:
        fix = self._fit_corners(tracks, guess, covariance)
        anchored = np.count_nonzero(np.isin(tracks.table["id"], self._anchors.tracks))
        if fix is None or len(fix.disagreeing) > _MIN_HELD_SHARE * anchored:
            return None
        information = fix.information / _CORNER_MARGIN**2 + np.linalg.inv(covariance)
        return nudged(guess, fix.change), np.linalg.inv(information)

    def _fit_corners(self, tracks: Tracks, guess: Pose, covariance: np.ndarray) -> Fix | None:
        table, pixel = tracks.table, pixel_size(self.window.rig.camera)
        smears = _SMEAR * pixel * np.nan_to_num(table["step_px"], posinf=0.0)
        seen = self._anchors, table["id"], table["ray"][:, :2], make_state(guess, np.zeros(9))
        return locate(*seen, covariance, np.eye(4), np.hypot(self.window.sigma * table["looseness"], smears))

    def _move_to(self, pose: Pose, by_depth: bool, step_s: float) -> None:
        """The depth has its own moment. The motion from the last depth image leads back to the photo's."""
        shot, last = self._depth.shot, self._last_depth
        if by_depth and last and (span_s := step_s + shot.lag_s - last[0]) > step_s / 2:
            at_depth = pose @ shot.photo_from_depth
            self._set_rates(_move(self._pose @ last[1], at_depth) / span_s)
            pose = at_depth @ invert(shot.photo_from_depth)
        elif not shot.lag_s or not by_depth:
            self._set_rates(_move(self._pose, pose) / step_s)
        self._last_depth = (shot.lag_s, shot.photo_from_depth) if by_depth else None
        self._pose, self._confirmed_ns = pose, self._stamp_ns
        if self._trouble or step_s > _STEADY_S:
            self._rates *= (1 - step_s / _FADING_S) * (step_s < _STEADY_S)

    def _set_rates(self, rates: np.ndarray) -> None:
        self._rates, self.turn_rate_rad_s = rates, self.window.body_from_camera[:3, :3] @ rates[:3]
        self._depth.shot.set_rates(rates[:3], rates[3:])

    def _carry_anchors(self, tracks: np.ndarray, told: np.ndarray) -> None:
        """A corner that has left the sensor's range keeps the depth that it had."""
        anchors = self._anchors
        _, new, old = np.intersect1d(tracks, anchors.tracks, assume_unique=True, return_indices=True)
        new, old = new[told[new, 1] == 0], old[told[new, 1] == 0]
        rays = np.column_stack([anchors.points[old], np.ones(len(old))])
        depth_m = transform_points(invert(self._pose), rays / anchors.depths.inverse_depth[old, None])[:, 2]
        told[new] = np.column_stack([1 / depth_m, (depth_m > 0) / anchors.depths.inverse_depth_sigma[old]])


def _move(before: Pose, after: Pose) -> np.ndarray:
    """A turn and a shift, in the first one's own frame."""
    return misfit(np.eye(4), invert(before) @ after)
