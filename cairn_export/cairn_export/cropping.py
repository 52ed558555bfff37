"""Telling the building from the ground, its neighbours and floaters. Everything here is y up."""

import numpy as np
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import connected_components
from scipy.spatial import cKDTree

from cairn_core.geometry import Pose, invert, transform_points

# As shares of the viewing distance.
_BEFORE, _BEHIND, _ON_WALL, _PORCH = 0.6, 0.75, 0.04, 0.35
_BESIDE = 1.0  # beyond the last camera
_VOXEL = 0.02
_TURF = 0.007
_MIN_PIECE = 0.006  # of its square

_HEADROOM_M = 2.1
_MAX_SLOPE = 0.25


def building(surfels: np.ndarray, eyes_m: np.ndarray, walls: list[Pose], distance_m: float) -> np.ndarray:
    """A mask of what hangs together with a piece of wall that was flown along."""
    points = surfels["position_m"]
    near, flown, porch = np.zeros((3, len(points)), bool)
    for frame in walls:
        x, _, z = transform_points(invert(frame).astype(np.float32), points).T / distance_m
        eyes = transform_points(invert(frame), eyes_m) / distance_m
        first, last = np.quantile(eyes[eyes[:, 2] > 0, 0], [0, 1])
        beyond = np.maximum(first - x, x - last)
        near |= (z < _BEFORE) & (z > -_BEHIND) & (beyond < _BESIDE)
        facing = surfels["normal"] @ frame[:3, 2].astype(np.float32) > 0.7
        flown |= facing & (z < _ON_WALL) & (z > -_BEHIND) & (beyond < 0.25)
        porch |= facing & (z < _PORCH) & (z > 0) & (beyond < 0.25)
    kept = np.flatnonzero(near & (_above_ground_m(surfels, near, flown, distance_m) > _TURF * distance_m))
    building = np.zeros(len(points), bool)
    if flown[kept].any():
        pieces = _pieces(points[kept], _VOXEL * distance_m)
        areas = 2 * (surfels["radius_m"] / distance_m) ** 2
        # A portico whose ceiling was not seen hangs from nothing, but it is taller than cars and people.
        porch &= points[:, 1] > np.quantile(points[flown, 1], 0.01) + _HEADROOM_M
        building[kept] = (np.bincount(pieces, (areas * (flown | porch))[kept]) > _MIN_PIECE)[pieces]
    return building


def _above_ground_m(surfels: np.ndarray, near: np.ndarray, wall: np.ndarray, distance_m: float) -> np.ndarray:
    """The ground is the plane, level or sloping, that holds most of what faces up near the walls' foot."""
    points = surfels["position_m"]
    foot_m = np.quantile(points[wall, 1], 0.01) if wall.any() else -np.inf
    floor = points[near & (surfels["normal"][:, 1] > 0.8) & (points[:, 1] < foot_m + 0.15 * distance_m)]
    floor = floor[:: 1 + len(floor) // 4000].astype(float)
    if len(floor) < 50:
        return np.full(len(points), np.inf)
    terms = np.column_stack([floor[:, 0], floor[:, 2], np.ones(len(floor))])
    triples = np.random.default_rng(0).integers(len(floor), size=(300, 3))
    planes = (np.linalg.pinv(terms[triples]) @ floor[triples, 1:2])[..., 0]
    misses = (floor[:, 1] - planes @ terms.T) / (_TURF * distance_m)
    # Nothing lies below the ground, so a landing or a flight of steps loses to it.
    votes = (np.abs(misses) < 0.6).sum(1) - 2 * (misses < -2).sum(1)
    votes[np.hypot(planes[:, 0], planes[:, 1]) > _MAX_SLOPE] = -3 * len(floor)
    on_it = np.abs(misses[votes.argmax()]) < 1
    a, b, c = np.linalg.lstsq(terms[on_it], floor[on_it, 1], rcond=None)[0]
    heights_m = points[:, 1] - (a * points[:, 0] + b * points[:, 2] + c)
    if np.hypot(a, b) > _MAX_SLOPE or (heights_m[wall] < -0.03 * distance_m).mean() > 0.02:
        return np.full(len(points), np.inf)  # a ledge, with wall below it
    # Paving is never quite a plane.
    return np.where(surfels["normal"][:, 1] > 0.7, heights_m - 0.6 * _TURF * distance_m, heights_m)


def _pieces(points: np.ndarray, voxel_m: float) -> np.ndarray:
    """A number for each point, shared by those whose voxels touch."""
    voxels = ((points - points.min(0)) / voxel_m).astype(np.int64)
    _, first, voxel_of = np.unique(voxels @ [1 << 40, 1 << 20, 1], return_index=True, return_inverse=True)
    pairs = cKDTree(voxels[first]).query_pairs(1.8, output_type="ndarray")
    touching = coo_matrix((np.ones(len(pairs), bool), pairs.T), (len(first),) * 2)
    return connected_components(touching, directed=False)[1][voxel_of]
