"""Which holes in a height field are closed, and how deep. Lengths are in cells; NaN is unseen."""

import cv2
import numpy as np
from scipy.ndimage import find_objects

from cairn_export.surface.rasters import nearest

_CHINK = 2.5  # cells from its rim: a hole no wider is only a gap between disks
_SLIT = 13  # a narrower hole is closed unseen


def fill_holes(height: np.ndarray, points: np.ndarray, widest: float) -> np.ndarray:
    """Closes the holes that surface surrounds, and returns a mask of those that were more than chinks.

    Stereo finds nothing on glass, so such a hole is closed as deep as its reveals and glazing bars reach.
    """
    hole = np.isnan(height)
    count, holes = cv2.connectedComponents(hole.view(np.uint8), connectivity=4)
    from_rim = cv2.distanceTransform(hole.view(np.uint8), cv2.DIST_L2, 3)
    radii = np.zeros(count, np.float32)
    np.maximum.at(radii, holes[hole], from_rim[hole])
    radii[holes[0, 0]] = np.inf
    chinks = hole & (radii <= _CHINK)[holes]
    patched = nearest(height)
    height[chinks] = patched[chinks]
    open_panes = ((radii > _CHINK) & (radii < widest))[holes]
    # The panes of one window share a depth.
    count, windows = cv2.connectedComponents(
        cv2.dilate(open_panes.view(np.uint8), np.ones((13, 13), np.uint8))
    )
    panes = windows * open_panes
    columns, rows = np.clip(points[:, :2].astype(int), 0, np.array(height.shape[::-1]) - 1).T
    beside = windows[rows, columns]
    order = np.flatnonzero(beside)
    order = order[np.lexsort((points[order, 2], beside[order]))]
    bounds = np.searchsorted(beside[order], np.arange(count + 1))
    for number, window in enumerate(find_objects(panes), 1):
        if window and len(rim := points[order[bounds[number] : bounds[number + 1]], 2]):
            deepest = np.median(rim[np.abs(rim - rim[len(rim) // 8]) < 2])
            # Glass lies behind its bars, which are most of what is measured in a window.
            recessed = rim[len(rim) * 3 // 4] - deepest > 6
            pane = panes[window] == number
            if abs(deepest) < 2:  # no opening, but a blank patch, perhaps of a pier
                height[window][pane] = patched[window][pane]
            else:
                height[window][pane] = rim[len(rim) // 50] if recessed else deepest
    return open_panes


def unwitnessed(patches: np.ndarray, at_pixels: np.ndarray, shown: np.ndarray) -> np.ndarray:
    """A mask of the closed holes that no photo looked into. Those are no glass: a tree or a ledge hid them.

    `patches` numbers them from 1, and `at_pixels` is that image at the size of the mask `shown`.
    """
    count = patches.max() + 1
    hidden = (
        np.bincount(at_pixels[shown], minlength=count) < np.bincount(at_pixels.ravel(), minlength=count) / 2
    )
    wide = cv2.erode((patches > 0).view(np.uint8), np.ones((_SLIT, _SLIT), np.uint8)).view(bool)
    return (hidden & (np.bincount(patches[wide], minlength=count) > 0))[patches]
