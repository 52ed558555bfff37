"""The drone's camera: its lens, its mount, and what its sensor adds to a perfect picture."""

from dataclasses import replace

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from cairn_bringup.simulator.plan import FlightPlan
from cairn_core.camera import LINK_FROM_OPTICAL, Camera, Pinhole
from cairn_core.geometry import Pose, make_pose
from cairn_core.rig import Rig

_DISTORTION = (-0.14, 0.05, 0.0006, -0.0004, 0.0)
_FISHEYE_DISTORTION = (0.02, -0.006, 0.001, 0.0)
_FISHEYE_CIRCLE = 1.45  # focal lengths from the centre, or 82 degrees; beyond it the sensor is dark
_MAINS_HZ = 100.0
_LEVER_ARM_M = np.array([0.12, -0.015, -0.035])
_TILT_DEG = (0.7, 3.0, -1.1)  # about the body's x, y and z: it looks slightly down
_FIRST_FRAME_S = 0.0213  # no frame should fall on an IMU sample
_BLUR_PX = 0.45
_NOISE_LEVELS = 2.0  # sigma, of 255
_JPEG_QUALITY = 88
GAMMA = 2.2  # from linear light to the levels of a picture


def make_camera(plan: FlightPlan) -> Camera:
    width, height = plan.image_size
    pinhole = Pinhole(width, height, 0.75 * width, 0.752 * width, 0.505 * width - 0.5, 0.494 * height - 0.5)
    if plan.imaging.fisheye:
        wide = replace(pinhole, fx=pinhole.fx / 2, fy=pinhole.fy / 2)
        return Camera(wide, "equidistant", _FISHEYE_DISTORTION)
    return Camera(pinhole, "radtan", _DISTORTION)


def make_mount() -> Pose:
    """body_from_camera."""
    tilt = Rotation.from_euler("xyz", _TILT_DEG, degrees=True).as_matrix()
    return make_pose(tilt @ LINK_FROM_OPTICAL, _LEVER_ARM_M)


def state_rig(plan: FlightPlan) -> Rig:
    """What the recording tells of the rig: no noise, no time offset, and the plan's mistakes."""
    camera, wrong = make_camera(plan), plan.miscalibration
    stretch, (k1, *others) = 1 + wrong.focal_share, camera.distortion
    pinhole = replace(camera.pinhole, fx=camera.pinhole.fx * stretch, fy=camera.pinhole.fy * stretch)
    turn = make_pose(Rotation.from_rotvec(wrong.mount_deg, degrees=True).as_matrix(), np.zeros(3))
    return Rig(
        Camera(pinhole, camera.model, (k1 + wrong.k1, *others)),
        make_mount() @ turn,
        has_depth=plan.depth_camera is not None,
    )


def pixel_rays(camera: Camera) -> np.ndarray:
    """(H, W, 2): where each pixel meets the plane z = 1. Those outside the image circle repeat its rim."""
    pinhole, pixels = camera.pinhole, _pixels(camera)
    if camera.model == "equidistant":
        centre = np.array([pinhole.cx, pinhole.cy])
        pixels = centre + (pixels - centre) / np.maximum(_share_of_circle(camera), 1.0)[..., None]
    return camera.unproject(pixels.reshape(-1, 2)).reshape(pixels.shape)


def ray_density_px(camera: Camera, rays: np.ndarray) -> np.ndarray:
    """(H, W): pixels for a unit of the plane z = 1. A fisheye's is between its radial and tangential."""
    power = -0.75 if camera.model == "equidistant" else 0.0
    return camera.pinhole.fx * (1 + np.square(rays).sum(axis=2)) ** power


def _pixels(camera: Camera) -> np.ndarray:
    return np.stack(np.meshgrid(np.arange(camera.pinhole.width), np.arange(camera.pinhole.height)), axis=-1)


def _share_of_circle(camera: Camera) -> np.ndarray:
    pinhole = camera.pinhole
    radii = np.linalg.norm((_pixels(camera) - [pinhole.cx, pinhole.cy]) / [pinhole.fx, pinhole.fy], axis=2)
    return radii / _FISHEYE_CIRCLE


def frame_times_s(plan: FlightPlan, duration_s: float) -> np.ndarray:
    """When each frame is taken, whether or not it is recorded."""
    return np.arange(_FIRST_FRAME_S, duration_s - 0.01, 1 / plan.image_rate_hz)


def gain(plan: FlightPlan, time_s: float) -> float:
    """What multiplies a frame's brightness."""
    _, step = max((step for step in plan.imaging.gain_steps if step[0] <= time_s), default=(0.0, 1.0))
    return float(step * (1 + plan.imaging.flicker * np.sin(2 * np.pi * _MAINS_HZ * time_s)))


def jpeg(grey_or_bgr: np.ndarray) -> bytes:
    return cv2.imencode(".jpg", grey_or_bgr, [cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY])[1].tobytes()


class Sensor:
    def __init__(self, plan: FlightPlan):
        self._plan = plan
        # Fresh noise would cost half as much as drawing the frame, so each takes a random stretch of this.
        count = 2 * 3 * plan.image_size[0] * plan.image_size[1]
        self._noise = np.rint(plan.random("sensor").normal(0.0, _NOISE_LEVELS, count)).astype(np.int8)
        self._dark = _share_of_circle(make_camera(plan)) > 1 if plan.imaging.fisheye else None

    def expose(self, rgb: np.ndarray, time_s: float, brightness: float = 1.0) -> np.ndarray:
        """`time_s` chooses the noise."""
        rgb = cv2.convertScaleAbs(rgb, alpha=brightness)
        if self._dark is not None:
            rgb[self._dark] = 0
        start = self._plan.random("exposure", round(time_s * 1e6)).integers(rgb.size)
        noise = self._noise[start : start + rgb.size].reshape(rgb.shape)
        return cv2.add(cv2.GaussianBlur(rgb, (3, 3), _BLUR_PX), noise, dtype=cv2.CV_8U)
