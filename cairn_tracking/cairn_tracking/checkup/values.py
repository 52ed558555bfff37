"""What an IMU's values show by themselves: dead or clipped axes, and the size of gravity."""

from collections.abc import Iterator

import numpy as np

from cairn_core.geometry import GRAVITY_M_S2
from cairn_tracking.checkup.findings import OK, PROBLEM, Finding, graded
from cairn_tracking.plausibility import gravity_advice

DAMP = "Mount the rig on dampers, and balance the propellers."

_SENSORS = {"gyro_rad_s": ("gyro", "rad/s"), "accel_m_s2": ("accelerometer", "m/s2")}
_GRAVITY_ERROR = (0.04, 0.12)  # each pair: a note and a problem above these
_CLIPPED_SHARE = (0.0005, 0.03)


def check_values(imu: np.ndarray) -> Iterator[Finding]:
    """Of valid samples."""
    if len(imu) < 2:
        return
    for field, (sensor, unit) in _SENSORS.items():
        if not np.ptp(imu[field], axis=0).any():
            text = f"The {sensor} never changes. Choose a topic that has both sensors, such as imu/data_raw."
            yield Finding(PROBLEM, "IMU", text)
            return
        share, limit = max(_clipped(sign * axis) for axis in imu[field].T for sign in (1, -1))
        if (level := graded(share, *_CLIPPED_SHARE)) is not OK:
            text = f"The {sensor} clips at {limit:.3g} {unit} in {share:.1%} of its samples. Widen its range."
            yield Finding(level, "IMU", f"{text} {DAMP}")
    yield from _check_gravity(imu)


def _clipped(values: np.ndarray) -> tuple[float, float]:
    """The share that is piled up at the top, and that value."""
    top = values.max()
    band = 0.005 * (reach := top - values.mean())
    piled, next_below = np.count_nonzero(values > top - band), np.count_nonzero(values > top - 5 * band)
    clips = top > 1.0 and reach > 0.5 and piled >= 5 and 2 * piled > 1.5 * next_below
    return (piled / len(values) if clips else 0.0), float(top)


def _check_gravity(imu: np.ndarray) -> Iterator[Finding]:
    # In short runs, which a turning rig does not average away.
    run = int(np.clip(0.25e9 / max(np.median(np.diff(imu["stamp_ns"])), 1e6), 1, len(imu)))
    means = imu["accel_m_s2"][: len(imu) // run * run].reshape(-1, run, 3).mean(axis=1)
    force = float(np.median(np.linalg.norm(means, axis=1)))
    if abs(force - 1) < 0.12:
        text = f"The accelerometer reads {force:.2f}, so it is in g. Have its driver publish m/s2."
        yield Finding(PROBLEM, "IMU", text)
    elif (level := graded(abs(force / GRAVITY_M_S2 - 1), *_GRAVITY_ERROR)) is not OK:
        text = (
            f"The accelerometer reads gravity as {force:.2f}, not 9.81. "
            "If its gain is at fault, the map's size is off too. Calibrate it in the autopilot."
        )
        yield Finding(level, "IMU", gravity_advice(imu) or text)
