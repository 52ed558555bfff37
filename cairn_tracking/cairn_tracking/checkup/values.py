"""What an IMU's values show by themselves: dead or clipped axes, gravity's size, and absurd figures."""

from collections.abc import Iterator
from dataclasses import astuple

import numpy as np

from cairn_core.geometry import GRAVITY_M_S2
from cairn_core.rig import ImuNoise
from cairn_tracking.checkup.findings import NOTE, OK, PROBLEM, Finding, graded
from cairn_tracking.plausibility import gravity_advice
from cairn_tracking.vibration import MOST_DECLARED

DAMP = "Mount the rig on dampers, and balance the propellers."

_MOST_READING = 1000.0
_SENSORS = {"gyro_rad_s": ("gyro", "rad/s"), "accel_m_s2": ("accelerometer", "m/s2")}
_GRAVITY_ERROR = (0.04, 0.12)  # each pair: a note and a problem above these
_CLIPPED_SHARE = (0.0005, 0.03)


def possible(*readings: np.ndarray) -> np.ndarray:
    """Of (N, 3) readings, the rows that are neither NaN nor beyond any IMU's range."""
    return np.asarray((abs(np.hstack(readings)) < _MOST_READING).all(axis=1))


def valid(imu: np.ndarray) -> np.ndarray:
    return imu[possible(imu["gyro_rad_s"], imu["accel_m_s2"])]


def check_declared_noise(declared: ImuNoise) -> Iterator[Finding]:
    if np.greater(astuple(declared), astuple(MOST_DECLARED)).any():
        text = (
            "The IMU's declared noise is unrealistically high, and was capped: it is measured in flight. "
            "State continuous-time densities in SI units, as Kalibr does."
        )
        yield Finding(NOTE, "Calibration", text)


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
        text = f"The accelerometer reads {force:.2f}, so it is in g. Cairn converts it; m/s2 is right."
        yield Finding(NOTE, "IMU", text)
    elif (level := graded(abs(force / GRAVITY_M_S2 - 1), *_GRAVITY_ERROR)) is not OK:
        text = (
            f"The accelerometer reads gravity as {force:.2f}, not 9.81. "
            "If its gain is at fault, the map's size is off too. Calibrate it in the autopilot."
        )
        yield Finding(level, "IMU", gravity_advice(imu) or text)
