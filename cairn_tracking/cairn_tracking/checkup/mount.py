"""The stated mount against the one that the turns show, and the usual mistakes that lead to it."""

import math
from collections.abc import Iterator

import numpy as np

from cairn_core.camera import LINK_FROM_OPTICAL
from cairn_core.geometry import Pose, invert, make_pose
from cairn_core.rig import Rig
from cairn_tracking.checkup.alignment import turn_between
from cairn_tracking.checkup.epipolar import Fit
from cairn_tracking.checkup.findings import (
    AGAIN,
    COPES,
    HOW_TO_TURN,
    NOTE,
    OK,
    PROBLEM,
    UNCHECKED,
    Finding,
    graded,
)

# A note and a problem above these. Between the two, tracking finds the error and allows for it.
_MOUNT_DEG = (1.5, 10.0)
_LEVER_M = (1.0, 3.0)
_LEAST_SIGMA_DEG = 0.3  # what real lenses and gyros leave, whatever the fit says

_ABOUT_X, _ABOUT_Y = np.diag([1.0, -1.0, -1.0, 1.0]), np.diag([-1.0, 1.0, -1.0, 1.0])  # half turns


def check_lever(rig: Rig) -> Iterator[Finding]:
    lever_m = float(np.linalg.norm(rig.body_from_camera[:3, 3]))
    if (level := graded(lever_m, *_LEVER_M)) is not OK:
        text = f"The calibration puts the camera {lever_m:.3g} m from the IMU. Give that distance in metres."
        yield Finding(level, "Mount", text)


def check_mount(body_from_camera: Pose, found: Fit) -> Finding:
    if np.linalg.det(true := found.gyro_from_camera) < 0:
        return Finding(
            PROBLEM,
            "Mount",
            "An axis of the gyro has the wrong sign, or two are swapped. Correct it in the driver.",
        )
    stated = body_from_camera[:3, :3]
    variances, axes = np.linalg.eigh(found.mount_covariance)
    _, sigma_deg, worst_deg = np.degrees(np.sqrt(variances)).clip(_LEAST_SIGMA_DEG * found.doubt)
    if shown := 3 * worst_deg < _MOUNT_DEG[1]:
        error_deg, sigma_deg = _degrees_between(stated, true), worst_deg
    else:  # turns about one axis tell only where that axis lies
        error_deg = math.degrees(math.acos(np.clip((true @ axes[:, 2]) @ (stated @ axes[:, 2]), -1, 1)))
    level = graded(error_deg - 2 * sigma_deg, *_MOUNT_DEG)
    off = f"The camera sits {error_deg:.0f} degrees off its calibration."
    if level is PROBLEM and 3 * sigma_deg < _MOUNT_DEG[1]:
        text = f"{off} {_mistake(body_from_camera, true) if shown else AGAIN}"
    elif not shown:
        level, text = UNCHECKED, f"The rig did not turn about enough axes. {HOW_TO_TURN}"
    elif level is NOTE:
        text = f"{off} {COPES}"
    else:
        text = f"It fits the gyro to {max(error_deg, worst_deg):.1f} degrees."
    return Finding(level, "Mount", text)


def _degrees_between(a: np.ndarray, b: np.ndarray) -> float:
    return math.degrees(np.linalg.norm(turn_between(a, b)))


def _mistake(stated: Pose, true: np.ndarray) -> str:
    mirrored = "It fits a mirrored picture: turn the driver's flip off."
    known = [
        (invert(stated), "The inverse fits: swap T_cam_imu and T_imu_cam, or the two frames on /tf_static."),
        (
            stated @ make_pose(LINK_FROM_OPTICAL, np.zeros(3)),
            "Give the camera's optical frame: x right, y down, z forward.",
        ),
        (
            _ABOUT_X @ stated,
            "It fits with the IMU's z axis down and y negated, as between forward-right-down and "
            "forward-left-up. Or the picture is upside down.",
        ),
        (stated @ _ABOUT_X, mirrored),
        (stated @ _ABOUT_Y, mirrored),
    ]
    fitting, text = min(known, key=lambda pair: _degrees_between(pair[0][:3, :3], true))
    if _degrees_between(fitting[:3, :3], true) > _MOUNT_DEG[1]:
        fitting, text = make_pose(true, stated[:3, 3]), f"It may be another rig's. {AGAIN}"
    elif text == mirrored:  # no transform mends that
        return text
    return f"{text} The transform that fits is T_imu_cam: {(fitting.round(4) + 0.0).tolist()}."
