"""IMU preintegration on the manifold (Forster et al. 2017), with the biases' walk in its covariance."""

from functools import cached_property

import numpy as np

from cairn_core.geometry import GRAVITY_M_S2
from cairn_core.jit import kernel
from cairn_tracking.small import (
    add_block,
    apply,
    exp,
    hat,
    identity,
    inverse_right_jacobian,
    log,
    mul,
    right_jacobian,
    transposed,
)
from cairn_tracking.state import BIASES, CHANGE, POSITION, VELOCITY, rotation_in, rotation_of

GRAVITY = np.array([0.0, 0.0, -GRAVITY_M_S2])

OFFSET_WALK_S_RTHZ = 3e-4


class Delta:
    """What the IMU felt between two moments, in the body's frame at the first."""

    def __init__(self, imu: np.ndarray, start_ns: int, end_ns: int, biases: np.ndarray, noise: np.ndarray):
        self.duration_s, self.biases = (end_ns - start_ns) * 1e-9, biases.copy()
        times_s = (imu["stamp_ns"] - start_ns) * 1e-9
        readings = np.hstack([imu["gyro_rad_s"], imu["accel_m_s2"]]) - biases
        self.rotation, self.shift, self._transition, self.covariance = _integrate(
            times_s, readings, self.duration_s, noise
        )

    def predict(self, state: np.ndarray) -> np.ndarray:
        """Dead reckoning, from a state with the biases that this was integrated with."""
        rotation, span_s, after = rotation_of(state), self.duration_s, state.copy()
        after[:9] = (rotation @ self.rotation).ravel()
        after[POSITION] += (state[VELOCITY] + 0.5 * span_s * GRAVITY) * span_s + rotation @ self.shift[:3]
        after[VELOCITY] += span_s * GRAVITY + rotation @ self.shift[3:]
        return after

    def retrace(self, state: np.ndarray) -> np.ndarray:
        """The state that `predict` would carry to this one."""
        rotation, span_s, before = rotation_of(state) @ self.rotation.T, self.duration_s, state.copy()
        before[:9] = rotation.ravel()
        before[VELOCITY] -= span_s * GRAVITY + rotation @ self.shift[3:]
        before[POSITION] -= (before[VELOCITY] + 0.5 * span_s * GRAVITY) * span_s + rotation @ self.shift[:3]
        return before

    def compare(self, before: np.ndarray, after: np.ndarray) -> np.ndarray:
        """(16, 33): the residual's Jacobian for a change of each state, then the residual itself."""
        bias_change = before[BIASES] - self.biases
        return _compare(
            before, after, self.duration_s, self.rotation, self.shift, self._transition, bias_change
        )

    @cached_property
    def whitening(self) -> np.ndarray:
        # After a long hover the errors are all but perfectly correlated; this keeps the factor finite.
        padded = self.covariance + np.diag(1e-6 * np.diag(self.covariance) + 1e-14)
        return np.linalg.inv(np.linalg.cholesky(padded))


