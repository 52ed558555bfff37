"""Runs of rows that are culled together, so that a photo's cost follows what it shows, not the map's size."""

import numpy as np

from cairn_core.camera import Pinhole
from cairn_core.geometry import Pose
from cairn_core.surfels import boxes_in_view

_ROWS = 256
_MARGIN_RADII = 3.0  # round a span's centres, for its disks and for their moves in one round


class Spans:
    def __init__(self, centres_m: np.ndarray, radii_m: np.ndarray):
        starts = np.arange(0, len(radii_m), _ROWS)
        self._spans = np.column_stack([starts, np.minimum(starts + _ROWS, len(radii_m))])
        margins_m = _MARGIN_RADII * np.maximum.reduceat(radii_m, starts)[:, None]
        low_m, high_m = np.minimum.reduceat(centres_m, starts), np.maximum.reduceat(centres_m, starts)
        self._boxes = np.stack([low_m - margins_m, high_m + margins_m], axis=1)

    def in_view(self, camera_from_map: Pose, view: Pinhole) -> np.ndarray:
        """(S, 2): the first row of each, and the one past its last."""
        return self._spans[boxes_in_view(self._boxes, camera_from_map[None], view)]

    def rows_in_view(self, camera_from_map: Pose, view: Pinhole) -> np.ndarray:
        spans = self.in_view(camera_from_map, view)
        rows = spans[:, :1] + np.arange(_ROWS)
        return rows[rows < spans[:, 1:]]
