"""Masks that tell measured cells from those that only took their depth from next door."""

import cv2
import numpy as np

from cairn_core.jit import kernel
from cairn_depth.refinement import Refined

_MIN_LIKENESS = 0.45
_NOISE_LIKENESS = 0.4  # the search finds this much in pure noise
_NOISE_CONTRAST = 6.0  # grey levels squared
_HALO_CELLS = 6  # how far an outline lends its depth to the sky beside it
_CORNER_CELLS = 3
_SAME_COLOUR = 20  # summed over red, green and blue
_DEEPEST_SHARE = 0.9  # of the wall's distance; the mirror image of what is behind the camera lies deeper
_DEEPEST_M = 5.0  # a loggia is shallower
_WALL_SHARE = 0.1
_CUT_WINDOW_SHARE = 0.1
_MAX_SLOPE = 10.0  # the tangent of 84 degrees
_SPECKLE_CELLS = 40
_SPECKLE_LABELS = 0.75  # a larger step between two cells parts their islands


def confirmed(refined: Refined) -> np.ndarray:
    """Cells whose pattern two neighbours show at the measured depth, or the only neighbour there is."""
    return cv2.blur(refined.likeness, (3, 3)) > _MIN_LIKENESS


def blank(refined: Refined, rgb: np.ndarray) -> np.ndarray:
    """Sky and glass, up to their very edge, where a roof or a frame would lend them its depth."""
    noise = (cv2.blur(refined.likeness, (5, 5)) < _NOISE_LIKENESS) & (refined.contrast < _NOISE_CONTRAST)
    grown = cv2.erode(noise.view(np.uint8), np.ones((3, 3), np.uint8))
    return flood(flood(grown, rgb, _HALO_CELLS, _SAME_COLOUR), rgb, _CORNER_CELLS, _SAME_COLOUR) > 0


def behind_panes(inverse_depth: np.ndarray, keep: np.ndarray, wall: np.ndarray) -> np.ndarray:
    """What shows far behind an opening in the wall: a reflection, or a room. `wall` is its plane's image."""
    beyond = keep & (inverse_depth * (1 + np.maximum(_DEEPEST_SHARE, _DEEPEST_M * wall)) < wall)
    on_wall = keep & (np.abs(inverse_depth - wall) < _WALL_SHARE * wall)
    if not beyond.any() or 3 * np.count_nonzero(on_wall) < np.count_nonzero(keep):
        return np.zeros_like(keep)
    gaps = cv2.morphologyEx((beyond | ~keep).view(np.uint8), cv2.MORPH_OPEN, np.ones((3, 3), np.uint8))
    _, gap_of, boxes, _ = cv2.connectedComponentsWithStats(gaps, connectivity=4)
    corner, size, area = boxes[:, :2], boxes[:, 2:4], boxes[:, 4]
    borders = (corner == 0).sum(axis=1) + (corner + size == keep.shape[::-1]).sum(axis=1)
    # The picture's border may cut a window; the sky and what stands beside the building take up more.
    framed = (borders == 0) | ((borders == 1) & (area < _CUT_WINDOW_SHARE * keep.size))
    framed[0] = True  # too narrow for a gap
    return beyond & framed[gap_of]


def flying(inverse_depth: np.ndarray, focal_px: float) -> np.ndarray:
    """Cells that hang between a near surface and a far one, or lie on one that is seen edge-on."""
    cross = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))
    nearer, farther = cv2.dilate(inverse_depth, cross), cv2.erode(inverse_depth, cross)
    least_step = np.minimum(nearer - inverse_depth, inverse_depth - farther)
    return least_step > inverse_depth * (_MAX_SLOPE / focal_px)


def speckles(labels: np.ndarray, keep: np.ndarray) -> np.ndarray:
    """Small islands of depth, which are mostly mismatches."""
    gone = np.iinfo(np.int16).min
    sixteenths = np.where(keep, labels * 16, gone).astype(np.int16)
    return cv2.filterSpeckles(sixteenths, gone, _SPECKLE_CELLS, 16 * _SPECKLE_LABELS)[0] == gone


@kernel
def flood(mask: np.ndarray, rgb: np.ndarray, reach: int, tolerance: int) -> np.ndarray:
    """The mask, grown by up to `reach` pixels along rows and columns while the colour stays the same."""
    height, width = mask.shape
    grown = mask.copy()
    for y in range(height):
        for x in range(width):
            if not mask[y, x]:
                continue
            for dy, dx in ((0, 1), (0, -1), (1, 0), (-1, 0)):
                for step in range(1, reach + 1):
                    row, column = y + step * dy, x + step * dx
                    if not (0 <= row < height and 0 <= column < width) or mask[row, column]:
                        break
                    change = np.int64(0)
                    for channel in range(3):
                        change += abs(np.int64(rgb[row, column, channel]) - np.int64(rgb[y, x, channel]))
                    if change > tolerance:
                        break
                    grown[row, column] = 1
    return grown
