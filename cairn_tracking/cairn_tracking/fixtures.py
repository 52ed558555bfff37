"""Finding what is fixed to the camera: edges that keep their pixels while the scene flows past.

That alone is true of a cornice along a row, and of the horizon. So an edge must also have stayed while the
camera turned across it, which moves everything in the world however far; and a part must reach in from the
picture's border and have such edges in two directions.
"""

from collections import deque
from typing import NamedTuple

import cv2
import numpy as np

from cairn_core.camera import Camera
from cairn_tracking.tracks import MAX_RAY, pixels_by_point

# Lengths are in pixels of the small pictures that it is shown, of about 160 x 120.
_LEAST_VIEWS, _MOST_VIEWS = 6, 14
_APART_PX = 1.5
_FAINT_SLOPE = 3.0  # grey levels a pixel
_STEADY, _GONE = 0.7, 0.3  # the length of an edge's mean direction
_SHOWN = 0.75  # of it, in a view that has the edge's crest on that very pixel
_AROUND = np.ones((3, 3), np.uint8)
_CROSSED_PX = 2.5
_GAP_PX = 9  # between the two sides of a leg
_RIM_PX = 8
_LEAST_EDGE_PX = 30
_LEAST_SECOND_DIRECTION = 0.08


class _View(NamedTuple):
    time_s: float
    shift_px: np.ndarray
    world_from_camera: np.ndarray
    directions: np.ndarray  # (2, pixels) of the slope; shorter than 1 if faint, or off an edge's crest


class Fixtures:
    def __init__(self, camera: Camera):
        """`camera` is that of the small pictures."""
        self._camera, self._shape = camera, (camera.pinhole.height, camera.pinhole.width)
        self._views: deque[_View] = deque(maxlen=_MOST_VIEWS)
        self._total = np.zeros((2, self._shape[0] * self._shape[1]), np.float32)
        self._proven = np.zeros(self._total.shape[1], bool)

    def is_new(self, shift_px: np.ndarray) -> bool:
        """Whether the scene, having flowed so far in all, lies elsewhere than in every view so far."""
        return all(np.hypot(*(view.shift_px - shift_px)) > _APART_PX for view in reversed(self._views))

    def add(
        self, grey: np.ndarray, time_s: float, shift_px: np.ndarray, world_from_camera: np.ndarray
    ) -> None:
        slopes = np.array(cv2.spatialGradient(grey), np.float32).reshape(2, -1)  # eight times the slope
        steepest = cv2.dilate((slopes[0] ** 2 + slopes[1] ** 2).reshape(self._shape), _AROUND).ravel()
        directions = slopes / np.sqrt(steepest + np.float32(8 * _FAINT_SLOPE) ** 2)
        self._total += (
            directions - self._views[0].directions if len(self._views) == _MOST_VIEWS else directions
        )
        self._views.append(_View(time_s, shift_px, world_from_camera, directions))

    def find(self) -> np.ndarray:
        """(H, W): whether each pixel shows a part of the rig. What was found stays until its edges go."""
        if len(self._views) >= _LEAST_VIEWS:
            steadiness = np.sqrt(self._total[0] ** 2 + self._total[1] ** 2) / len(self._views)
            self._proven &= steadiness > _GONE
            if len(steady := np.flatnonzero((steadiness > _STEADY) & ~self._proven)):
                self._proven[steady] = self._crossed_px(steady) > _CROSSED_PX
        return self._parts() if self._proven.sum() >= _LEAST_EDGE_PX else np.zeros(self._shape, bool)

    def _normals(self, edges: np.ndarray) -> np.ndarray:
        return (self._total[:, edges] / np.hypot(*self._total[:, edges])).T

    def _crossed_px(self, edges: np.ndarray) -> np.ndarray:
        """How far turning would have moved each edge across itself, between the views that show it."""
        points = self._camera.unproject(np.column_stack(np.divmod(edges, self._shape[1])[::-1]))
        within, points = np.hypot(*points.T) < MAX_RAY, points.clip(-MAX_RAY, MAX_RAY)  # not a fisheye's rim
        normals, rays = self._normals(edges), np.column_stack([points, np.ones(len(points))])
        across = np.einsum("ni,nij->nj", normals, pixels_by_point(self._camera, points))
        across = np.column_stack([across, -np.sum(across * points, axis=1)])
        turns = self._views[-1].world_from_camera.T @ np.array([v.world_from_camera for v in self._views])
        moved_px = turns.reshape(-1, 9) @ (across[:, :, None] * rays[:, None]).reshape(-1, 9).T
        directions = np.array([view.directions[:, edges] for view in self._views])
        shown = np.einsum("vin,ni->vn", directions, normals) > _SHOWN
        times_s = np.array([view.time_s - self._views[0].time_s for view in self._views])
        return np.where(within, _wobble(moved_px, times_s, shown), 0.0)

    def _parts(self) -> np.ndarray:
        disk = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (_GAP_PX, _GAP_PX))
        grown = cv2.dilate(self._proven.reshape(self._shape).view(np.uint8), disk)
        count, labels, boxes, _ = cv2.connectedComponentsWithStats(grown)
        edges = np.flatnonzero(self._proven)
        part, (x, y) = labels.ravel()[edges], self._normals(edges).T
        size, cosines, sines = (np.bincount(part, w, count) for w in (None, x * x - y * y, 2 * x * y))
        cornered = size - np.hypot(cosines, sines) > 2 * _LEAST_SECOND_DIRECTION * size
        gaps_px = np.hstack([boxes[:, :2], self._shape[::-1] - boxes[:, :2] - boxes[:, 2:4]])
        kept = (size >= _LEAST_EDGE_PX) & cornered & (gaps_px.min(axis=1) < _RIM_PX)
        narrower = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (_GAP_PX - 2, _GAP_PX - 2))
        return cv2.erode(kept[labels].view(np.uint8), narrower) > 0


def _wobble(moved_px: np.ndarray, times_s: np.ndarray, shown: np.ndarray) -> np.ndarray:
    """Each column's range over the rows that are `shown`, less its trend.

    A steady turn proves nothing: it may be the gyro's bias, or an orbit that holds its subject still.
    """
    since_s = shown * (times_s[:, None] - times_s @ shown / np.maximum(shown.sum(axis=0), 1))
    moved_px = moved_px - since_s * (since_s * moved_px).sum(axis=0) / (np.square(since_s).sum(axis=0) + 1e-9)
    # The second farthest each way: something else may have lain there once.
    low, high = (np.sort(np.where(shown, way * moved_px, np.inf), axis=0)[1] for way in (1, -1))
    return -high - low
