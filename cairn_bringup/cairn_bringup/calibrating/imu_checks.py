"""Faults of an IMU's driver that no calibration can mend, each by its name."""

import numpy as np

from cairn_bringup.calibrating.alignment import Alignment
from cairn_bringup.calibrating.doubts import Sigmas
from cairn_bringup.calibrating.estimate import ACCEL_ERRORS, GYRO_ERRORS, SQUARE_M, Estimate
from cairn_bringup.calibrating.inertia import LONGEST_LINK_S
from cairn_bringup.calibrating.views import Views
from cairn_core.errors import InputError
from cairn_core.geometry import GRAVITY_M_S2

_CLEAR_RATE_RAD_S = 0.1
_WRONG_AXES = 0.15
_NOTABLE_GAIN = 0.02


def check_samples(views: Views) -> None:
    """Whatever can be told before the camera's motion is known."""
    (first_s, last_s), frames_s = views.imu_times_s[[0, -1]], views.stamps_s
    if min(last_s, frames_s[-1]) - max(first_s, frames_s[0]) < np.ptp(frames_s) / 3:
        raise InputError(
            f"The images run from 0 to {frames_s[-1]:.1f} s, but the IMU's samples from {first_s:.1f} to "
            f"{last_s:.1f} s. Record both all through, and have both drivers stamp by one clock."
        )
    if len(frames_s) > 1 and (step_s := np.median(np.diff(frames_s))) > LONGEST_LINK_S:
        raise InputError(
            f"The images are {step_s:.1f} s apart, too far to compare with the IMU. Record ten or more a "
            "second, or calibrate the lens alone with --set reading.imu=none."
        )
    force = float(np.median(np.linalg.norm(views.imu_readings[:, 3:], axis=1)))
    if not 0.8 < force / GRAVITY_M_S2 < 1.25:
        unit = ", so it is in g" if 0.8 < force < 1.25 else ""
        raise InputError(
            f"The accelerometer typically reads {force:.2f}{unit}. Have its driver publish m/s², with "
            "gravity left in: 9.8 at rest."
        )


def check_gyro(found: Alignment) -> None:
    if not 0.75 < found.gain < 1.33:
        unit = ", so it is in degrees a second" if 0.75 < np.radians(found.gain) < 1.33 else ""
        raise InputError(
            f"The gyro reads {found.gain:.3g} times what the camera turns{unit}. "
            "Have its driver publish rad/s."
        )
    if found.mirrored and found.rates_rad_s[2] > _CLEAR_RATE_RAD_S:
        raise InputError(
            "The gyro's axes are left-handed: one is reversed, or two are swapped. Correct its driver."
        )


def check_accelerometer(estimate: Estimate, sigmas: Sigmas, strained: bool) -> None:
    if strained or abs(estimate.shared[ACCEL_ERRORS]).max() > _WRONG_AXES:
        raise InputError(
            "The accelerometer did not feel the motion that the camera saw: most likely its axes are not the "
            "gyro's. Have the driver give both in one frame, and keep the board still."
        )
    if estimate.shared[SQUARE_M] < -5 * sigmas.square_m:
        raise InputError(
            "The accelerometer's sign is reversed. Have its driver publish +9.8 on the axis that points up."
        )


def gain_warnings(estimate: Estimate) -> list[str]:
    """Tracking takes the gains as they come."""
    corrections = {
        "gyro": estimate.shared[GYRO_ERRORS][:3],
        "accelerometer": estimate.shared[ACCEL_ERRORS][::4],
    }
    return [
        f"The {name} is off by {abs(errors).max():.0%} on one axis, which this file cannot correct. "
        "Calibrate the IMU in its autopilot or driver."
        for name, errors in corrections.items()
        if abs(errors).max() > _NOTABLE_GAIN
    ]
