"""A wall's surfels as a picture of square cells, with no holes where they are merely sparse."""

from typing import NamedTuple

import cv2
import numpy as np

_REACH = 1.3  # in spacings. Among points scattered at random, 0.5 % of the area is further from the nearest
_BLOCK = 8  # cells along the side of a block in which points are counted
_WEAK_SIGMA_RADII = 2.0
_COARSE = 2.5  # times the wall's usual radius: seen only from afar, or at a glance


class Cells(NamedTuple):
    filled: np.ndarray  # (H, W) bool
    weak: np.ndarray  # (H, W) bool; this and `rgb` mean nothing where it is not filled
    rgb: np.ndarray  # (H, W, 3) uint8


def rasterise(surfels: np.ndarray, places: np.ndarray, shape: tuple[int, int]) -> Cells:
    """`places` are the surfels' columns and rows, all within the picture."""
    columns, rows = places.T
    at, size = rows * shape[1] + columns, shape[0] * shape[1]
    radii_m = surfels["radius_m"]
    coarse = radii_m > _COARSE * np.median(radii_m[:: 1 + len(radii_m) // 2000])
    weak = (surfels["inferred"] > 0) | (surfels["sigma_m"] > _WEAK_SIGMA_RADII * radii_m) | coarse
    counts = np.bincount(at, minlength=size)
    held = np.flatnonzero(counts)
    radius_m, weakness, *rgb = (
        np.bincount(at, values, size)[held] / counts[held] for values in (radii_m, weak, *surfels["rgb"].T)
    )
    apart, nearest = cv2.distanceTransformWithLabels(
        (counts == 0).reshape(shape).view(np.uint8), cv2.DIST_L2, 3, labelType=cv2.DIST_LABEL_PIXEL
    )
    nearest -= 1  # labels count the held cells from 1, row by row
    filled = apart <= (_REACH * _spacing_per_radius(places, radii_m) * radius_m)[nearest]
    weakness_here = np.where(filled, weakness[nearest] - 0.5, 0).astype(np.float32)
    return Cells(filled, cv2.blur(weakness_here, (5, 5)) > 0, np.column_stack(rgb).astype(np.uint8)[nearest])


def _spacing_per_radius(places: np.ndarray, radii_m: np.ndarray) -> float:
    """In cells for each metre. It tells how far the surfels were thinned, from the blocks that they fill."""
    columns, rows = (places // _BLOCK).T
    blocks = rows * (columns.max() + 1) + columns
    areas_m2 = np.bincount(blocks, radii_m**2)
    return _BLOCK / float(np.sqrt(np.median(areas_m2[blocks[:: 1 + len(blocks) // 2000]])))
