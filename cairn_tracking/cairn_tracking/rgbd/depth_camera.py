"""The newest frame's depth image, and the points of the map that it is aligned with.

Fusion's model view comes late or never, so tracking keeps its own few thousand points. Each stays for as long
as it is in view, and for a while after, so a camera that wanders about one scene does not drift.
"""

import math
from functools import cached_property

import numpy as np

from cairn_core import sensed_depth
from cairn_core.camera import Camera
from cairn_core.geometry import Pose, invert, transform_points
from cairn_core.measurements import Frame
from cairn_core.sensed_depth import SensedDepth
from cairn_tracking import icp
from cairn_tracking.changes import misfit, nudged
from cairn_tracking.draft import Draft
from cairn_tracking.state import VELOCITY, rotation_of
from cairn_tracking.told_depths import tell_depths

MIN_POINTS = 150

_LONGEST_LAG_S = 0.1
_MOST_SKIPPED = 2  # frames
_MIN_AGREEING = 0.4
_KEPT_KEYFRAMES = 6  # for which a point stays once it is out of view
_UNSEEN = 7  # the column that counts them
_SAME_SIGMAS, _SAME_SHARE = 3.0, 0.005
_SUPERSEDED = 2.0  # times as noisy as what the frame now measures there
_MIN_COSINE = 0.2
_FRESH_SHARE = 0.75  # of the points that fell on the last keyframe


class Shot:
    """A frame's depth image."""

    def __init__(self, frame: Frame, camera: Camera, mask: bytes):
        self._camera, self._mask = camera, mask
        self.lag_s = (frame.depth.stamp_ns - frame.stamp_ns) * 1e-9 if frame.depth else 0.0
        self._depth_m = frame.depth.depth_m if frame.depth else np.zeros(frame.grey.shape, np.float32)
        if abs(self.lag_s) > _LONGEST_LAG_S:
            self._depth_m, self.lag_s = np.zeros_like(self._depth_m), 0.0
        self.empty = not self._depth_m[::4, ::4].any()
        self.photo_from_depth = np.eye(4)  # the camera's move between the two

    def set_rates(self, turn_rad_s: np.ndarray, velocity_m_s: np.ndarray) -> None:
        """Both in the camera's frame."""
        self.photo_from_depth = nudged(np.eye(4), self.lag_s * np.concatenate([turn_rad_s, velocity_m_s]))

    def follow(self, state: np.ndarray, turn_rad_s: np.ndarray, body_from_camera: Pose) -> None:
        """The same, from the body's state and its turn."""
        velocity_m_s = state[VELOCITY] @ rotation_of(state) + np.cross(turn_rad_s, body_from_camera[:3, 3])
        self.set_rates(turn_rad_s @ body_from_camera[:3, :3], velocity_m_s @ body_from_camera[:3, :3])

    @cached_property
    def as_taken(self) -> SensedDepth:
        return sensed_depth.sense(self._depth_m, self._camera, self._mask)

    @cached_property
    def on_time(self) -> SensedDepth:
        """From where the photo was taken. Only keyframes need this and what follows."""
        if self._on_time_m is self._depth_m:
            return self.as_taken
        return sensed_depth.sense(self._on_time_m, self._camera, self._mask)

    def packed(self) -> bytes:
        return b"" if self.empty else sensed_depth.pack(self._on_time_m)

    @cached_property
    def _on_time_m(self) -> np.ndarray:
        return sensed_depth.moved(self._depth_m, self._camera, invert(self.photo_from_depth))


