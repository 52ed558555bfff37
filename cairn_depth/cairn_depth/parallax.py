"""Plane plus parallax: depth is sought as an offset, in inverse depth, from the scene's main plane.

A neighbour warped through that plane loses its rotation and foreshortening, and what is left is a shift
towards or away from the epipole. That holds for forward motion as well as sideways, with no rectification.
A plane is the (3,) vector whose product with a ray (x, y, 1) is the inverse depth, in 1/m.
"""

from typing import NamedTuple

import cv2
import numpy as np

from cairn_core.camera import Pinhole
from cairn_core.geometry import Pose
from cairn_depth.photo import Photo

PARALLAX_BY_AXIS = (1.0, 1.0, 0.45)  # a move along the optical axis gives less than half as much

_TRIALS = 48


class Neighbour(NamedTuple):
    photo: Photo
    from_reference: Pose


def warp_of(neighbour: Neighbour, view: Pinhole, level: int, plane: np.ndarray) -> tuple[np.ndarray, ...]:
    """H and e such that the neighbour sees the reference's pixel p at H (p + offset e)."""
    rotation, translation = neighbour.from_reference[:3, :3], neighbour.from_reference[:3, 3]
    through_plane = rotation + np.outer(translation, plane)
    homography = neighbour.photo.views[level].matrix @ through_plane @ np.linalg.inv(view.matrix)
    return homography, view.matrix @ cv2.solve(through_plane, translation[:, None].copy())[1].ravel()


def baseline_m(neighbour: Neighbour) -> float:
    """The sideways move that would give as much parallax."""
    centre = neighbour.from_reference[:3, 3] @ neighbour.from_reference[:3, :3]
    return float(np.linalg.norm(centre * PARALLAX_BY_AXIS))


def plane_image(plane: np.ndarray, view: Pinhole) -> np.ndarray:
    across = plane[0] * (np.arange(view.width) - view.cx) / view.fx
    down = plane[1] * (np.arange(view.height) - view.cy) / view.fy + plane[2]
    return across.astype(np.float32) + down.astype(np.float32)[:, None]


def trial_planes(
    rays: np.ndarray, inverse_depth: np.ndarray, count: int, rng: np.random.Generator
) -> np.ndarray:
    """(count, 3), each through three of the points at random."""
    triples = rng.integers(len(rays), size=(count, 3))
    return (np.linalg.pinv(rays[triples]) @ inverse_depth[triples, None])[..., 0]


def main_plane(inverse_depth: np.ndarray, trusted: np.ndarray, view: Pinhole, within: float) -> np.ndarray:
    """The plane that most trusted pixels lie on, to `within`, or one that faces the camera if none does."""
    rows, columns = (axis[:: 1 + len(axis) // 500] for axis in np.nonzero(trusted))
    values = inverse_depth[rows, columns].astype(float)
    rays = view.rays(rows, columns)
    planes = trial_planes(rays, values, _TRIALS, np.random.default_rng(0))
    # A floor, seen at a grazing angle, would shear everything that stands on it.
    planes = planes[np.hypot(planes[:, 0], planes[:, 1]) < 1.8 * planes[:, 2]]
    planes = np.vstack([planes, [0.0, 0.0, np.median(values)]])
    on_plane = np.abs(planes @ rays.T - values) < within
    best = on_plane[on_plane.sum(1).argmax()]
    if best.sum() < max(10, len(values) / 4):
        return planes[-1]
    return np.linalg.lstsq(rays[best], values[best], rcond=None)[0]
