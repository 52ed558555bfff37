"""Surfels to a wall's height field. Lengths are in cells, whose centres lie on integers; rows run up."""

from typing import NamedTuple

import cv2
import numpy as np

from cairn_core.jit import kernel

_REACH_RADII = 2.4
_MIN_FACING = 0.3  # what is steeper is the side of a step, and has no height of its own
_SQUARELY = 0.4
_SHEET_RADII = 1.2  # surfels this near each other in depth are averaged
_BAND = 48
_MIN_COVER = 0.25  # of the usual


class Splat(NamedTuple):
    front: np.ndarray  # (H, W) float32: the height of the nearest sheet; NaN where there is none
    back: np.ndarray  # of the farthest, which is the same unless something stands off the wall
    guessed: np.ndarray  # a mask of where the network's surfels outweigh the measured ones


def splat(surfels: np.ndarray, cell_m: float, shape: tuple[int, int], gap: float) -> Splat:
    """`surfels` are in the wall's frame. Sheets that are `gap` apart have air between them."""
    which = np.flatnonzero(surfels["normal"][:, 2] > _MIN_FACING)
    which = which[np.argsort(-surfels["position_m"][which, 2], kind="stable")]
    disks = np.column_stack(
        [
            surfels["position_m"][which] / cell_m - (0.5, 0.5, 0.0),
            np.clip(surfels["radius_m"][which] / cell_m, 0.8, 20.0),
            surfels["normal"][which, 2],
        ]
    ).astype(np.float32)
    nothing = np.zeros(shape, np.float32)
    cover = _sheet(disks, nothing, False)
    guessed = _sheet(disks[surfels["inferred"][which] > 0], nothing, False) > cover / 2
    rounded = _sheet(disks, _needed(cover, cover, 0.6), True)
    # Stereo tilts the side of a step towards the camera, so only what faces squarely may place one.
    disks[:, 4] = (np.maximum(disks[:, 4] - _SQUARELY, 0) / (1 - _SQUARELY)) ** 1.5
    # A stray from a far look has a wide disk and few views, and must not hide the finer wall behind it.
    seen, radii = _sheet(disks, nothing, False), disks[:, 3]
    disks[:, 4] *= np.minimum(np.median(radii) / radii, 1) ** 2 * np.clip(
        surfels["views"][which] / 4, 0.25, 1
    )
    needed = _needed(seen, _sheet(disks, nothing, False), 1.2)
    front, back = _sheet(disks, needed, True), _sheet(disks[::-1].copy(), needed, True)
    # But a round column has a right to its flanks, and a roof to its slope.
    columns = cv2.dilate(cv2.erode((front - back > gap).view(np.uint8), np.ones((25, 5))), np.ones((75, 41)))
    flanks = (rounded - front > gap) & (columns > 0) | np.isnan(front)
    flanks = cv2.morphologyEx((flanks & np.isfinite(rounded)).view(np.uint8), cv2.MORPH_OPEN, np.ones((9, 3)))
    return Splat(np.where(flanks, rounded, front), back, guessed)


def _needed(seen: np.ndarray, cover: np.ndarray, opaque: float) -> np.ndarray:
    """Half of the cover lies on either side of an edge, so the nearer side is not fattened by its disks.

    Where one sheet lies over another, `opaque` times the usual cover counts as the whole.
    """
    if not cover.any():
        return np.full_like(cover, np.inf)
    least, most = (share * np.median(c[c > 0][::7]) for share, c in ((_MIN_COVER, seen), (opaque, cover)))
    return np.where(seen > least, np.minimum(cover, most) / 2, np.float32(np.inf))


@kernel
def _sheet(disks: np.ndarray, needed: np.ndarray, heights: bool) -> np.ndarray:
    """Each cell's cover; or with `heights`, the mean height of the sheet at which that reaches `needed`."""
    rows, columns = needed.shape
    cover, sums = np.zeros((rows, columns), np.float32), np.zeros((rows, columns), np.float32)
    level = np.full((rows, columns), np.nan, np.float32)
    ys, reaches = disks[:, 1].copy(), np.float32(_REACH_RADII) * disks[:, 3]
    for first in range(0, rows, _BAND):  # the disks come by height, so only a band's cells stay in the cache
        last = min(first + _BAND, rows)
        near = disks[np.flatnonzero(np.abs(ys - (first + last - 1) / 2) < _BAND / 2 + reaches)]
        for averaging in range(1 + heights):
            cover[first:last] = 0
            for i in range(len(near)):
                x, y, z, radius, facing = near[i, 0], near[i, 1], near[i, 2], near[i, 3], near[i, 4]
                reach, thickness = np.float32(_REACH_RADII) * radius, np.float32(_SHEET_RADII) * radius
                for row in range(max(int(np.ceil(y - reach)), first), min(int(y + reach) + 1, last)):
                    spare = reach * reach - (np.float32(row) - y) ** 2
                    half = np.sqrt(abs(spare))
                    for at in range(max(int(np.ceil(x - half)), 0), min(int(x + half) + 1, columns)):
                        cell = np.uint64(row), np.uint64(at)
                        weight = facing * ((spare - (np.float32(at) - x) ** 2) / reach**2) ** 2
                        if not averaging:
                            if cover[cell] < needed[cell] <= cover[cell] + weight:
                                level[cell] = z
                            cover[cell] += weight
                        elif abs(z - level[cell]) < thickness:
                            cover[cell] += weight
                            sums[cell] += weight * z
    return sums / cover if heights else cover
