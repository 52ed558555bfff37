"""The nearest triangle along each of a projector's beams."""

import numpy as np

from cairn_core.geometry import invert, transform_points
from cairn_core.jit import kernel
from cairn_export.projection.projector import Projector


class Beams:
    def __init__(self, projector: Projector, vertices_m: np.ndarray, triangles: np.ndarray):
        self._size_px, self._triangles = projector.size_px, triangles
        # A pixel's column and row, each times its depth; and that depth.
        self._corners = (
            transform_points(invert(projector.model_from_projector), vertices_m) @ projector.view.matrix.T
        )

    def cast(self, right_px: float = 0.0, down_px: float = 0.0) -> tuple[np.ndarray, np.ndarray]:
        """Through that place in each pixel: the triangle, and one over its depth.

        The triangle is -1 where there is none, or where the beam meets the back of one.
        """
        width, height = self._size_px
        hits, nearness = np.full((height, width), -1, np.int32), np.zeros((height, width), np.float32)
        _cast(self._corners - self._corners[:, 2:] * (right_px, down_px, 0), self._triangles, hits, nearness)
        return hits, nearness


@kernel
def _cast(corners: np.ndarray, triangles: np.ndarray, hits: np.ndarray, nearness: np.ndarray) -> None:
    """In homogeneous coordinates, so a triangle that reaches behind the lens needs no clipping."""
    height, width = hits.shape
    edges = np.empty((3, 3))
    for index in range(len(triangles)):
        left, top, right, bottom, behind = np.inf, np.inf, -np.inf, -np.inf, 0
        for k in range(3):
            ax, ay, az = _corner(corners, triangles[index, (k + 1) % 3])
            bx, by, bz = _corner(corners, triangles[index, (k + 2) % 3])
            edges[k, 0], edges[k, 1], edges[k, 2] = ay * bz - az * by, az * bx - ax * bz, ax * by - ay * bx
            behind += az <= 0
            left, right = min(left, ax / az), max(right, ax / az)
            top, bottom = min(top, ay / az), max(bottom, ay / az)
        x, y, z = _corner(corners, triangles[index, 0])
        volume = x * edges[0, 0] + y * edges[0, 1] + z * edges[0, 2]
        if behind == 3 or volume == 0:
            continue
        if behind:
            left, top, right, bottom = 0.0, 0.0, width - 1.0, height - 1.0
        for row in range(int(min(max(top, 0.0), height)), int(max(min(bottom + 1, height), 0.0))):
            for column in range(int(min(max(left, 0.0), width)), int(max(min(right + 1, width), 0.0))):
                a = (edges[0, 0] * column + edges[0, 1] * row + edges[0, 2]) / volume
                b = (edges[1, 0] * column + edges[1, 1] * row + edges[1, 2]) / volume
                c = (edges[2, 0] * column + edges[2, 1] * row + edges[2, 2]) / volume
                near = a + b + c
                if min(a, b, c) >= -1e-7 * near and near > nearness[row, column]:
                    nearness[row, column], hits[row, column] = near, index if volume < 0 else -1


@kernel
def _corner(corners: np.ndarray, vertex: int) -> tuple[float, float, float]:
    """Unpacking the row would make an array of it each time."""
    return corners[vertex, 0], corners[vertex, 1], corners[vertex, 2]
