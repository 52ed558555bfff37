"""The evidence of the IMU: between each frame and the next, the camera must move as the IMU felt."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.interpolate import make_interp_spline

from cairn_bringup.calibrating.estimate import (
    ACCEL_ERRORS,
    ACCEL_LAG_S,
    BIASES,
    CLOCK_DRIFT,
    GYRO_ERRORS,
    INERTIAL,
    LATE_S,
    OFFSET_S,
    PLACE,
    SQUARE_M,
    STATE_SIZE,
    TURN_RAD,
    VELOCITY_M_S,
    Estimate,
    rotations,
)
from cairn_bringup.calibrating.optics import ROW_SHARES
from cairn_bringup.calibrating.solver import Rows
from cairn_bringup.calibrating.views import Views
from cairn_core.geometry import GRAVITY_M_S2, Pose, invert, make_pose
from cairn_core.measurements import IMU
from cairn_core.rig import ImuNoise
from cairn_tracking.vibration import Vibration

LONGEST_LINK_S = 0.3
_STEPS = 8  # within a link
_NUDGE = 1e-6
_ACCEL_BIAS_M_S2 = 0.5
_JITTER_S = (2e-4, 6e-3)  # even stamps move with the exposure; very uneven ones are lost frames
_OUTLIER_SIGMAS = 4.0
_SYMMETRIC = np.array([[0, 3, 4], [3, 1, 5], [4, 5, 2]])  # a turn of all the gyro's axes is the mount's


class Felt(NamedTuple):
    """In the IMU's frame at the start."""

    rotation: np.ndarray
    velocity_m_s: np.ndarray
    shift_m: np.ndarray


class Readings:
    def __init__(self, views: Views):
        self._times_s = views.imu_times_s
        self.turned_rad, self._pushed_m_s = (
            make_interp_spline(self._times_s, half, k=1).antiderivative()
            for half in np.hsplit(views.imu_readings, 2)
        )
        steps_s = np.diff(self._times_s)
        self._gaps = np.append(0, np.cumsum(steps_s > max(0.03, 2.5 * steps_s.mean())))

    def cover(self, spans_s: np.ndarray) -> np.ndarray:
        """Which of (N, 2) spans are short enough to integrate, and have samples all through."""
        first, last = (np.searchsorted(self._times_s, spans_s) - (1, 0)).T
        inside = (first >= 0) & (last < len(self._times_s)) & (np.diff(spans_s)[:, 0] < LONGEST_LINK_S)
        return inside & (self._gaps[first] == self._gaps[last * inside])

    def steps(self, starts_s: np.ndarray, spans_s: np.ndarray, accel_lag_s: float) -> np.ndarray:
        """(6, steps, N): the readings' integrals over equal parts of each span."""
        times_s = starts_s[:, None] + spans_s[:, None] * np.linspace(0, 1, _STEPS + 1)
        gyro_s, accel_s = np.clip([times_s.T, times_s.T + accel_lag_s], *self._times_s[[0, -1]])
        sums = np.dstack([self.turned_rad(gyro_s), self._pushed_m_s(accel_s)])
        return np.diff(sums, axis=0).transpose(2, 0, 1).copy()


