"""Small tools for the images that a wall is worked in."""

import cv2
import numpy as np

from cairn_core.jit import kernel


def nearest(height: np.ndarray) -> np.ndarray:
    """With each NaN replaced by the nearest number."""
    hole = np.isnan(height)
    if hole.all():
        return height
    _, nearest = cv2.distanceTransformWithLabels(
        hole.view(np.uint8), cv2.DIST_L2, 3, labelType=cv2.DIST_LABEL_PIXEL
    )
    return height[~hole][nearest - 1]


def enclosed(mask: np.ndarray) -> np.ndarray:
    """With its holes filled."""
    pieces = cv2.connectedComponents(np.pad(~mask, 1, constant_values=True).view(np.uint8), connectivity=4)[1]
    return pieces[1:-1, 1:-1] != pieces[0, 0]


def widened(box: tuple[slice, ...], by: int) -> tuple[slice, ...]:
    return tuple(slice(max(side.start - by, 0), side.stop + by) for side in box)


@kernel
def between(image: np.ndarray, u: float, v: float) -> float:
    """Bilinear."""
    column, row = int(u), int(v)
    top = (column + 1 - u) * image[row, column] + (u - column) * image[row, column + 1]
    bottom = (column + 1 - u) * image[row + 1, column] + (u - column) * image[row + 1, column + 1]
    return top + (v - row) * (bottom - top)
