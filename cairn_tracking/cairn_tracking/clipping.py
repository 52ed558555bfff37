"""Samples at the end of a sensor's range. Taken as they come, they would bend the scale."""

import numpy as np

_LEAST_PILED = 3  # samples of one leg that share its extreme value exactly
_LEAST_RAILS = np.repeat([1.0, 10.0], 3)  # no gyro's or accelerometer's range ends nearer to zero
_EXCESS = 0.03  # of the range, for each sample of a run: what the truth may lie beyond it


def unclipped(imu: np.ndarray, noise: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A leg's samples, and ImuNoise's densities for them.

    Vibration swings alike both ways, so a clipped peak is restored from a trough. A long run is only doubted.
    """
    readings = np.hstack([imu["gyro_rad_s"], imu["accel_m_s2"]])
    for sign in (1, -1):
        rails = (values := sign * readings).max(axis=0)
        piled = values == rails
        for axis in np.flatnonzero((piled.sum(axis=0) >= _LEAST_PILED) & (rails > _LEAST_RAILS)):
            rows, ordered = piled[:, axis], np.sort(values[:, axis])
            if 2 * len(np.unique(ordered)) < np.count_nonzero(~rows):  # a coarse sensor repeats any value
                continue
            imu, noise = imu.copy(), noise.copy()
            peaks = np.maximum(2 * np.median(ordered) - ordered[: rows.sum()], rails[axis])
            imu[("gyro_rad_s", "accel_m_s2")[axis // 3]][rows, axis % 3] = sign * peaks
            noise[axis // 3] = np.hypot(noise[axis // 3], rails[axis] * _doubt_rt_s(rows, imu["stamp_ns"]))
    return imu, noise


def _doubt_rt_s(clipped: np.ndarray, stamps_ns: np.ndarray) -> float:
    """As a noise density, for a range of one."""
    runs = np.diff(np.flatnonzero(np.diff(clipped, prepend=False, append=False)))[::2]
    duration_s = float(np.ptp(stamps_ns)) * 1e-9
    return float(np.linalg.norm(np.minimum(_EXCESS * runs, 1.0) * runs) / len(clipped) * np.sqrt(duration_s))
