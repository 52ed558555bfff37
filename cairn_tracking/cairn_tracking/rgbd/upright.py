"""Which way is up, with no IMU to say: floors and ceilings face that way, and walls face across it."""

import numpy as np
from scipy.spatial.transform import Rotation

# A room looks the same turned on its side, so the camera's pitch is sought within a quarter turn.
_PITCHES_RAD = np.radians(np.arange(-28.0, 60.0, 4.0))  # downwards
_ROLLS_RAD = np.radians(np.arange(-24.0, 25.0, 4.0))
_NEAR_RAD = 0.12
_MOST_NORMALS = 800
_HABIT = 0.1  # cameras are held level: what a radian of tilt costs, as a share of the normals


def find_up(normals: np.ndarray) -> np.ndarray:
    """In the frame of the camera that saw those (N, 3) normals."""
    pitches, rolls = (axis.ravel() for axis in np.meshgrid(_PITCHES_RAD, _ROLLS_RAD))
    ups = Rotation.from_euler("xz", np.column_stack([pitches, rolls])).apply([0.0, -1.0, 0.0])
    rises = np.abs(ups @ normals[:: 1 + len(normals) // _MOST_NORMALS].T)
    square = np.maximum(1 - np.minimum(rises**2, 1 - rises**2) / _NEAR_RAD**2, 0.0)
    scores = square.mean(axis=1) - _HABIT * (pitches**2 + 4 * rolls**2)
    return refine_up(normals, ups[scores.argmax()])


def refine_up(normals: np.ndarray, up: np.ndarray) -> np.ndarray:
    """What the normals leave open, as one wall does the roll, stays as it is."""
    for _ in range(5):
        rises = normals @ up
        walls, floors = normals[np.abs(rises) < _NEAR_RAD], normals[1 - rises**2 < _NEAR_RAD**2]
        scatter = walls.T @ walls - floors.T @ floors - 0.01 * len(normals) * np.outer(up, up)
        best = np.linalg.eigh(scatter)[1][:, 0]
        up = best * np.sign(best @ up)
    return up