class DepthCamera:
    def __init__(self, camera: Camera):
        self._camera = camera
        self.shot: Shot
        self._typical_m = math.inf  # the depth of the last keyframe
        self.noise = 0.0  # of a usual pair of ICP's, as a share of its depth
        self._empty_frames = 0
        self.forget()

    def forget(self) -> None:
        self._points = np.empty((0, 8))  # in the last keyframe's camera
        self._in_view = np.empty((0, 7))
        self._most_pairs = self._pairs = 0.0

    def take(self, frame: Frame, mask: bytes) -> None:
        self.shot = Shot(frame, self._camera, mask)
        self._empty_frames = (self._empty_frames + 1) * self.shot.empty

    @property
    def sees_enough(self) -> bool:
        """To start from."""
        return len(icp.points_of(self.shot.as_taken)) >= MIN_POINTS

    @property
    def stale(self) -> bool:
        """Whether the frame has left much of the map behind, or has depth again where the map has none."""
        return (
            self.sees_enough
            if self._pairs < MIN_POINTS / 2
            else self._pairs < _FRESH_SHARE * self._most_pairs
        )

    @property
    def skipped(self) -> bool:
        """Whether the frame has no depth, though the next one most likely will."""
        return 0 < self._empty_frames <= _MOST_SKIPPED

    def align(self, keyframe_from_camera: Pose, covariance: np.ndarray) -> icp.Alignment | None:
        """Both poses are the camera's at the photo. None if too little of the map agrees."""
        photo_from_depth = self.shot.photo_from_depth
        found = icp.align(
            self.shot.as_taken, self._in_view, keyframe_from_camera @ photo_from_depth, covariance
        )
        self._pairs = found.overlap * len(self._in_view)
        self._most_pairs = max(self._most_pairs, self._pairs)
        if found.agreeing < _MIN_AGREEING or found.agreeing * self._pairs < MIN_POINTS / 2:
            return None
        self.noise += (0.1 if self.noise else 1.0) * (found.noise - self.noise)
        return found._replace(model_from_frame=found.model_from_frame @ invert(photo_from_depth))

    def has_moved(self, keyframe_from_camera: Pose, parallax_rad: float) -> bool:
        """Enough for a keyframe. A turn shows nothing from another side, so it counts half."""
        turn_rad, shift_m = np.linalg.norm(misfit(np.eye(4), keyframe_from_camera).reshape(2, 3), axis=1)
        return bool(max(turn_rad / 2, shift_m / self._typical_m) > parallax_rad)

    def attach(self, draft: Draft) -> None:
        """Give a keyframe its depth image, and its corners their depths."""
        sensed = self.shot.on_time
        draft.depth, draft.told = self.shot.packed(), tell_depths(draft.observations, self._camera, sensed)
        known_m = sensed.depth_m[sensed.depth_m > 0]
        self._typical_m = (
            float(np.median(known_m[::17])) if 20 * len(known_m) > sensed.depth_m.size else math.inf
        )

    def add_keyframe(self, keyframe_from_camera: Pose) -> None:
        """The points move into this frame's camera, and it fills the cells of its grid that have none."""
        sensed, points = self.shot.on_time, self._points.copy()
        camera_from_keyframe = invert(keyframe_from_camera)
        points[:, icp.POSITION] = transform_points(camera_from_keyframe, points[:, icp.POSITION])
        points[:, icp.NORMAL] = points[:, icp.NORMAL] @ keyframe_from_camera[:3, :3]
        new = np.pad(icp.points_of(sensed), ((0, 0), (0, 1)))
        points = np.concatenate([points[_survivors(points, sensed)], new])
        cells, _, _ = _cells(points, sensed)
        firsts = np.unique(cells, return_index=True)[1]
        kept = np.union1d(firsts, np.flatnonzero(cells < 0))
        points[:, _UNSEEN] = (points[:, _UNSEEN] + 1) * (cells < 0)
        self._points = points[kept[points[kept, _UNSEEN] <= _KEPT_KEYFRAMES]]
        self._in_view = self._points[:, :_UNSEEN].copy()
        self._most_pairs = self._pairs = 0.0


def _cells(points: np.ndarray, sensed: SensedDepth) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each point's cell of the grid, or -1 out of view; then its row and column."""
    view, step = sensed.view, icp.grid_step(sensed.view)
    u, v, z = view.matrix @ points[:, icp.POSITION].T
    columns, rows = np.rint(np.array([u, v]) / np.maximum(z, 1e-3)).astype(int)
    inside = (z > 0) & (columns >= 0) & (columns < view.width) & (rows >= 0) & (rows < view.height)
    return np.where(inside, rows // step * view.width + columns // step, -1), rows * inside, columns * inside


def _survivors(points: np.ndarray, sensed: SensedDepth) -> np.ndarray:
    """All but those that the frame hides, sees through, sees edge-on or measures much better."""
    cells, rows, columns = _cells(points, sensed)
    depth_m, sigma_m = sensed.depth_m[rows, columns], sensed.sigma_m[rows, columns]
    positions_m, own_m = points[:, icp.POSITION], points[:, icp.SIGMA]
    cosines = -(positions_m * points[:, icp.NORMAL]).sum(axis=1) / np.linalg.norm(positions_m, axis=1)
    same = (
        np.abs(depth_m - points[:, 2]) * cosines
        < _SAME_SIGMAS * np.hypot(own_m, sigma_m) + _SAME_SHARE * depth_m
    )
    good = (cosines > _MIN_COSINE) & same & (own_m < _SUPERSEDED * sigma_m + 1e-3 * depth_m)
    return (cells < 0) | (depth_m == 0) | good
