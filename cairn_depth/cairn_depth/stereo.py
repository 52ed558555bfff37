"""One photo against its neighbours: a depth and a sigma for each pixel that can be vouched for."""

import cv2
import numpy as np

from cairn_depth.parallax import Neighbour, plane_image
from cairn_depth.photo import DEPTH_LEVEL, Photo
from cairn_depth.refinement import Refined, refine
from cairn_depth.search import search

_FLOOR_LABELS = 0.06  # what poses and calibration leave, however good the texture
_MAX_SIGMA = 0.03  # as a share of the depth
_BLANK = 1.0  # a variance of brightness that noise alone can give
_SPECKLE_CELLS = 40


def measure(photo: Photo, neighbours: list[Neighbour], typical_m: float) -> tuple[np.ndarray, ...] | None:
    """Depth and sigma in metres at DEPTH_LEVEL, 0 where unknown; None if nothing matches."""
    estimate = search(photo, neighbours, typical_m)
    if estimate is None:
        return None
    refined, step = refine(photo, neighbours, estimate), np.float32(estimate.step)
    inverse_depth = plane_image(estimate.plane, photo.views[DEPTH_LEVEL]) + refined.labels * step
    sigma = step * np.sqrt(0.5 / (cv2.blur(refined.information, (3, 3)) + 1e-3) + _FLOOR_LABELS**2)
    keep = (refined.witnesses >= min(2, len(neighbours))) & (sigma < _MAX_SIGMA * inverse_depth)
    keep &= ~_sky(photo.grey[DEPTH_LEVEL], refined) & ~_flying(refined.labels)
    keep &= ~_speckles(refined.labels, keep)
    depth_m = np.divide(1, inverse_depth, out=np.zeros_like(inverse_depth), where=keep)
    return depth_m, sigma * depth_m * depth_m


def _sky(grey: np.ndarray, refined: Refined) -> np.ndarray:
    """Wide blank areas, up to their very edge, where the roof's outline would lend them its depth."""
    square = np.ones((3, 3), np.uint8)
    blank = cv2.morphologyEx((refined.contrast < _BLANK).view(np.uint8), cv2.MORPH_OPEN, square, iterations=3)
    near = cv2.dilate(blank, square, iterations=4)
    shade = cv2.dilate(grey * blank, square, iterations=4)
    return (blank > 0) | ((near > 0) & (cv2.absdiff(grey, shade) < 12))


def _flying(labels: np.ndarray) -> np.ndarray:
    """Cells that hang between a near surface and a far one."""
    square = np.ones((3, 3), np.uint8)
    return np.minimum(cv2.dilate(labels, square) - labels, labels - cv2.erode(labels, square)) > 1.0


def _speckles(labels: np.ndarray, keep: np.ndarray) -> np.ndarray:
    """Small islands of depth, which are mostly mismatches."""
    gone = np.iinfo(np.int16).min
    sixteenths = np.where(keep, labels * 16, gone).astype(np.int16)
    return cv2.filterSpeckles(sixteenths, gone, _SPECKLE_CELLS, 12)[0] == gone
