"""Sub-pixel depth: Gauss-Newton on the brightness of the full-size photos."""

from typing import NamedTuple

import cv2
import numpy as np

from cairn_depth.parallax import Neighbour
from cairn_depth.photo import Photo
from cairn_depth.residuals import Comparison, Reference
from cairn_depth.search import Estimate
from cairn_depth.smoothing import smooth

_ROUNDS = 2


class Refined(NamedTuple):
    """(H, W) float32 images at the level of the estimate; labels are in its steps."""

    labels: np.ndarray
    information: np.ndarray  # per label squared, from the cell's own pixels
    likeness: np.ndarray  # the mean of the two best correlations with a neighbour, over 3 x 3 cells
    contrast: np.ndarray  # the variance of brightness over the same cells
    slip_px: float  # how far the neighbours lay off their epipolar lines: what the poses are good to


def refine(photo: Photo, neighbours: list[Neighbour], estimate: Estimate) -> Refined:
    reference = Reference(photo)
    comparisons = [Comparison(reference, other, estimate.plane, estimate.step) for other in neighbours]
    labels = cv2.medianBlur(estimate.offset / np.float32(estimate.step), 3)
    for _ in range(_ROUNDS):
        information, pull = np.zeros((2, *labels.shape), np.float32)
        for comparison in comparisons:
            comparison.add_equations(labels, information, pull)
        labels = smooth(labels, information, pull)

    best = second = np.zeros_like(labels)
    for comparison in comparisons:
        likeness = comparison.likeness()
        best, second = np.maximum(best, likeness), np.maximum(second, np.minimum(best, likeness))
    likeness = (best + second) / 2 if len(comparisons) > 1 else best
    slip_px = float(np.mean([np.linalg.norm(comparison.slip_px) for comparison in comparisons]))
    return Refined(labels, information, likeness, reference.contrast, slip_px)
