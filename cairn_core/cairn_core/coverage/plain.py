"""Blank wall beside or above what is mapped. It gives no depth, so only the photos tell it from the sky."""

from collections.abc import Callable
from itertools import product
from typing import NamedTuple

import cv2
import numpy as np

from cairn_core.camera import Camera, Pinhole
from cairn_core.geometry import Pose, invert
from cairn_core.images import decode_resized
from cairn_core.walls import Wall

THUMBNAIL = 64, 48

# Shares of the viewing distance.
_STEP, _REACH, _LEAST_SIDE = 1 / 25, 1.0, 0.15
_LEAST_M2 = 9.0  # anything smaller may be a pane
_MAX_STEPS = 300  # along a side
_MAX_PHOTOS = 24
_FACING = 0.7  # the least cosine between a camera's axis and the wall's normal
_EDGE_LEVELS, _WARM_LEVELS, _BLACK_LEVEL = 14, 10, 12
_OFF_HORIZON = 0.07  # a sine. From a height, the skyline lies a little below the level
_PLAIN, _UNSURE, _OTHER = 3, -1, -3  # a photo's vote on a spot


class Photos(NamedTuple):
    """Any of the flight's."""

    map_from_camera: Pose
    thumbnail: Callable[[int], np.ndarray]  # of a row: RGB, free of distortion, at the size THUMBNAIL


NO_PHOTOS = Photos(np.empty((0, 4, 4)), [].__getitem__)


class Plain(NamedTuple):
    mask: np.ndarray  # (H, W) bool
    corner_m: np.ndarray  # its top left, in the wall's frame
    step_m: float

    def corners_m(self) -> np.ndarray:
        """(N, 2): the top left and the bottom right of each cell that is set."""
        cells = np.argwhere(self.mask)[:, ::-1]
        return self.corner_m + self.step_m * np.concatenate([cells, cells + 1])

    def at(self, x_m: np.ndarray, y_m: np.ndarray) -> np.ndarray:
        """(len(y_m), len(x_m)), and a step wider, to meet the map."""
        mask = np.pad(cv2.dilate(self.mask.view(np.uint8), np.ones((3, 3), np.uint8)) > 0, 1)
        columns, rows = (
            (1 + (axis_m - low_m) // self.step_m).clip(0, count - 1).astype(int)
            for axis_m, low_m, count in zip((x_m, y_m), self.corner_m, mask.shape[::-1], strict=True)
        )
        return mask[rows][:, columns]


def thumbnail(photo: bytes, camera: Camera) -> np.ndarray:
    lens = camera.pinhole
    rgb = decode_resized(photo, (lens.width, lens.height), THUMBNAIL, colour=True)
    return camera.straightened(rgb, lens.resized(*THUMBNAIL))


def find_plain(wall: Wall, mapped_m: np.ndarray, box_m: np.ndarray, photos: Photos, view: Pinhole) -> Plain:
    """`mapped_m` are (N, 2) places on the wall, and `box_m` the top left and bottom right of their bulk."""
    low_m, high_m = box_m + _REACH * wall.distance_m * np.array([[-1, -1], [1, 0]])
    step_m = max(_STEP * wall.distance_m, float((high_m - low_m).max()) / _MAX_STEPS)
    width, height = np.ceil((high_m - low_m) / step_m).astype(int)
    cells = ((mapped_m - low_m) // step_m).astype(int)
    cells = cells[((cells >= 0) & (cells < [width, height])).all(1)]
    mapped = np.zeros((height, width), np.uint8)
    mapped[cells[:, 1], cells[:, 0]] = 1
    brush = np.ones((round(_LEAST_SIDE * wall.distance_m / step_m) | 1,) * 2, np.uint8)
    empty = cv2.morphologyEx(1 - mapped, cv2.MORPH_OPEN, brush)

    plane_from_cell = np.diag([step_m, step_m, 1.0])
    plane_from_cell[:2, 2] = low_m + step_m / 2
    votes = _poll(wall, empty, plane_from_cell, photos, view)
    plain = cv2.morphologyEx(empty * (votes > _PLAIN), cv2.MORPH_OPEN, brush)
    count, patches = cv2.connectedComponents(plain)
    beside = np.bincount(patches[cv2.dilate(mapped, brush, iterations=2) > 0], minlength=count) > 0
    kept = beside & (np.bincount(patches.ravel()) * step_m**2 >= _LEAST_M2)
    return Plain(kept.take(patches.astype(int)) & (plain > 0), low_m, step_m)


def _poll(
    wall: Wall, empty: np.ndarray, plane_from_cell: np.ndarray, photos: Photos, view: Pinhole
) -> np.ndarray:
    """The sum of the votes on each cell, of photos that show some that are empty."""
    camera_from_wall = invert(photos.map_from_camera) @ wall.map_from_wall
    before = invert(camera_from_wall)[:, 2, 3] < -_STEP * wall.distance_m
    rows = np.flatnonzero(before & (camera_from_wall[:, 2, 2] > _FACING))
    if not (len(rows) and view.width):  # a map that is only inferred comes with no lens
        return np.zeros(empty.shape)
    view = view.resized(*THUMBNAIL)
    pixel_from_cell = view.matrix @ camera_from_wall[rows][:, :3, [0, 1, 3]] @ plane_from_cell
    probes = [[u * view.width, v * view.height, 1] for u, v in product((0.2, 0.5, 0.8), repeat=2)]
    x, y, w = (np.linalg.inv(pixel_from_cell) @ np.transpose(probes)).astype(np.float32).swapaxes(0, 1)
    showing = np.flatnonzero(cv2.remap(empty, x / w, y / w, cv2.INTER_NEAREST).any(1))
    votes = np.zeros(empty.shape, np.float32)
    for at in showing[:: 1 + len(showing) // _MAX_PHOTOS]:
        ballot = _judged(photos.thumbnail(rows[at]), view, up=-camera_from_wall[rows[at], :3, 1])
        flags = cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP
        votes += cv2.warpPerspective(ballot, pixel_from_cell[at], empty.shape[::-1], flags=flags)
    return votes


def _judged(rgb: np.ndarray, view: Pinhole, up: np.ndarray) -> np.ndarray:
    """An area of one colour above the horizon is wall if it is warm, or reaches below the horizon too."""
    rays = view.rays(*np.ogrid[: view.height, : view.width])
    rise = rays @ up / np.linalg.norm(rays, axis=2)
    spread = cv2.morphologyEx(rgb, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
    even = (spread.max(2) < _EDGE_LEVELS) & (rgb.max(2) > _BLACK_LEVEL)  # black is what the lens did not see
    count, areas = cv2.connectedComponents(even.view(np.uint8), connectivity=4)
    sizes = np.maximum(np.bincount(areas.ravel(), minlength=count), 1)
    above, below, warmth = (
        np.bincount(areas.ravel(), values.ravel(), count) / sizes
        for values in (rise > _OFF_HORIZON, rise < -_OFF_HORIZON, rgb[..., 0].astype(int) - rgb[..., 2])
    )
    is_wall = (above > 0.05) & ((below > 0.05) | (warmth > _WARM_LEVELS))
    votes = np.select([is_wall, warmth < -_WARM_LEVELS], [_PLAIN, _OTHER], _UNSURE)
    return np.where(even, votes[areas], _OTHER).astype(np.float32)
