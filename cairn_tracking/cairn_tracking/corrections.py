"""What tracking finds out about the camera: six numbers that the adjustments refine."""

import dataclasses

import numpy as np

from cairn_core.camera import Camera
from cairn_core.geometry import Pose, make_pose
from cairn_tracking.small import exp

READOUT_S = 0  # of a rolling shutter, from the top row to the bottom
FOCAL, DISTORTION = 1, 2  # a share of the focal length, and what is added to the first radial term
LENS = slice(1, 3)
MOUNT_TURN_RAD = slice(3, 6)  # of the camera about its own axes, from its calibration
CORRECTIONS = 6

# How far a rig is expected to be from its calibration. A window is too short to show the lens.
SIGMAS = (0.015, 1e-6, 1e-6, 0.01, 0.01, 0.01)
LENS_SIGMAS = (0.02, 0.03)
OFFSET_SIGMA_S = 0.05
HOPELESS_FOCAL = 0.15  # beyond this, finishing cannot allow for it


def as_calibrated(camera: Camera) -> np.ndarray:
    return np.array([camera.readout_s, *[0.0] * (CORRECTIONS - 1)])


def corrected_mount(body_from_camera: Pose, corrections: np.ndarray) -> Pose:
    return body_from_camera @ make_pose(exp(corrections[MOUNT_TURN_RAD].copy()), np.zeros(3))


def corrected_lens(camera: Camera, corrections: np.ndarray) -> Camera:
    lens, growth = camera.pinhole, 1 + float(corrections[FOCAL])
    return Camera(
        dataclasses.replace(lens, fx=lens.fx * growth, fy=lens.fy * growth),
        camera.model,
        (camera.distortion[0] + float(corrections[DISTORTION]), *camera.distortion[1:]),
        float(corrections[READOUT_S]),
    )


def lens_error(camera: Camera, corrections: np.ndarray) -> float:
    """The most that the corrections move a pixel of the middle row, as a share of its way from the centre."""
    lens = camera.pinhole
    across_px = np.linspace(0.02, 0.5, 10) * lens.width
    points = camera.unproject(np.outer(across_px, (1, 0)) + np.array([lens.cx, lens.cy]))
    moved_px = corrected_lens(camera, corrections).project(np.insert(points, 2, 1.0, axis=1))[:, 0] - lens.cx
    return float(np.abs(moved_px / across_px - 1)[points[:, 0] <= camera.reach].max(initial=0.0))
