"""Surfels packed for the page's 3D view. They are shuffled, so that any first part shows the whole map.

A HEADER, then a POINT for each. page/static/model.js reads the same bytes.
"""

import numpy as np
from scipy.spatial import KDTree

from cairn_core.surfels import select

HEADER = np.dtype(
    [
        ("low_m", "<f4", 3),
        ("step_m", "<f4"),  # a point lies at low + step * place
        ("middle_m", "<f4", 3),
        ("reach_m", "<f4"),  # most lie this near the middle
        ("up", "<f4", 3),
        ("spread_m", "<f4"),  # n points cover the surface with disks of radius spread / sqrt(n)
    ]
)
POINT = np.dtype([("place", "<u2", 3), ("rgb", "u1", 3), ("size", "u1")])  # size 32 is the usual one
_PROBES = 2000


def pack_sketch(surfels: np.ndarray, up: np.ndarray, most: int) -> bytes:
    if len(surfels) < 10:
        return b""
    surfels = select(surfels, np.random.default_rng(0).choice(len(surfels), min(most, len(surfels)), False))
    places_m, probes_m = surfels["position_m"], surfels["position_m"][:_PROBES]
    low_m, high_m = np.quantile(probes_m, [0.06, 0.94], axis=0)
    middle_m, reach_m = (low_m + high_m) / 2, max(float(np.linalg.norm(high_m - low_m)) / 2, 1e-3)
    low_m, step_m = middle_m - 5 * reach_m, 10 * reach_m / 0xFFFF
    spread_m = np.median(KDTree(probes_m).query(probes_m, [4])[0]) * np.sqrt(len(probes_m))
    places = np.rint((places_m - low_m) / step_m)
    points = np.empty(len(surfels), POINT)
    points["place"], points["rgb"] = places.clip(0, 0xFFFF), surfels["rgb"]
    points["size"] = (32 * surfels["radius_m"] / np.median(surfels["radius_m"][:_PROBES])).clip(16, 96)
    header = np.array((low_m, step_m, middle_m, reach_m, up, spread_m), HEADER)
    return header.tobytes() + points[(places == points["place"]).all(1)].tobytes()