@kernel
def _integrate(
    times_s: np.ndarray, readings: np.ndarray, duration_s: float, noise: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The midpoint rule on readings joined by straight lines, and held beyond the first and last."""
    rotation, shift, unit = identity(3), np.zeros(6), identity(3)
    transition, covariance = identity(CHANGE), np.zeros((CHANGE, CHANGE))
    half_turn, force, count = np.empty(3), np.empty(3), len(times_s)
    covariance[15, 15] = OFFSET_WALK_S_RTHZ**2 * duration_s
    for n in range(count + 1):
        start_s = 0.0 if n == 0 else max(times_s[n - 1], 0.0)
        step_s = (duration_s if n == count else min(times_s[n], duration_s)) - start_s
        if step_s <= 0.0:
            continue
        a, b = max(n - 1, 0), min(n, count - 1)
        share = (start_s + 0.5 * step_s - times_s[a]) / max(times_s[b] - times_s[a], 1e-9) if b > a else 0.0
        for i in range(3):
            half_turn[i] = 0.5 * step_s * (readings[a, i] + share * (readings[b, i] - readings[a, i]))
            force[i] = readings[a, 3 + i] + share * (readings[b, 3 + i] - readings[a, 3 + i])
        half = exp(half_turn)
        midway = mul(rotation, half)
        accel, by_turn = apply(midway, force), mul(mul(midway, hat(force)), transposed(half))

        step = identity(CHANGE)
        add_block(step, 0, 0, transposed(mul(half, half)), 1.0)
        add_block(step, 0, 0, unit, -1.0)
        add_block(step, 0, 9, transposed(half), -step_s)
        add_block(step, 3, 6, unit, step_s)
        for row, factor in ((3, 0.5 * step_s**2), (6, step_s)):
            add_block(step, row, 0, by_turn, -factor)
            add_block(step, row, 9, by_turn, 0.5 * step_s * factor)
            add_block(step, row, 12, midway, -factor)
        transition = mul(step, transition)
        covariance = mul(step, transposed(mul(step, covariance)))

        # Across missing samples the straight line is a guess, and gets worse with the gap.
        doubt = 1.0 + (max(times_s[b] - times_s[a], step_s) / 0.025) ** 4
        for i in range(3):
            accel_variance = doubt * noise[1] ** 2 * step_s
            covariance[i, i] += doubt * noise[0] ** 2 * step_s
            covariance[3 + i, 3 + i] += accel_variance * step_s**2 / 3.0
            covariance[3 + i, 6 + i] += accel_variance * step_s / 2.0
            covariance[6 + i, 3 + i] += accel_variance * step_s / 2.0
            covariance[6 + i, 6 + i] += accel_variance
            covariance[9 + i, 9 + i] += noise[2] ** 2 * step_s
            covariance[12 + i, 12 + i] += noise[3] ** 2 * step_s
            shift[i] += (shift[3 + i] + 0.5 * accel[i] * step_s) * step_s
            shift[3 + i] += accel[i] * step_s
        rotation = mul(midway, half)
    return rotation, shift, transition, covariance


@kernel
def _compare(
    before: np.ndarray,
    after: np.ndarray,
    span_s: float,
    rotation: np.ndarray,
    shift: np.ndarray,
    transition: np.ndarray,
    bias_change: np.ndarray,
) -> np.ndarray:
    out, correction, turn_by_bias = np.zeros((CHANGE, 2 * CHANGE + 1)), np.zeros(9), np.empty((3, 3))
    for i in range(9):
        for j in range(6):
            correction[i] += transition[i, 9 + j] * bias_change[j]
            if i >= 3:
                out[i, 9 + j] = -transition[i, 9 + j]
            elif j < 3:
                turn_by_bias[i, j] = transition[i, 9 + j]

    body_from_odom = transposed(rotation_in(before))
    turned = mul(body_from_odom, rotation_in(after))
    error = mul(transposed(mul(rotation, exp(correction[:3]))), turned)
    turn = log(error)
    by_turn = inverse_right_jacobian(turn)
    add_block(out, 0, 0, mul(by_turn, transposed(turned)), -1.0)
    add_block(
        out,
        0,
        9,
        mul(mul(by_turn, transposed(error)), mul(right_jacobian(correction[:3]), turn_by_bias)),
        -1.0,
    )
    add_block(out, 0, CHANGE, by_turn, 1.0)

    moved, sped = np.empty(3), np.empty(3)
    for i in range(3):
        moved[i] = after[9 + i] - before[9 + i] - (before[12 + i] + 0.5 * GRAVITY[i] * span_s) * span_s
        sped[i] = after[12 + i] - before[12 + i] - GRAVITY[i] * span_s
        out[i, -1] = turn[i]
    for row, felt in ((3, apply(body_from_odom, moved)), (6, apply(body_from_odom, sped))):
        add_block(out, row, 0, hat(felt), 1.0)
        add_block(out, row, row, body_from_odom, -1.0)
        add_block(out, row, CHANGE + row, body_from_odom, 1.0)
        for i in range(3):
            out[row + i, -1] = felt[i] - shift[row - 3 + i] - correction[row + i]
    add_block(out, 3, 6, body_from_odom, -span_s)

    for i in range(9, CHANGE):
        out[i, i], out[i, CHANGE + i], out[i, -1] = -1.0, 1.0, after[6 + i] - before[6 + i]
    return out
