"""Telling a wrong solution from a right one, so that a wrong map is never built in silence."""

import math

import numpy as np

from cairn_core.geometry import GRAVITY_M_S2, Pose
from cairn_tracking.adjustment import OUTLIER_SIGMAS, Linearised
from cairn_tracking.corrections import MOUNT_TURN_RAD
from cairn_tracking.state import ACCEL_BIAS, GYRO_BIAS, VELOCITY

DISAGREE = "the camera and the IMU disagree about the motion"
RUNAWAY = "the speed became impossible"
REMEDY = "Check the camera-IMU transform and its direction, the lens, the clocks, and the IMU's axes."
AIMED_AWAY = "The camera faces the"

_MAX_AIM_RAD = 0.9  # above or below the horizon
_MAX_SPEED_M_S = 40.0
_MAX_GYRO_BIAS_RAD_S = 0.25
_MAX_ACCEL_BIAS_M_S2 = 1.0
_MAX_MOUNT_TURN_RAD = 0.15
_MAX_IMU_MISFIT = 4.0
_MAX_OUTLIER_SHARE = 0.15
_MAX_LONE_SHARE = 0.6  # of corners seen once only: a wrong gyro sends the search for them astray


def runs_away(state: np.ndarray) -> bool:
    return not math.hypot(*state[VELOCITY]) < _MAX_SPEED_M_S  # NaN too


def objection(solved: Linearised, starting: bool) -> str:
    """Empty if there is none. A start can wait for better, so it gets half the leeway of a flight."""
    leeway, newest = 1.0 if starting else 2.0, solved.estimate.states[-1]
    if runs_away(newest):
        return RUNAWAY
    errors = solved.anchors.checked_errors()
    measures = (
        np.abs(newest[GYRO_BIAS]).max() / _MAX_GYRO_BIAS_RAD_S,
        np.abs(newest[ACCEL_BIAS]).max() / _MAX_ACCEL_BIAS_M_S2,
        np.linalg.norm(solved.estimate.corrections[MOUNT_TURN_RAD]) / _MAX_MOUNT_TURN_RAD,
        (1 - len(errors) / max(len(solved.anchors.error_sigmas), 1)) / _MAX_LONE_SHARE,
        solved.imu_misfit / _MAX_IMU_MISFIT,
        np.count_nonzero(errors > OUTLIER_SIGMAS) / max(len(errors), 1) / _MAX_OUTLIER_SHARE,
    )
    return "" if all(measure < leeway for measure in measures) else DISAGREE


def up_advice(imu: np.ndarray, body_from_camera: Pose) -> str:
    if wrong := gravity_advice(imu):
        return wrong
    up = imu["accel_m_s2"].sum(axis=0)
    rise = up @ body_from_camera[:3, 2]
    if abs(rise) <= np.sin(_MAX_AIM_RAD) * np.linalg.norm(up):
        return ""
    what = "sky" if rise > 0 else "ground"
    return f"{AIMED_AWAY} {what}. Point it at the wall, and tracking starts by itself."


def gravity_advice(imu: np.ndarray) -> str:
    force_m_s2 = np.linalg.norm(imu["accel_m_s2"].mean(axis=0)) if len(imu) else GRAVITY_M_S2
    if 0.5 < force_m_s2 / GRAVITY_M_S2 < 2.0:
        return ""
    return (
        f"The accelerometer and gravity disagree: it reads about {force_m_s2:.0f}, not 9.8. "
        "Publish it in m/s2, with gravity left in."
    )
