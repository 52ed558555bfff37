"""What tracking finds out about the rig: five numbers that every adjustment refines."""

import numpy as np

from cairn_core.geometry import Pose, make_pose
from cairn_tracking.small import exp

OFFSET_S = 0  # IMU clock minus camera clock
READOUT_S = 1  # of a rolling shutter, from the top row to the bottom
MOUNT_TURN_RAD = slice(2, 5)  # of the camera about its own axes, from its calibration
CORRECTIONS = 5

# How far a rig is expected to be from its calibration.
SIGMAS = (0.03, 0.01, 0.01, 0.01, 0.01)


def as_calibrated(time_offset_s: float) -> np.ndarray:
    return np.array([time_offset_s, 0.0, 0.0, 0.0, 0.0])


def corrected_mount(body_from_camera: Pose, corrections: np.ndarray) -> Pose:
    return body_from_camera @ make_pose(exp(corrections[MOUNT_TURN_RAD].copy()), np.zeros(3))
