"""Rigid poses. `a_from_b` maps points in b to a, so in `a_from_b @ b_from_c` the inner names meet.

A pose is a (4, 4) float64 matrix in memory, and a row of x y z qx qy qz qw in files and messages. These
functions take one pose or a stack of them.
"""

from typing import TypeAlias

import numpy as np
from scipy.spatial.transform import Rotation

Pose: TypeAlias = np.ndarray

GRAVITY_M_S2 = 9.81


def make_pose(rotation: np.ndarray, translation: np.ndarray) -> Pose:
    pose = np.zeros((*rotation.shape[:-2], 4, 4))
    pose[..., :3, :3], pose[..., :3, 3], pose[..., 3, 3] = rotation, translation, 1.0
    return pose


def invert(a_from_b: Pose) -> Pose:
    rotation = a_from_b[..., :3, :3].swapaxes(-1, -2)
    return make_pose(rotation, -(rotation @ a_from_b[..., :3, 3:])[..., 0])


def transform_points(a_from_b: Pose, points_b: np.ndarray) -> np.ndarray:
    """One pose, (N, 3) points."""
    return points_b @ a_from_b[:3, :3].T + a_from_b[:3, 3]


def pose_from_row(row: np.ndarray) -> Pose:
    row = np.array(row, float)
    if not row.size:
        return np.empty((0, 4, 4))
    return make_pose(Rotation.from_quat(row[..., 3:]).as_matrix(), row[..., :3])


def row_from_pose(pose: Pose) -> np.ndarray:
    """Shepperd's method. Rotation.from_matrix checks its input, at twenty times the cost."""
    if not pose.size:
        return np.empty((0, 7))
    (a, b, c), (d, e, f), (g, h, i) = np.moveaxis(pose[..., :3, :3], (-2, -1), (0, 1))
    products = np.array(  # four times those of x y z w with each other
        [
            [1 + a - e - i, b + d, c + g, h - f],
            [b + d, 1 - a + e - i, f + h, c - g],
            [c + g, f + h, 1 - a - e + i, d - b],
            [h - f, c - g, d - b, 1 + a + e + i],
        ]
    )
    quaternion = np.moveaxis(products.diagonal().argmax(-1).choose(products), 0, -1)
    return np.concatenate([pose[..., :3, 3], quaternion / np.linalg.norm(quaternion, axis=-1)[..., None]], -1)


def interpolate(before: Pose, after: Pose, share: np.ndarray | float) -> Pose:
    """The pose that lies `share` of the way from `before` to `after`."""
    share, start = np.asarray(share)[..., None], before[..., :3, :3]
    turn = Rotation.from_matrix(start.swapaxes(-1, -2) @ after[..., :3, :3]).as_rotvec()
    position = before[..., :3, 3] + share * (after[..., :3, 3] - before[..., :3, 3])
    return make_pose(start @ Rotation.from_rotvec(share * turn).as_matrix(), position)
