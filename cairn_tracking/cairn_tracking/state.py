"""The body's state as 22 numbers, and a small change to it as 16.

A state holds odom_from_body's rotation, then position, velocity, the two biases and the time offset. A change
holds a turn in the body's own frame, then the same five. The kernels below take (N, 22) stacks.
"""

import numpy as np

from cairn_core.geometry import Pose, make_pose
from cairn_core.jit import kernel
from cairn_tracking.small import exp, log, mul, transposed

POSITION, VELOCITY, GYRO_BIAS, ACCEL_BIAS = slice(9, 12), slice(12, 15), slice(15, 18), slice(18, 21)
BIASES, MOTION = slice(15, 21), slice(12, 21)
OFFSET_S = 21  # IMU clock minus camera clock; it may drift, like the biases
CHANGE = 16


def make_state(odom_from_body: Pose, motion: np.ndarray, offset_s: float = 0.0) -> np.ndarray:
    return np.concatenate([odom_from_body[:3, :3].ravel(), odom_from_body[:3, 3], motion, [offset_s]])


def rotation_of(states: np.ndarray) -> np.ndarray:
    return states[..., :9].reshape(*states.shape[:-1], 3, 3)


def pose_of(states: np.ndarray) -> Pose:
    return make_pose(rotation_of(states), states[..., POSITION])


@kernel
def rotation_in(state: np.ndarray) -> np.ndarray:
    """`rotation_of` for kernels."""
    out = np.empty((3, 3))
    for i in range(9):
        out[i // 3, i % 3] = state[i]
    return out


@kernel
def changed(states: np.ndarray, changes: np.ndarray) -> np.ndarray:
    out = np.empty((len(states), 22))
    for n in range(len(states)):
        rotation = mul(rotation_in(states[n]), exp(changes[n, :3]))
        for i in range(9):
            out[n, i] = rotation[i // 3, i % 3]
        for i in range(CHANGE - 3):
            out[n, 9 + i] = states[n, 9 + i] + changes[n, 3 + i]
    return out


@kernel
def change_between(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    out = np.empty((len(before), CHANGE))
    for n in range(len(before)):
        turn = log(mul(transposed(rotation_in(before[n])), rotation_in(after[n])))
        for i in range(CHANGE):
            out[n, i] = turn[i] if i < 3 else after[n, 6 + i] - before[n, 6 + i]
    return out
