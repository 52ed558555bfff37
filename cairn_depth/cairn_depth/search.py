"""The coarse-to-fine search that settles each pixel's depth to about a pixel of parallax."""

from typing import NamedTuple

import cv2
import numpy as np

from cairn_depth.aggregation import aggregate, winners
from cairn_depth.matching import match
from cairn_depth.parallax import Neighbour, baseline_m, main_plane, plane_image
from cairn_depth.photo import COARSEST, DEPTH_LEVEL, Photo

_GOOD_COST = 30  # unrelated patches cost about 50
_MAX_LABELS = 96  # at the coarsest level


class Estimate(NamedTuple):
    """Inverse depths in 1/m, at one level."""

    plane: np.ndarray
    offset: np.ndarray  # (H, W) float32, from the plane
    step: float  # a pixel of parallax in the farthest neighbour
    trusted: np.ndarray  # (H, W) bool


def search(photo: Photo, neighbours: list[Neighbour], typical_m: float) -> Estimate | None:
    """An estimate at DEPTH_LEVEL, or None if the neighbours show something else."""
    view = photo.views[COARSEST]
    estimate = sweep_all(photo, neighbours, typical_m, typical_m / 4)
    if estimate.trusted.mean() < 0.03:
        return None
    inverse_depth = plane_image(estimate.plane, view) + estimate.offset
    plane = main_plane(inverse_depth, estimate.trusted, view, estimate.step / 2)
    estimate = estimate._replace(plane=plane, offset=inverse_depth - plane_image(plane, view))
    for level in range(COARSEST - 1, DEPTH_LEVEL - 1, -1):
        estimate = _sweep_near(photo, neighbours, level, estimate)
    return estimate


def sweep_all(photo: Photo, neighbours: list[Neighbour], typical_m: float, nearest_m: float) -> Estimate:
    """Try every depth from infinity to `nearest_m`, at the coarsest level."""
    step = 1 / (photo.views[COARSEST].fx * max(map(baseline_m, neighbours)))
    step = max(step, 1 / nearest_m / _MAX_LABELS)
    low = np.full(photo.grey[COARSEST].shape, round(-1 / typical_m / step) - 1, np.int32)
    high = low + round(1 / nearest_m / step) + 2
    return _sweep(photo, neighbours, COARSEST, np.array([0.0, 0.0, 1 / typical_m]), step, low, high)


def _sweep_near(photo: Photo, neighbours: list[Neighbour], level: int, coarser: Estimate) -> Estimate:
    """Try the depths that the coarser level found round each pixel, so that edges can move."""
    step, slack, around = coarser.step / 2, level + 2, np.ones((5, 5), np.uint8)
    labels = cv2.medianBlur(coarser.offset / step, 3)
    reach = 12 * level  # a bound on the work at edges and in the sky
    low = np.maximum(cv2.erode(labels, around), labels - reach) - slack
    high = np.minimum(cv2.dilate(labels, around), labels + reach) + slack
    low, high = (np.rint(bound).astype(np.int32).repeat(2, 0).repeat(2, 1) for bound in (low, high))
    return _sweep(photo, neighbours, level, coarser.plane, step, low, high)


def _sweep(
    photo: Photo,
    neighbours: list[Neighbour],
    level: int,
    plane: np.ndarray,
    step: float,
    low: np.ndarray,
    high: np.ndarray,
) -> Estimate:
    first = int(low.min())
    offsets = step * np.arange(first, high.max() + 1)
    starts = np.zeros(low.size + 1, np.uint32)
    np.cumsum(high - low + 1, out=starts[1:], dtype=np.uint32)
    low = low - first
    volume = match(photo, neighbours, level, plane, offsets, low, starts)
    labels, costs = winners(aggregate(volume, low, starts, photo.grey[level]), volume, low, starts)
    return Estimate(plane, (labels + first) * np.float32(step), step, cv2.blur(costs, (3, 3)) < _GOOD_COST)
