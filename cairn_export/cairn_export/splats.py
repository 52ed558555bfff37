"""Surfels as flat 3D Gaussians, in the PLY layout that splat viewers read."""

from pathlib import Path

import numpy as np

from cairn_core.geometry import Pose, make_pose
from cairn_core.ply import chunks, write_vertices
from cairn_core.surfels import moved

# Splat files have -y up. SuperSplat turns them about z, which lays these on `mesh.glb`.
SPLATS_FROM_FACADE: Pose = make_pose(np.diag([-1.0, -1.0, 1.0]), np.zeros(3))

_NAMES = "x y z nx ny nz f_dc_0 f_dc_1 f_dc_2 opacity scale_0 scale_1 scale_2 rot_0 rot_1 rot_2 rot_3"
_HARMONIC = 0.5 / np.sqrt(np.pi)  # of degree 0
_OPACITY = 0.99
_SIGMAS = np.array([1.0, 1.0, 0.02]) / np.sqrt(2 * np.log(2))  # in radii: half opaque at the disk's rim


def write_splats(path: Path, surfels: np.ndarray, file_from_surfels: Pose) -> None:
    parts = (_gaussians(moved(file_from_surfels, part)) for part in chunks(surfels))
    write_vertices(path, [("float", _NAMES)], len(surfels), parts, "metres, -y up")


def _gaussians(surfels: np.ndarray) -> np.ndarray:
    # A disk has two sides alike, so take the normal that is the shorter turn from z.
    x, y, z = (surfels["normal"] * np.where(surfels["normal"][:, 2:] < 0, -1, 1)).T
    turn = np.column_stack([1 + z, -y, x, np.zeros_like(z)])  # w first
    columns = [
        surfels["position_m"],
        surfels["normal"],
        (surfels["rgb"] / 255 - 0.5) / _HARMONIC,
        np.full(len(surfels), np.log(_OPACITY / (1 - _OPACITY))),
        np.log(surfels["radius_m"][:, None] * _SIGMAS),
        turn / np.linalg.norm(turn, axis=1, keepdims=True),
    ]
    return np.column_stack(columns).astype("<f4")
