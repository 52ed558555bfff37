"""Random projectors before a wall of 18 x 11 m with a portico, and points picked with a pixel of error."""

import numpy as np

from cairn_core.geometry import make_pose
from cairn_export.projection.prediction import misses_m, predict
from cairn_export.projection.projector import Projector
from cairn_export.projection.solving import Optics, Picks, solve

SIZE_PX = (1920, 1080)
ON_THE_WALL = np.array([(x, 0.0, z) for x in (1.5, 6.0, 12.0, 16.5) for z in (1.2, 9.5)])
WITH_THE_PORTICO = np.vstack([ON_THE_WALL[[0, 1, 3, 5, 6, 7]], [(7.5, -1.3, 0.5), (10.5, -1.3, 4.0)]])
MODEL = np.array([(x, -1.3 * (7 < x < 11 and z < 4), z) for x in np.arange(0.25, 18, 0.5) for z in range(12)])
FACINGS = np.tile([0.0, -1.0, 0.0], (len(MODEL), 1))


def random_projector(rng, width_m=18.0, height_m=11.0):
    """It stands near the ground, and is partly tilted and partly shifted up so as to light the whole wall."""
    middle_m = np.array([width_m / 2, 0, height_m / 2])
    place_m = np.array([width_m * rng.uniform(0.1, 0.9), -width_m * rng.uniform(0.9, 2.2), rng.uniform(1, 4)])
    ahead = middle_m - place_m
    ahead[[0, 2]] *= rng.uniform([0.7, 0], 1)
    right = np.cross(ahead, [rng.normal(0, 0.01), 0, 1])
    axes = np.column_stack([right, np.cross(ahead, right), ahead])
    pose = make_pose(axes / np.linalg.norm(axes, axis=0), place_m)
    corners_m = np.array([(x, 0, z) for x in (0, width_m) for z in (0, height_m)])
    seen = (corners_m - place_m) @ pose[:3, :3]
    low, high = np.quantile(seen[:, :2] / seen[:, 2:], [0, 1], axis=0)
    focal_px = 0.95 * min(SIZE_PX / (high - low))
    shift = focal_px * (low + high) / 2 / SIZE_PX * (1, -1)
    return Projector(SIZE_PX, focal_px / SIZE_PX[0], tuple(shift), pose)


def picked(projector, points_m, rng, sigma_px=1.0):
    pixels = projector.pixels(points_m) + rng.normal(0, sigma_px, (len(points_m), 2))
    return Picks([f"P{number}" for number in range(len(points_m))], points_m, pixels)


def trial(seed, points_m, throw=False, shift=False, sigma_px=1.0):
    """The typical and the worst miss, as predicted and then as they are. A given lens is 1 % off."""
    rng = np.random.default_rng(seed)
    true = random_projector(rng)
    throw_ratio, offset = true.throw_ratio * rng.normal(1, 0.01), tuple(rng.normal(true.shift, 0.01))
    optics = Optics(SIZE_PX, throw_ratio if throw else None, offset if shift else None)
    solution = solve(picked(true, points_m, rng, sigma_px), optics)
    predicted = predict(solution.projector, solution.alternatives, MODEL, FACINGS)
    found_m = misses_m(solution.projector, true, MODEL, FACINGS)
    return predicted.typical_m, predicted.worst_m, np.median(found_m), found_m.max()
