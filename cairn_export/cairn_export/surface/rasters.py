"""Small tools for the images that a wall is worked in."""

import cv2
import numpy as np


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
