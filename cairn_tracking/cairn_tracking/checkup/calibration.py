"""The stated lens and mount against what the pictures and the gyro show."""

import math
from collections.abc import Iterator

import numpy as np

from cairn_core.camera import LINK_FROM_OPTICAL
from cairn_core.rig import Rig
from cairn_tracking.checkup.alignment import Alignment, turn_between
from cairn_tracking.checkup.epipolar import Fit
from cairn_tracking.checkup.findings import NOTE, OK, PROBLEM, UNCHECKED, Finding, graded

# A note and a problem above these. Between the two, tracking finds the error and allows for it.
_MOUNT_DEG = (1.5, 10.0)
_FOCAL_SHARE = (0.03, 0.12)
_LEVER_M = (1.0, 3.0)
_GAIN_SHARE, _BIAS_RAD_S = 0.05, 0.25  # problems above these
_LEAST_SIGMA_DEG, _LEAST_FOCAL_SIGMA = 0.3, 0.015  # what real lenses and gyros leave, whatever the fit says
_GOOD_MISFIT_PX = 0.25

_ABOUT_X, _ABOUT_Y = np.diag([1.0, -1.0, -1.0]), np.diag([-1.0, 1.0, -1.0])  # half turns
_AGAIN = "Run `cairn calibrate`."
COPES = "Cairn allows for it; `cairn calibrate` does better."
_HOW_TO_TURN = "Before a textured wall, slowly pan the rig, nod it and roll it, 20 degrees each way."


def check_lever(rig: Rig) -> Iterator[Finding]:
    lever_m = float(np.linalg.norm(rig.body_from_camera[:3, 3]))
    if (level := graded(lever_m, *_LEVER_M)) is not OK:
        text = f"The calibration puts the camera {lever_m:.3g} m from the IMU. Give that distance in metres."
        yield Finding(level, "Mount", text)


def check_against_gyro(rig: Rig | None, alignment: Alignment) -> Iterator[Finding]:
    if alignment.in_degrees:
        yield Finding(PROBLEM, "IMU", "The gyro reads degrees a second. Have its driver publish rad/s.")
    if rig is None:
        return
    if not (found := alignment.fit):
        why = (
            "The pictures' turns could not be matched to the gyro's."
            if alignment.turned
            else "The rig turned too little."
        )
        yield Finding(UNCHECKED, "Lens", "It takes the same turns as the mount.")
        yield Finding(UNCHECKED, "Mount", f"{why} {_HOW_TO_TURN}")
        return
    yield _check_lens(rig, found)
    yield _check_mount(rig.body_from_camera[:3, :3], found)
    if not alignment.in_degrees and abs(math.log(found.gain)) - 3 * found.gain_sigma > _GAIN_SHARE:
        text = f"The gyro reads {1 / found.gain:.2g} times the true turn. Check its range and unit (rad/s)."
        yield Finding(PROBLEM, "IMU", text)
    if (bias := abs(found.bias_rad_s).max()) > _BIAS_RAD_S:
        yield Finding(
            PROBLEM, "IMU", f"The gyro reads {bias:.2f} rad/s at rest. Calibrate it in the autopilot."
        )


def _doubt(found: Fit) -> float:
    """A poor fit has errors that its covariance knows nothing of, such as a noisy gyro's."""
    return max(1.0, found.misfit_px / _GOOD_MISFIT_PX)


def _check_lens(rig: Rig, found: Fit) -> Finding:
    stated_px, sigma = rig.camera.pinhole.fx, max(found.focal_sigma, _LEAST_FOCAL_SIGMA * _doubt(found))
    level = graded(abs(math.log(found.focal_px / stated_px)) - 2 * sigma, *_FOCAL_SHARE)
    off = f"The turns show a focal length of {found.focal_px:.0f} px, not {stated_px:.0f}"
    if level is PROBLEM:
        text = f"{off}: the calibration is of another camera, crop or sensor mode. {_AGAIN}"
    elif 3 * sigma > _FOCAL_SHARE[1]:
        level, text = UNCHECKED, f"The turns do not show the focal length. {_HOW_TO_TURN}"
    elif level is NOTE:
        text = f"{off}, so the live map is bowed. Finishing allows for it; `cairn calibrate` does better."
    else:
        text = f"Its focal length of {stated_px:.0f} px fits the gyro."
    return Finding(level, "Lens", text)


def _check_mount(stated: np.ndarray, found: Fit) -> Finding:
    if np.linalg.det(true := found.gyro_from_camera) < 0:
        return Finding(PROBLEM, "Mount", "An axis of the gyro has the wrong sign. Correct it in the driver.")
    variances, axes = np.linalg.eigh(found.mount_covariance)
    _, sigma_deg, worst_deg = np.degrees(np.sqrt(variances)).clip(_LEAST_SIGMA_DEG * _doubt(found))
    if shown := 3 * worst_deg < _MOUNT_DEG[1]:
        error_deg, sigma_deg = _degrees_between(stated, true), worst_deg
    else:  # turns about one axis tell only where that axis lies
        error_deg = math.degrees(math.acos(np.clip((true @ axes[:, 2]) @ (stated @ axes[:, 2]), -1, 1)))
    level = graded(error_deg - 2 * sigma_deg, *_MOUNT_DEG)
    off = f"The camera sits {error_deg:.0f} degrees off its calibration."
    if level is PROBLEM and 3 * sigma_deg < _MOUNT_DEG[1]:
        text = f"{off} {_mistake(stated, true) if shown else _AGAIN}"
    elif not shown:
        level, text = UNCHECKED, f"The rig did not turn about enough axes. {_HOW_TO_TURN}"
    elif level is NOTE:
        text = f"{off} {COPES}"
    else:
        text = f"It fits the gyro to {max(error_deg, worst_deg):.1f} degrees."
    return Finding(level, "Mount", text)


def _degrees_between(a: np.ndarray, b: np.ndarray) -> float:
    return math.degrees(np.linalg.norm(turn_between(a, b)))


def _mistake(stated: np.ndarray, true: np.ndarray) -> str:
    mirrored = "It fits a mirrored picture: turn the driver's flip off."
    known = [
        (stated.T, "The inverse fits: swap T_cam_imu and T_imu_cam, or the two frames on /tf_static."),
        (stated @ LINK_FROM_OPTICAL, "Give the camera's optical frame: x right, y down, z forward."),
        (
            _ABOUT_X @ stated,
            "It fits with the IMU's y and z negated, as between forward-right-down and forward-left-up. "
            f"Or the picture is upside down. {_AGAIN}",
        ),
        (stated @ _ABOUT_X, mirrored),
        (stated @ _ABOUT_Y, mirrored),
    ]
    error_deg, text = min((_degrees_between(mount, true), text) for mount, text in known)
    return text if error_deg < _MOUNT_DEG[1] else _AGAIN
