"""Which parts of a wall's plane the cameras have looked at."""

import numpy as np

from cairn_core.camera import Pinhole
from cairn_core.geometry import Pose, invert
from cairn_core.walls import Wall

_USABLE = 0.97  # of a photo's width and height: its rim gives no depth
_MAX_SLANT = 1.5  # the tangent of the angle off the wall's normal, beyond which a look is a glance
_FARTHEST = 2.0  # in the wall's usual viewing distances
_MAX_CAMERAS = 600


def count_looks(
    wall: Wall, map_from_camera: Pose, view: Pinhole, x_m: np.ndarray, y_m: np.ndarray
) -> np.ndarray:
    """(len(y_m), len(x_m)): how many cameras had that point of the plane in view. `x_m` ascends."""
    cameras = invert(wall.map_from_wall) @ map_from_camera
    off_m = -cameras[:, 2, 3]
    cameras = cameras[(off_m > 0) & (off_m < _FARTHEST * wall.distance_m) & (cameras[:, 2, 2] > 0)]
    every = 1 + len(cameras) // _MAX_CAMERAS
    cameras = cameras[::every]
    # Each limit of a view is a plane through the camera. It cuts every row of the wall at one x.
    inward = np.concatenate(
        [_frustum(view) @ cameras[:, :3, :3].swapaxes(1, 2), np.tile(_slants(), (len(cameras), 1, 1))], axis=1
    )
    at_x0 = inward[..., 1:2] * y_m - inward @ cameras[:, :3, 3:]
    slope = np.where(np.abs(inward[..., :1]) < 1e-9, 1e-9, inward[..., :1])
    cuts_m = -at_x0 / slope
    first = np.searchsorted(x_m, np.where(slope > 0, cuts_m, -np.inf).max(1))
    last = np.maximum(np.searchsorted(x_m, np.where(slope < 0, cuts_m, np.inf).min(1)), first)
    width = len(x_m) + 1
    starts, ends = (
        np.bincount((columns + width * np.arange(len(y_m))).ravel(), minlength=width * len(y_m))
        for columns in (first, last)
    )
    return every * (starts - ends).reshape(-1, width).cumsum(1)[:, :-1]


def _frustum(view: Pinhole) -> np.ndarray:
    left, right = _USABLE * view.cx / view.fx, _USABLE * (view.width - view.cx) / view.fx
    top, bottom = _USABLE * view.cy / view.fy, _USABLE * (view.height - view.cy) / view.fy
    return np.array([[1, 0, left], [-1, 0, right], [0, 1, top], [0, -1, bottom]])


def _slants() -> np.ndarray:
    return np.array([[1, 0, _MAX_SLANT], [-1, 0, _MAX_SLANT], [0, 1, _MAX_SLANT], [0, -1, _MAX_SLANT]])
