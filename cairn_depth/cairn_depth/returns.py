"""Returns: the plain faces square to a wall, such as soffits, reveals and the tops of ledges.

Seen at a slant and with little texture, they match badly, but the edges on both sides of them match well.
Along such a face inverse depth is proportional to the distance from the wall's vanishing point, so an even
band between two depths is one if it has just the width that this predicts.
"""

import cv2
import numpy as np

from cairn_core.camera import Pinhole
from cairn_core.jit import kernel
from cairn_depth.parallax import plane_image
from cairn_depth.refinement import Refined
from cairn_depth.search import Estimate

_EVEN = 5  # grey levels between adjacent cells of a plain face
_WIDEST = 24  # cells
_MIN_STEP = 1.0  # labels
_SLACK_CELLS = 1.0
_SLACK_SHARE = 0.15
_MAX_PROTEST = 12.0  # for each cell, by the information of those that did match
_ALONG_CELLS = 15
_MIN_SHARE = 0.5


def bridge_returns(
    refined: Refined, known: np.ndarray, estimate: Estimate, grey: np.ndarray, view: Pinhole
) -> np.ndarray:
    """The labels of the cells that lie on a return; NaN elsewhere."""
    vanishing_x, vanishing_y = (view.matrix @ estimate.plane)[:2] / estimate.plane[2]
    wall = plane_image(estimate.plane / estimate.step, view)
    images = np.where(known, refined.labels, np.float32(np.nan)), refined.information, wall, grey
    along_rows = _lasting(spans(vanishing_x, *images))
    along_columns = cv2.transpose(_lasting(spans(vanishing_y, *map(cv2.transpose, images))))
    return np.where(np.isnan(along_columns), along_rows, along_columns)


def _lasting(bridged: np.ndarray) -> np.ndarray:
    """A true return runs on along its edge. Spans that few rows nearby share are chance."""
    found = cv2.dilate(np.isfinite(bridged).astype(np.float32), np.ones((1, 3), np.uint8))
    return np.where(cv2.blur(found, (1, _ALONG_CELLS)) > _MIN_SHARE, bridged, np.float32(np.nan))


@kernel
def spans(
    vanishing: float, labels: np.ndarray, information: np.ndarray, wall: np.ndarray, grey: np.ndarray
) -> np.ndarray:
    """Along each row. `labels` are NaN where unknown, and `wall` is the plane's inverse depth in labels."""
    height, width = labels.shape
    bridged = np.full((height, width), np.nan, np.float32)
    for y in range(height):
        after = 0
        for x in range(width - 3):
            if abs(np.int64(grey[y, x + 1]) - np.int64(grey[y, x])) <= _EVEN:
                continue
            before, after = after - 1, x + 1  # the cells that hold the band's edges
            if before < 2 or not 2 < after - before < _WIDEST or grey[y, x] == 0:
                continue
            start = labels[y, before - 2 if np.isnan(labels[y, before - 1]) else before - 1]
            rise = labels[y, after + 2 if np.isnan(labels[y, after + 1]) else after + 1] - start
            ratio, cells = (wall[y, after] + start + rise) / (wall[y, before] + start), after - before - 0.5
            surplus = (before - vanishing) * (ratio - 1) - cells
            if not (abs(rise) > _MIN_STEP and abs(surplus) < _SLACK_CELLS + _SLACK_SHARE * cells):
                continue
            protest = 0.0
            for at in range(before + 1, after):
                bridged[y, at] = start + rise * (at - before - 0.25) / cells
                protest += np.fmax(information[y, at] * (bridged[y, at] - labels[y, at]) ** 2, 0.0)
            if protest > _MAX_PROTEST * cells:
                for at in range(before + 1, after):
                    bridged[y, at] = np.nan
    return bridged
