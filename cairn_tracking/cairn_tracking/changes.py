"""Small changes of a pose a_from_b, as six numbers: a turn in b's own frame, then a shift in a."""

import numpy as np
from scipy.spatial.transform import Rotation

from cairn_core.geometry import Pose, make_pose, transform_points


def nudged(pose: Pose, change: np.ndarray) -> Pose:
    """One pose or a stack."""
    turned = pose[..., :3, :3] @ Rotation.from_rotvec(change[..., :3]).as_matrix()
    return make_pose(turned, pose[..., :3, 3] + change[..., 3:])


def misfit(measured: Pose, estimated: Pose) -> np.ndarray:
    """The change that leads from the first to the second."""
    turn = measured[..., :3, :3].swapaxes(-1, -2) @ estimated[..., :3, :3]
    shift_m = estimated[..., :3, 3] - measured[..., :3, 3]
    # Rotation.from_matrix would run an SVD for each.
    axis = turn[..., [2, 0, 1], [1, 2, 0]] - turn[..., [1, 2, 0], [2, 0, 1]]
    size = np.linalg.norm(axis, axis=-1, keepdims=True)
    angle_rad = np.arctan2(size, np.trace(turn, axis1=-2, axis2=-1)[..., None] - 1)
    return np.concatenate([axis / np.maximum(size, 1e-18) * angle_rad, shift_m], axis=-1)


def hats(vectors: np.ndarray) -> np.ndarray:
    """(N, 3, 3): the matrices of the cross products with them."""
    return np.cross(np.eye(3), vectors[:, None])


def by_ends(a_from_world: Pose, a_from_b: Pose) -> np.ndarray:
    """(N, 2, 6, 6): the change of each a_from_b for one of world_from_a, and for one of world_from_b."""
    blocks = np.zeros((len(a_from_b), 2, 6, 6))
    blocks[:, 0, :3, :3], blocks[:, 1, :3, :3] = -a_from_b[:, :3, :3].swapaxes(1, 2), np.eye(3)
    blocks[:, 0, 3:, :3] = hats(a_from_b[:, :3, 3])
    blocks[:, 0, 3:, 3:], blocks[:, 1, 3:, 3:] = -a_from_world[:, :3, :3], a_from_world[:, :3, :3]
    return blocks


def level(up_body: np.ndarray, ahead_body: np.ndarray) -> np.ndarray:
    """odom_from_body's rotation, with the camera looking along x as far as it can."""
    tilt = Rotation.align_vectors([[0.0, 0.0, 1.0]], [up_body + 1e-9])[0]
    ahead = tilt.apply(ahead_body.copy())
    return (Rotation.from_rotvec([0.0, 0.0, -np.arctan2(ahead[1], ahead[0])]) * tilt).as_matrix()


def turn_about_z(pose: Pose) -> np.ndarray:
    """The rotation about z that is nearest to the pose's."""
    (a, b), (c, d) = pose[:2, :2]
    return Rotation.from_rotvec([0.0, 0.0, np.arctan2(c - b, a + d)]).as_matrix()


def upright(a_from_b: Pose, at_m: np.ndarray) -> Pose:
    """Its heading alone, about that point of b: each segment has found gravity for itself."""
    turn = turn_about_z(a_from_b)
    return make_pose(turn, transform_points(a_from_b, at_m) - turn @ at_m)
