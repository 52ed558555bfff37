"""Legs that the IMU's samples do not span: a wait on the ground, and a loss between two joined stretches."""

import numpy as np

from cairn_tracking.inertial import GRAVITY, OFFSET_WALK_S_RTHZ, Delta
from cairn_tracking.small import hat
from cairn_tracking.state import BIASES, CHANGE, POSITION, VELOCITY, rotation_of

_STILL_NS = 700_000_000  # of a take-off's samples. The rest allow for its having been noticed late
_HOLD_SIGMAS = np.array([*np.repeat([0.01, 0.1, 10.0, 0.01, 0.1], 3), 0.01])


def delta_from(
    state: np.ndarray, at_rest: bool, imu: np.ndarray, span_ns: tuple[int, int], noise: np.ndarray
) -> Delta:
    """Samples that begin late, after a keyframe at rest, are the end of a wait."""
    if at_rest and span_ns[0] < imu["stamp_ns"][0] < span_ns[1] - _STILL_NS:
        return TakeOff(state, imu, span_ns, noise)
    return Delta(imu, *span_ns, state[BIASES], noise)


class TakeOff(Delta):
    """However the biases have crept during the wait, its last samples measure them afresh."""

    def __init__(self, state: np.ndarray, imu: np.ndarray, span_ns: tuple[int, int], noise: np.ndarray):
        moving_ns = int(imu["stamp_ns"][0]) + _STILL_NS
        still = imu[imu["stamp_ns"] < moving_ns]
        self._mean = np.concatenate([still["gyro_rad_s"].mean(axis=0), still["accel_m_s2"].mean(axis=0)])
        super().__init__(imu, moving_ns, span_ns[1], self._standing(state)[BIASES], noise)
        by_bias = self._transition[:, 9:15]
        self.covariance += by_bias * (noise[:2].repeat(3) ** 2 / (_STILL_NS * 1e-9)) @ by_bias.T
        self.covariance[-1, -1] = OFFSET_WALK_S_RTHZ**2 * (span_ns[1] - span_ns[0]) * 1e-9

    def predict(self, state: np.ndarray) -> np.ndarray:
        return super().predict(self._standing(state))

    def compare(self, before: np.ndarray, after: np.ndarray) -> np.ndarray:
        compared = super().compare(self._standing(before), after)
        compared[:, :3] += compared[:, 12:15] @ hat(GRAVITY @ rotation_of(before))
        compared[:, 6:15] = 0.0
        return compared

    def _standing(self, state: np.ndarray) -> np.ndarray:
        standing = state.copy()
        standing[VELOCITY], standing[BIASES] = (
            0.0,
            self._mean + np.r_[0.0, 0.0, 0.0, GRAVITY @ rotation_of(state)],
        )
        return standing


class Hold(Delta):
    """Across a loss the IMU says nothing. This keeps two states as they stand, unless ties know better."""

    def __init__(self, before: np.ndarray, after: np.ndarray):
        body_from_odom = rotation_of(before).T
        self.duration_s, self.biases, self.rotation = (
            0.0,
            before[BIASES].copy(),
            body_from_odom @ rotation_of(after),
        )
        self.shift = (
            (after - before)[POSITION.start : VELOCITY.stop].reshape(2, 3) @ body_from_odom.T
        ).ravel()
        self._transition, self.covariance = np.eye(CHANGE), np.diag(_HOLD_SIGMAS**2)
