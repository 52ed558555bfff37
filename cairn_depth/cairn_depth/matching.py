"""The cost of each candidate depth at each pixel: census plus brightness, over all neighbours.

Candidates are whole-numbered labels, and each pixel has its own run of them, so a volume is one flat array:
pixel i owns `starts[i]:starts[i + 1]`, the first of which is label `low[i]`.
"""

from typing import Any

import cv2
import numpy as np
from numba.extending import intrinsic

from cairn_core.jit import kernel
from cairn_depth.parallax import Neighbour, warp_of
from cairn_depth.photo import Photo

UNSEEN_COST = 11  # between a match and a mismatch, so that leaving a neighbour's view is no gain
_MAX_BRIGHTNESS_COST = 6


def match(
    photo: Photo,
    neighbours: list[Neighbour],
    level: int,
    plane: np.ndarray,
    offsets: np.ndarray,
    low: np.ndarray,
    starts: np.ndarray,
) -> np.ndarray:
    """The volume of costs. `offsets` gives each label's inverse depth relative to the plane."""
    view, grey = photo.views[level], photo.grey[level]
    margin = view.width >> max(4 - level, 1)  # what stands off the plane is seen outside the frame
    width, height = view.width + 2 * margin, view.height + 2 * margin
    codes = np.empty((len(neighbours), height, width), np.uint32)
    columns = np.empty((len(neighbours), view.width, len(offsets)), np.uint32)
    rows = np.empty((len(neighbours), view.height, len(offsets)), np.uint32)
    for i, neighbour in enumerate(neighbours):
        homography, epipole = warp_of(neighbour, view, level, plane)
        homography = homography @ [[1, 0, -margin], [0, 1, -margin], [0, 0, 1]]
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        warped = cv2.warpPerspective(neighbour.photo.grey[level], homography, (width, height), flags=flags)
        gain = exposure_gain(grey, warped[margin:-margin, margin:-margin])
        codes[i] = census(cv2.convertScaleAbs(warped, alpha=gain))
        _tabulate(columns[i], offsets, epipole[0], epipole[2], margin, 1)
        _tabulate(rows[i], offsets, epipole[1], epipole[2], margin, width)
    return costs(census(grey), codes.reshape(len(neighbours), -1), columns, rows, low, starts)


def exposure_gain(grey: np.ndarray, warped: np.ndarray) -> float:
    """What brings the warped neighbour to the reference's brightness."""
    ours, theirs = grey[::5, ::5].ravel(), warped[::5, ::5].ravel()
    both = (ours > 8) & (theirs > 8)
    ratios = ours[both] / theirs[both]
    return float(np.partition(ratios, len(ratios) // 2)[len(ratios) // 2]) if len(ratios) else 1.0


@kernel
def _tabulate(
    table: np.ndarray, offsets: np.ndarray, towards: float, zoom: float, margin: int, stride: int
) -> None:
    """Where each label takes each column, or row, in the warped neighbour; its rim stands for outside."""
    last = table.shape[0] + 2 * margin - 1
    for at in range(table.shape[0]):
        for label in range(len(offsets)):
            moved = (at + offsets[label] * towards) / max(1.0 + offsets[label] * zoom, 1e-3)
            table[at, label] = int(min(max(moved + margin + 0.5, 0.0), last)) * stride


@kernel
def census(grey: np.ndarray) -> np.ndarray:
    """Brightness in the top byte; below it, which of the 24 pixels around are darker. The rim is 0."""
    height, width = grey.shape
    codes = np.zeros((height, width), np.uint32)
    for y in range(2, height - 2):
        out, centre = codes[y, 2:], grey[y, 2:]
        for x in range(width - 4):
            out[x] = centre[x]
        for tap in range(25):
            if tap != 12:
                other = grey[y - 2 + tap // 5, tap % 5 :]
                for x in range(width - 4):
                    out[x] = (out[x] << 1) | (other[x] < centre[x])
    return codes


@intrinsic
def _count_bits(_context: Any, bits: Any) -> Any:
    return bits(bits), lambda _, builder, __, arguments: builder.ctpop(arguments[0])


@kernel
def costs(
    own: np.ndarray,
    codes: np.ndarray,
    columns: np.ndarray,
    rows: np.ndarray,
    low: np.ndarray,
    starts: np.ndarray,
) -> np.ndarray:
    """The mean over all neighbours plus the two best, since a point may be hidden from the others."""
    height, width = own.shape
    count = len(codes)
    share = 512 // count
    volume = np.empty(starts[-1], np.uint8)
    for y in range(height):
        for x in range(width):
            code, label = np.int64(own[y, x]), np.uint64(low[y, x])
            for at in range(starts[y * width + x], starts[y * width + x + 1]):
                total, best, second = 0, 99, 99
                for i in range(count):
                    other = np.int64(codes[i, rows[i, y, label] + columns[i, x, label]])
                    cost = _count_bits((code ^ other) & 0xFFFFFF)
                    cost += min(abs((code >> 24) - (other >> 24)) >> 2, _MAX_BRIGHTNESS_COST)
                    cost = cost if other >> 24 else UNSEEN_COST
                    total, best, second = total + cost, min(best, cost), min(second, max(best, cost))
                pair = best + (second if count > 1 else best)
                volume[at] = pair + (total * share >> 8) if code >> 24 else 4 * UNSEEN_COST
                label += np.uint64(1)
    return volume
