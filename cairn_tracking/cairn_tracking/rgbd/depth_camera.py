"""The newest frame's depth image, and the points of the map that it is aligned with.

Fusion's model view comes late or never, so tracking keeps its own few thousand points. Each stays for as long
as it is in view, and for a while after, so a camera that wanders about one scene does not drift.
"""

import math
from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from cairn_core.camera import Camera, Pinhole
from cairn_core.geometry import Pose, invert, transform_points
from cairn_core.measurements import Frame
from cairn_core.sensed_depth import SensedDepth
from cairn_tracking import icp
from cairn_tracking.changes import misfit
from cairn_tracking.draft import Draft
from cairn_tracking.rgbd.shot import Shot
from cairn_tracking.told_depths import tell_depths
from cairn_tracking.tracks import Tracks

_MIN_POINTS = 150
_MIN_KNOWN_SHARE = 0.05
_LONGEST_SKIP_NS = 450_000_000
_MOVED_PX = 0.2
_NOTABLE_STALLS = 5
_MIN_AGREEING = 0.4
_KEPT_KEYFRAMES = 12  # for which a point stays once it is out of view or hidden
_UNSEEN = 7  # the column that counts them
_SAME_SIGMAS, _SAME_SHARE = 3.0, 0.005
_SUPERSEDED = 2.0  # times as noisy as what the frame now measures there
_SCREENING = 0.85  # of a point's depth; what is nearer hides it
_MIN_PROVEN = 1000  # points that two keyframes agree on
_YOUNG_SIGMA = 0.015  # as a share of the typical depth
_SCREEN_RAD = 0.08  # round a corner
_MIN_COSINE = 0.2
_FRESH_SHARE = 0.75  # of the points that fell on the last keyframe


