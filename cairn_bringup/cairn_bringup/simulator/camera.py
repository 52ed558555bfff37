"""The drone's camera: its lens, its mount, and what its sensor adds to a perfect picture."""

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from cairn_bringup.simulator.plan import FlightPlan
from cairn_core.camera import Camera, Pinhole
from cairn_core.geometry import Pose, make_pose

_DISTORTION = (-0.14, 0.05, 0.0006, -0.0004, 0.0)
_LEVER_ARM_M = np.array([0.12, -0.015, -0.035])
_BODY_FROM_LEVEL_CAMERA = np.array([[0.0, 0.0, 1.0], [-1.0, 0.0, 0.0], [0.0, -1.0, 0.0]])
_TILT_DEG = (0.7, 3.0, -1.1)  # about the body's x, y and z: it looks slightly down
_FIRST_FRAME_S = 0.0213  # no frame should fall on an IMU sample
_BLUR_PX = 0.45
_NOISE_LEVELS = 2.0  # sigma, of 255


def make_camera(plan: FlightPlan) -> Camera:
    width, height = plan.image_size
    pinhole = Pinhole(width, height, 0.75 * width, 0.752 * width, 0.505 * width - 0.5, 0.494 * height - 0.5)
    return Camera(pinhole, "radtan", _DISTORTION)


def make_mount() -> Pose:
    """body_from_camera."""
    tilt = Rotation.from_euler("xyz", _TILT_DEG, degrees=True).as_matrix()
    return make_pose(tilt @ _BODY_FROM_LEVEL_CAMERA, _LEVER_ARM_M)


def pixel_rays(camera: Camera) -> np.ndarray:
    """(H, W, 2): where each pixel meets the plane z = 1."""
    width, height = camera.pinhole.width, camera.pinhole.height
    pixels = np.stack(np.meshgrid(np.arange(width), np.arange(height)), axis=-1)
    return camera.unproject(pixels.reshape(-1, 2)).reshape(height, width, 2)


def frame_times_s(plan: FlightPlan, duration_s: float) -> np.ndarray:
    """When each recorded frame is taken. The IMU has a sample after the last."""
    times_s = np.arange(_FIRST_FRAME_S, duration_s - 0.01, 1 / plan.image_rate_hz)
    return times_s[times_s >= plan.start_s]


class Sensor:
    def __init__(self, plan: FlightPlan):
        self._plan = plan
        # Fresh noise would cost half as much as drawing the frame, so each takes a random stretch of this.
        count = 2 * 3 * plan.image_size[0] * plan.image_size[1]
        self._noise = np.rint(plan.random("sensor").normal(0.0, _NOISE_LEVELS, count)).astype(np.int8)

    def expose(self, rgb: np.ndarray, time_s: float) -> np.ndarray:
        start = self._plan.random("exposure", round(time_s * 1e6)).integers(rgb.size)
        noise = self._noise[start : start + rgb.size].reshape(rgb.shape)
        return cv2.add(cv2.GaussianBlur(rgb, (3, 3), _BLUR_PX), noise, dtype=cv2.CV_8U)