class Inertia:
    def __init__(self, views: Views, readings: Readings, offset_s: float):
        self._times_s, self._readings = views.times_s, readings
        self.linked = readings.cover(np.column_stack([views.times_s[:-1], views.times_s[1:]]) + offset_s)
        self._jitter_s = np.clip(
            np.hypot(_jitter_s(views.stamps_s), _jitter_s(views.imu_times_s)), *_JITTER_S
        )
        self._densities = _densities(views)

    def sweep(self, estimate: Estimate, readout_s: float) -> Pose:
        late_s = np.tile(readout_s * ROW_SHARES, len(self._times_s))
        states = np.repeat(estimate.states, len(ROW_SHARES), axis=0)
        starts_s = np.repeat(self._moments_s(estimate), len(ROW_SHARES))
        felt = _integrate(self._readings, starts_s, late_s, states, estimate.shared)
        mount, late_s = estimate.imu_from_camera, late_s[:, None]
        imu_from_board = np.repeat(mount[:3, :3] @ estimate.attitudes.swapaxes(1, 2), len(ROW_SHARES), axis=0)
        coasted_m = (states[:, VELOCITY_M_S] + _gravity(estimate) * late_s / 2) * late_s
        moved = (
            invert(mount)
            @ make_pose(felt.rotation, felt.shift_m + _turned(imu_from_board, coasted_m))
            @ mount
        )
        moved[:, :3, 3] /= estimate.shared[SQUARE_M]
        return moved.reshape(-1, len(ROW_SHARES), 4, 4)

    def residuals(self, estimate: Estimate) -> np.ndarray:
        return self._weights * self._misses(estimate, self._feel(estimate))

    def linearise(self, estimate: Estimate) -> Rows:
        felt = self._feel(estimate)
        misses, links = self._misses(estimate, felt), np.arange(len(self.linked))
        self._weigh(misses)
        table = np.zeros((len(links), 2 * STATE_SIZE + INERTIAL.stop - INERTIAL.start + 1, misses.shape[1]))
        # Nudging every other frame moves one end of each link.
        for index, parity in np.ndindex(STATE_SIZE, 2):
            tried = replace(estimate, states=estimate.states.copy())
            tried.states[parity::2, index] += _NUDGE
            moved = self._misses(tried, self._feel(tried) if index >= BIASES.start else felt)
            table[links, index + STATE_SIZE * ((links + parity) % 2)] = moved
        for column, index in enumerate(range(INERTIAL.start, INERTIAL.stop), 2 * STATE_SIZE):
            tried, anew = estimate.nudged(index, _NUDGE), index == OFFSET_S or index >= GYRO_ERRORS.start
            table[:, column] = self._misses(tried, self._feel(tried) if anew else felt)
        table = (table - misses[:, None]) / _NUDGE
        table[:, -1] = misses
        return Rows(table * self._weights[:, None], INERTIAL)

    def _weigh(self, misses: np.ndarray) -> None:
        """A link that is far off, as after a knock, counts for less. So do all, if most are."""
        gyro, accel, gyro_walk, accel_walk = self._densities
        span_s = np.diff(self._times_s)[:, None]
        sigmas = np.repeat(np.sqrt(span_s) * (gyro, accel, accel / 12**0.5, gyro_walk, accel_walk), 3, axis=1)
        sigmas[:, 6:9] *= span_s
        strain = np.sqrt(np.square(misses[:, :9] / sigmas[:, :9]).reshape(-1, 3, 3).mean(axis=2))
        usual = np.maximum(np.median(strain[self.linked], axis=0), 1.0)
        self.gyro_strain, self.accel_strain = usual[0], usual[1:].max()  # times the measured noise
        strays = np.maximum((strain / usual).max(axis=1, keepdims=True) / _OUTLIER_SIGMAS, 1.0)
        sigmas[:, :9] *= np.where(self.linked[:, None], np.repeat(usual, 3) * strays, np.inf)
        # The priors: that on the bias is shared among all links, and that on a stamp between two.
        priors = [_ACCEL_BIAS_M_S2 * len(sigmas) ** 0.5] * 3 + [self._jitter_s * 2**0.5] * 2
        self._weights = 1 / np.hstack([sigmas, np.tile(priors, (len(sigmas), 1))])

    def _moments_s(self, estimate: Estimate) -> np.ndarray:
        """When the frames were taken, by the IMU's clock."""
        drifted_s = estimate.shared[CLOCK_DRIFT] * (self._times_s - self._times_s.mean())
        return self._times_s + estimate.shared[OFFSET_S] + drifted_s + estimate.states[:, LATE_S]

    def _feel(self, estimate: Estimate) -> Felt:
        times_s = self._moments_s(estimate)
        return _integrate(
            self._readings, times_s[:-1], np.diff(times_s), estimate.states[:-1], estimate.shared
        )

    def _misses(self, estimate: Estimate, felt: Felt) -> np.ndarray:
        states, mount, gravity = estimate.states, estimate.imu_from_camera, _gravity(estimate)
        cameras = estimate.attitudes
        if states[:, TURN_RAD].any():
            cameras = cameras @ rotations(states[:, TURN_RAD])
        attitudes = cameras @ mount[:3, :3].T
        places_m = estimate.shared[SQUARE_M] * states[:, PLACE] - attitudes @ mount[:3, 3]
        velocities, span_s = states[:, VELOCITY_M_S], np.diff(self._moments_s(estimate))[:, None]
        error = attitudes[1:].swapaxes(1, 2) @ attitudes[:-1] @ felt.rotation
        turn = (error - error.swapaxes(1, 2))[:, (2, 0, 1), (1, 2, 0)] / 2
        speed = np.diff(velocities, axis=0) - gravity * span_s - _turned(attitudes[:-1], felt.velocity_m_s)
        coasted_m = (velocities[:-1] + gravity * span_s / 2) * span_s
        shift = np.diff(places_m, axis=0) - coasted_m - _turned(attitudes[:-1], felt.shift_m)
        drift, priors = np.diff(states[:, BIASES], axis=0), states[:-1, BIASES.start + 3 :]
        # Less what the error of the velocity explains, that of the position is independent of it.
        return np.hstack([turn, speed, shift - speed * span_s / 2, drift, priors, states[1:, LATE_S:]])


