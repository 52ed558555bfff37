"""How wrong the step from one keyframe to the next may be: a variance in radians, and one in metres."""

import math
from typing import NamedTuple

import numpy as np

from cairn_core.geometry import Pose
from cairn_core.records import Leg
from cairn_tracking.loops.places import MIN_ANCHORS, TIED_TRACKS, Place
from cairn_tracking.loops.ties import Optics

_TURN_SIGMAS, _SHIFT_SIGMAS = 0.3, 0.7  # in sigmas of a sighting, over the usual parallax of a step
_USUAL_PARALLAX_RAD = 0.05
_FAR_M = 20.0  # stands in for the depth of a view with no anchors
_YOUNG_SCALE_SIGMA = 0.1  # of the first step after a break; it falls as the IMU sees more
_GYRO_RAD_S, _SPEED_M_S, _ACCEL_M_S2 = 0.002, 0.03, 0.04
_TOP_SPEED_M_S = 3.0


class Bridge(NamedTuple):
    """Where the IMU puts a new stretch's `odom`, as the last keyframe's camera sees it."""

    last_from_odom: Pose
    at_m: np.ndarray  # in `odom`, where the variances hold
    rad2: float
    m2: float

    def step_to(self, odom_from_camera: Pose) -> tuple[Pose, float, float]:
        lever_m2 = np.sum((odom_from_camera[:3, 3] - self.at_m) ** 2)
        return self.last_from_odom @ odom_from_camera, self.rad2, self.m2 + self.rad2 * lever_m2


def is_break(before: Place, after: Place) -> bool:
    return (
        before.keyframe.key.segment != after.keyframe.key.segment
        or after.shared_tracks(before) <= TIED_TRACKS
    )


def flown(after: Place, moved: Pose, leg: Leg, optics: Optics, age: int) -> tuple[float, float]:
    # A wait on the ground leaves no samples, and no doubt.
    stamp_ns = after.keyframe.stamp_ns
    moving_s = (stamp_ns - leg.imu["stamp_ns"].min(initial=stamp_ns)) * 1e-9
    return tracked(after, float(np.linalg.norm(moved[:3, 3])), moving_s, optics, age)


def tracked(
    after: Place, distance_m: float, moving_s: float, optics: Optics, age: int
) -> tuple[float, float]:
    """`age` counts the keyframes since tracks were last broken; at 0, only the IMU links the two."""
    depth_m = after.depth_m if len(after.anchors) >= MIN_ANCHORS else _FAR_M
    sigma = max(optics.sigma, optics.depth_noise)
    steps = 0.2 + distance_m / depth_m / _USUAL_PARALLAX_RAD
    rad2, m2 = steps * (_TURN_SIGMAS * sigma) ** 2, steps * (_SHIFT_SIGMAS * sigma * depth_m) ** 2
    if optics.depth_noise and after.keyframe.depth:  # ICP needs no tracks, and knows the scale
        return rad2, m2
    if age:
        return rad2, m2 + (_YOUNG_SCALE_SIGMA * distance_m / (1 + age)) ** 2
    blind_m = _SPEED_M_S * moving_s + _ACCEL_M_S2 * moving_s**2 / 2
    return rad2 + (_GYRO_RAD_S * moving_s) ** 2, m2 + blind_m**2


def unknown(before: Place, after: Place) -> tuple[float, float]:
    """Across a loss that nothing bridged: any heading, and as far as a drone flies."""
    lost_s = (after.keyframe.stamp_ns - before.keyframe.stamp_ns) * 1e-9
    return math.pi**2, (_TOP_SPEED_M_S * lost_s) ** 2
