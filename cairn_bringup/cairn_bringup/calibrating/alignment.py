"""A first mount and time offset, from nothing: those at which the camera and the gyro turn alike."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from cairn_bringup.calibrating.estimate import (
    ACCEL_ERRORS,
    ACCEL_LAG_S,
    CLOCK_DRIFT,
    GRAVITY_TURN_RAD,
    GYRO_ERRORS,
    LEVER_M,
    MOUNT_TURN_RAD,
    OFFSET_S,
    POSE_SIZE,
    SQUARE_M,
    STATE_SIZE,
    VELOCITY_M_S,
    Estimate,
)
from cairn_bringup.calibrating.inertia import Readings
from cairn_bringup.calibrating.views import Views

REACH_S = 2.0
_COARSE_S, _FINE_S = 0.02, 0.002
_LEAST_LINKS = 20
_GAIN_SIGMA, _AXIS_SIGMA_RAD = 0.02, 0.01  # of a cheap IMU


class Alignment(NamedTuple):
    likeness: float  # the correlation of the two turn rates; -1 if too few frames follow each other
    offset_s: float
    mounting: np.ndarray  # imu_from_camera
    gain: float  # of the gyro
    mirrored: bool  # whether a mirror image fits better than any rotation
    rates_rad_s: np.ndarray  # RMS of what both agree on, about three axes; the greatest first


def turn_rates(estimate: Estimate, times_s: np.ndarray) -> np.ndarray:
    """The camera's, about its own axes, from each frame to the next."""
    turns = Rotation.from_matrix(estimate.attitudes[:-1].swapaxes(1, 2) @ estimate.attitudes[1:]).as_rotvec()
    return turns / np.diff(times_s)[:, None]


def align(estimate: Estimate, times_s: np.ndarray, readings: Readings) -> Alignment:
    seen, spans_s = turn_rates(estimate, times_s), np.column_stack([times_s[:-1], times_s[1:]])
    speeds = np.linalg.norm(seen, axis=1)
    plausible = speeds < 2 * np.percentile(speeds, 95)  # a small part of the board can be seen flipped

    def at(offset_s: float) -> Alignment:
        used = plausible & readings.cover(spans_s + offset_s)
        if used.sum() < _LEAST_LINKS:
            return Alignment(-1.0, offset_s, np.eye(3), 1.0, False, np.zeros(3))
        felt = np.diff(readings.turned_rad(spans_s[used] + offset_s), axis=1)[:, 0] / np.diff(spans_s[used])
        gyro, camera = felt - felt.mean(axis=0), seen[used] - seen[used].mean(axis=0)
        left, agreed, right = np.linalg.svd(gyro.T @ camera)
        sign, sizes = np.sign(np.linalg.det(left @ right)), np.linalg.norm([gyro, camera], axis=(1, 2)) + 1e-9
        gain = sizes[0] / sizes[1]
        rates = np.sqrt(agreed / gain / len(gyro))
        return Alignment(
            agreed.sum() / sizes.prod(), offset_s, left * (1, 1, sign) @ right, gain, sign < 0, rates
        )

    best = max(map(at, np.arange(-REACH_S, REACH_S, _COARSE_S)), key=lambda tried: tried.likeness)
    return max(
        map(at, best.offset_s + np.arange(-_COARSE_S, _COARSE_S, _FINE_S)), key=lambda tried: tried.likeness
    )


def with_imu(estimate: Estimate, views: Views, found: Alignment, square_m: float) -> Estimate:
    """The size of the board is held."""
    times_s = views.times_s + found.offset_s
    forces = np.transpose([np.interp(times_s, views.imu_times_s, axis) for axis in views.imu_readings.T[3:]])
    up = np.einsum("nij,nj->i", estimate.attitudes @ found.mounting.T, forces)
    upright = Rotation.align_vectors([up], [[0.0, 0.0, 1.0]])[0].as_matrix()
    states = np.pad(estimate.states, ((0, 0), (0, STATE_SIZE - POSE_SIZE)))
    states[:, VELOCITY_M_S] = square_m * np.gradient(estimate.board_from_camera[:, :3, 3], times_s, axis=0)
    return (
        replace(estimate, states=states, mounting=found.mounting, upright=upright)
        .expecting(MOUNT_TURN_RAD, 0.0, 1.0)
        .expecting(LEVER_M, 0.0, 0.5)
        .expecting(OFFSET_S, found.offset_s, 0.1)
        .expecting(ACCEL_LAG_S, 0.0, 0.02)
        .expecting(CLOCK_DRIFT, 0.0, 1e-3)
        .expecting(SQUARE_M, square_m, 0.0)
        .expecting(GRAVITY_TURN_RAD, 0.0, 1.0)
        .expecting(GYRO_ERRORS, 0.0, np.repeat([_GAIN_SIGMA, _AXIS_SIGMA_RAD], 3))
        .expecting(ACCEL_ERRORS, 0.0, np.where(np.eye(3), _GAIN_SIGMA, _AXIS_SIGMA_RAD).ravel())
    )