def _integrate(
    readings: Readings, starts_s: np.ndarray, spans_s: np.ndarray, states: np.ndarray, shared: np.ndarray
) -> Felt:
    step_s = spans_s / _STEPS
    steps = readings.steps(starts_s, spans_s, shared[ACCEL_LAG_S]) - states[:, BIASES].T[:, None] * step_s
    turns = np.tensordot(np.eye(3) + shared[GYRO_ERRORS][_SYMMETRIC], steps[:3], 1)
    kicks = np.tensordot(np.eye(3) + shared[ACCEL_ERRORS].reshape(3, 3), steps[3:], 1)
    turns += np.cross(turns.cumsum(axis=1), turns, axis=0) / 2  # coning
    midway = turns.cumsum(axis=1) - turns / 2
    square, swung = np.square(midway).sum(axis=0), np.cross(midway, kicks, axis=0)
    kicks += (1 - square / 6) * swung + (0.5 - square / 24) * np.cross(midway, swung, axis=0)  # Rodrigues
    shift_m = (np.arange(_STEPS, 0, -1) - 0.5) @ kicks * step_s
    return Felt(rotations(turns.sum(axis=1).T), kicks.sum(axis=1).T, shift_m.T)


def _gravity(estimate: Estimate) -> np.ndarray:
    return -GRAVITY_M_S2 * estimate.board_from_world[:, 2]


def _turned(attitudes: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    return np.einsum("nij,nj->ni", attitudes, vectors)


def _jitter_s(stamps_s: np.ndarray) -> float:
    """Sensors run evenly, so uneven stamps are wrong stamps."""
    steps_s = np.diff(stamps_s)
    return float(np.percentile(abs(steps_s - np.median(steps_s)), 68) / np.sqrt(2))


def _densities(views: Views) -> np.ndarray:
    """As tracking would measure them, but over the whole recording."""
    imu, vibration = np.empty(len(views.imu_times_s), IMU), Vibration(ImuNoise())
    imu["stamp_ns"] = (views.imu_times_s - views.imu_times_s[0]) * 1e9 + 1
    imu["gyro_rad_s"], imu["accel_m_s2"] = np.hsplit(views.imu_readings, 2)
    for stretch in np.array_split(imu, 12):
        vibration.add(stretch, at_rest=False)
    return vibration.densities