class DepthCamera:
    def __init__(self, camera: Camera):
        self._camera = camera
        self.shot: Shot
        self._typical_m = math.inf  # the depth of the last keyframe
        self.noise = 0.0  # of a usual pair of ICP's, as a share of its depth
        self._last: Frame | None = None  # that had depth
        self._stamp_ns = self._stalls = 0
        self._stalled = False
        self._held = False  # whether the last alignment left no direction free
        self.forget()

    def forget(self) -> None:
        self._points = np.empty((0, 8))  # in the last keyframe's camera
        self._model = np.empty((0, 7))
        self._hidden = self._seen = np.empty((0, 2))  # those in its view, on its plane z = 1
        self._most_pairs = self._pairs = 0.0

    def take(self, frame: Frame, mask: bytes, tracks: Tracks) -> None:
        """A stalled driver repeats its last image, and the other of the two gives that away."""
        if frame.depth and self._last and self._last.depth:
            same_depth = np.array_equal(self._last.depth.depth_m[::8], frame.depth.depth_m[::8])
            # Along a flat wall a flawless depth repeats too, so only relief proves a stall.
            moved = self._held and 2 * int(np.sum(tracks.table["step_px"] > _MOVED_PX)) > len(tracks)
            self._stalled = same_depth and (moved or self._stalled)
            if self._stalled:
                frame, self._stalls = replace(frame, depth=None), self._stalls + 1
            elif not same_depth and np.array_equal(self._last.grey[::8], frame.grey[::8]):
                self._stalls += bool(frame.grey.any())
                tracks.end(tracks.table["id"])
        self.shot, self._stamp_ns = Shot(frame, self._camera, mask), frame.stamp_ns
        self._last = self._last if self.shot.empty else frame

    def warnings(self) -> list[str]:
        stalled = (
            f"The depth or colour camera repeated its last image {self._stalls} times. Check its driver."
        )
        return [stalled] * (self._stalls >= _NOTABLE_STALLS)

    @property
    def sees_enough(self) -> bool:
        """To start from."""
        return len(icp.points_of(self.shot.as_taken)) >= _MIN_POINTS

    @property
    def stale(self) -> bool:
        """Whether the frame has left much of the map behind, or has depth again where the map has none."""
        if self._pairs < _MIN_POINTS / 2:
            return self.sees_enough
        return self._pairs < _FRESH_SHARE * self._most_pairs

    @property
    def skipped(self) -> bool:
        """Whether the frame has no depth, though one of the next most likely will."""
        return self._last is not None and 0 < self._stamp_ns - self._last.stamp_ns < _LONGEST_SKIP_NS

    def align(self, keyframe_from_camera: Pose, covariance: np.ndarray) -> icp.Alignment | None:
        """Both poses are the camera's at the photo. None if too little of the map agrees."""
        photo_from_depth = self.shot.photo_from_depth
        found = icp.align(
            self.shot.as_taken, self._model, keyframe_from_camera @ photo_from_depth, covariance
        )
        self._pairs = found.overlap * len(self._model)
        self._most_pairs = max(self._most_pairs, self._pairs)
        if found.agreeing < _MIN_AGREEING or found.agreeing * self._pairs < _MIN_POINTS / 2:
            return None
        self._held = not found.free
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
        mostly_unknown = len(known_m) < _MIN_KNOWN_SHARE * sensed.depth_m.size
        self._typical_m = math.inf if mostly_unknown else float(np.median(known_m[::17]))

    def add_keyframe(self, keyframe_from_camera: Pose) -> None:
        """The points move into this frame's camera, and it fills the cells of its grid that have none."""
        sensed, points = self.shot.on_time, self._points.copy()
        camera_from_keyframe = invert(keyframe_from_camera)
        points[:, icp.POSITION] = transform_points(camera_from_keyframe, points[:, icp.POSITION])
        points[:, icp.NORMAL] = points[:, icp.NORMAL] @ keyframe_from_camera[:3, :3]
        new = np.pad(icp.points_of(sensed), ((0, 0), (0, 1)))
        cells, seen, hidden = _judge(points, sensed)
        # What has come between the camera and the map may be a passer-by, so for a while it is not mapped.
        self._hidden, self._seen = (points[rows, :2] / points[rows, 2:3] for rows in (hidden, seen))
        points[:, _UNSEEN] = (points[:, _UNSEEN] + 1) * ~seen
        waiting = points[((cells < 0) | hidden) & (points[:, _UNSEEN] <= _KEPT_KEYFRAMES)]
        new = new[~np.isin(_cells(new[:, icp.POSITION], sensed.view)[0], cells[hidden])]
        points = np.concatenate([points[seen], new])
        firsts = np.unique(_cells(points[:, icp.POSITION], sensed.view)[0], return_index=True)[1]
        self._points = np.concatenate([points[firsts], waiting])
        self._model = self._points[:, :_UNSEEN].copy()
        if (proven := np.count_nonzero(seen)) > _MIN_PROVEN:  # the new ones may be moving
            young = np.flatnonzero(firsts >= proven)
            self._model[young, icp.SIGMA] += _YOUNG_SIGMA * np.median(points[:, 2])
        self._most_pairs = self._pairs = 0.0

    def screens(self, points: np.ndarray) -> np.ndarray:
        """Which of the newest keyframe's (N, 2) points on the plane z = 1 lie among the map's hidden ones."""
        hidden, seen = (
            KDTree(rays, balanced_tree=False).query_ball_point(points, _SCREEN_RAD, return_length=True)
            for rays in (self._hidden, self._seen)
        )
        return hidden > seen


def _cells(points_m: np.ndarray, view: Pinhole) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each point's cell of the grid, or -1 out of view; then its row and column."""
    step, (u, v, z) = icp.grid_step(view), view.matrix @ points_m.T
    columns, rows = np.rint(np.array([u, v]) / np.maximum(z, 1e-3)).astype(int)
    inside = (z > 0) & (columns >= 0) & (columns < view.width) & (rows >= 0) & (rows < view.height)
    return np.where(inside, rows // step * view.width + columns // step, -1), rows * inside, columns * inside


def _judge(points: np.ndarray, sensed: SensedDepth) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each point's cell; whether it is in view and still good; and whether something hides it.

    It is no longer good if the frame sees through it, sees it edge-on or measures it much better.
    """
    cells, rows, columns = _cells(points[:, icp.POSITION], sensed.view)
    depth_m, sigma_m = sensed.depth_m[rows, columns], sensed.sigma_m[rows, columns]
    positions_m, own_m = points[:, icp.POSITION], points[:, icp.SIGMA]
    cosines = -(positions_m * points[:, icp.NORMAL]).sum(axis=1) / np.linalg.norm(positions_m, axis=1)
    gate_m = _SAME_SIGMAS * np.hypot(own_m, sigma_m) + _SAME_SHARE * depth_m
    same = np.abs(depth_m - points[:, 2]) * cosines < gate_m
    good = (cosines > _MIN_COSINE) & same & (own_m < _SUPERSEDED * sigma_m + 1e-3 * depth_m)
    hidden = ~same & (depth_m > 0) & (depth_m < _SCREENING * points[:, 2])
    return cells, (cells >= 0) & ((depth_m == 0) | good), (cells >= 0) & hidden
