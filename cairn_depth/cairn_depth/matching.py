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


def _ctpop(_context: Any, bits: Any) -> Any:
    return bits(bits), lambda _, builder, __, arguments: builder.ctpop(arguments[0])


_count_bits: Any = intrinsic(_ctpop)


@kernel
def costs(
    own: np.ndarray,
    codes: np.ndarray,
    columns: np.ndarray,
    rows: np.ndarray,
    low: np.ndarray,
    starts: np.ndarray,
) -> np.ndarray:
    """Twice the mean over all neighbours, plus the two best, since a point may be hidden from the others.

    A whole image row is laid out flat and taken one neighbour at a time, so that the arithmetic vectorises.
    """
    height, width = own.shape
    count, longest = len(codes), width * columns.shape[2]
    volume = np.empty(starts[-1], np.uint8)
    ours, theirs = np.empty(longest, np.uint32), np.empty(longest, np.uint32)
    labels, entries = np.empty(longest, np.uint32), np.empty(longest, np.uint32)
    tally = np.empty((3, longest), np.int32)
    total, best, second, share = tally[0], tally[1], tally[2], np.int32(512 // count)
    for y in range(height):
        size = np.int64(0)
        for x in range(width):
            run = np.int64(starts[y * width + x + 1]) - np.int64(starts[y * width + x])
            for k in range(run):
                at, label = np.uint64(size + k), low[y, x] + k
                ours[at], labels[at], entries[at] = own[y, x], label, x * columns.shape[2] + label
            size += run
        for j in range(size):
            total[j], best[j], second[j] = 0, 99, 99
        for i in range(count):
            image, row_of, column_of = codes[i], rows[i, y], columns[i].ravel()
            for j in range(size):
                theirs[j] = image[row_of[labels[j]] + column_of[entries[j]]]
            for j in range(size):
                cost = _cost(ours[j], theirs[j])
                total[j] += cost
                best[j], second[j] = min(best[j], cost), min(second[j], max(best[j], cost))
        out = volume[starts[y * width] :]
        for j in range(size):
            out[j] = best[j] + (second[j] if count > 1 else best[j]) + (total[j] * share >> 8)
    return volume


@kernel
def _cost(ours: Any, theirs: Any) -> Any:
    """The casts keep numba from widening to 64 bits, which would halve the vectors."""
    a, b = np.int32(ours >> 24), np.int32(theirs >> 24)
    brighter, darker = (a, b) if a > b else (b, a)
    pattern = np.int32(_count_bits(np.uint32((ours ^ theirs) & 0xFFFFFF)))
    shade = min(np.int32(np.int32(brighter - darker) >> 2), np.int32(_MAX_BRIGHTNESS_COST))
    return np.int32(pattern + shade) if darker else np.int32(UNSEEN_COST)
