"""Surfels for the renderer's tests."""

import numpy as np
from scipy.spatial.transform import Rotation

from cairn_core.geometry import make_pose
from cairn_core.records import SURFEL
from cairn_render.scene import Scene

HERE = np.eye(4)[None]


def disk(position_m, radius_m, normal=(0, 0, -1), rgb=(200, 0, 0), views=2, sigma_m=0.001, inferred=0):
    unit = np.array(normal) / np.linalg.norm(normal)
    return np.array([(position_m, unit, radius_m, sigma_m, rgb, inferred, views, 0)], SURFEL)


def wall(width_m, height_m, spacing_m, contrast=0, seed=0):
    """Round the origin and facing -z, as rough as a measured one. Its colours vary by `contrast` levels."""
    rng = np.random.default_rng(seed)
    x, y = np.meshgrid(*(np.arange(-side / 2, side / 2, spacing_m) for side in (width_m, height_m)))
    surfels = np.zeros(x.size, SURFEL)
    surfels["position_m"] = rng.normal(0, spacing_m / 10, (x.size, 3))
    surfels["position_m"][:, :2] += np.column_stack([x.ravel(), y.ravel()])
    surfels["normal"], surfels["radius_m"], surfels["views"] = (0, 0, -1), 0.8 * spacing_m, 2
    surfels["rgb"] = 120 + rng.integers(-contrast, contrast + 1, (x.size, 3))
    return surfels


def ahead(distance_m, yaw_deg=0, right_m=0.0):
    """A table of one pose."""
    turn = Rotation.from_euler("y", yaw_deg, degrees=True).as_matrix()
    return make_pose(turn, np.array([right_m, 0, distance_m]))[None]


def scene_of(backend, *arrays):
    scene = Scene(backend)
    for number, surfels in enumerate(arrays):
        scene.put(number, surfels)
    return scene


def share_alike(one, other):
    return (np.abs(one.rgb().astype(int) - other.rgb()) <= 8).all(axis=2).mean()
