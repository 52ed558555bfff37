"""Depth images as the colour camera would have taken them."""

import math

import cv2
import numpy as np

from cairn_core.camera import Camera
from cairn_core.errors import InputError
from cairn_core.geometry import Pose
from cairn_core.jit import kernel
from cairn_core.measurements import DepthImage

HOW_TO_ALIGN = (
    "Use the driver's depth that is aligned to the colour image (on a RealSense, aligned_depth_to_color)."
)
_SAME_SHAPE = 0.01
_EDGE = 0.01  # of the depth
_HALF_PIXEL = 0.53  # a little more, or noise would open cracks between neighbours


class Registration:
    """For depth that was taken through the colour camera's lens, or was aligned to it by the driver."""

    def __init__(self, camera: Camera):
        self._size = camera.pinhole.width, camera.pinhole.height

    def __call__(self, depth: DepthImage) -> DepthImage:
        (height, width), (own_width, own_height) = depth.depth_m.shape, self._size
        if (width, height) == self._size:
            return depth
        if not math.isclose(width / height, own_width / own_height, rel_tol=_SAME_SHAPE):
            raise InputError(
                f"The depth images are {width} x {height} pixels and the colour images {own_width} x "
                f"{own_height}, so they show different views. {HOW_TO_ALIGN}"
            )
        # Inverse depth is straight on a plane. Across an edge or a hole, the nearest pixel is kept.
        nearest_m = cv2.resize(depth.depth_m, self._size, interpolation=cv2.INTER_NEAREST_EXACT)
        smooth_m = 1 / cv2.resize(1 / np.maximum(depth.depth_m, np.float32(1e-9)), self._size)
        return depth._replace(
            depth_m=np.where(abs(smooth_m - nearest_m) < _EDGE * nearest_m, smooth_m, nearest_m)
        )


class Reprojection(Registration):
    """For depth from a lens of its own."""

    def __init__(self, camera: Camera, depth_camera: Camera, camera_from_depth: Pose):
        super().__init__(camera)
        lens, own = camera.pinhole, depth_camera.pinhole
        self._rays = (_rays(depth_camera) @ camera_from_depth[:3, :3].T).astype(np.float32)
        self._origin_m = camera_from_depth[:3, 3].astype(np.float32)
        self._lens = np.array([lens.fx, lens.fy, lens.cx, lens.cy], np.float32)
        self._reach_px = (_HALF_PIXEL * self._lens[:2] / [own.fx, own.fy]).astype(np.float32)
        self._undistorted = (
            (_rays(camera) @ lens.matrix[:2].T).astype(np.float32) if camera.distorts else None
        )

    def __call__(self, depth: DepthImage) -> DepthImage:
        if depth.depth_m.shape != self._rays.shape[:2]:
            (height, width), (own_height, own_width) = depth.depth_m.shape, self._rays.shape[:2]
            raise InputError(
                f"A depth image is {width} x {height} pixels, but its camera_info says {own_width} x "
                f"{own_height}. {HOW_TO_ALIGN}"
            )
        seen_m = np.zeros(self._size[::-1], np.float32)
        _reproject(depth.depth_m, self._rays, self._origin_m, self._lens, self._reach_px, seen_m)
        if self._undistorted is not None:
            seen_m = cv2.remap(seen_m, self._undistorted, None, cv2.INTER_NEAREST)
        return depth._replace(depth_m=seen_m)


def _rays(camera: Camera) -> np.ndarray:
    """(H, W, 3), with z = 1."""
    pixels = np.dstack(np.meshgrid(range(camera.pinhole.width), range(camera.pinhole.height)))
    return np.dstack(
        [camera.unproject(pixels.reshape(-1, 2)).reshape(pixels.shape), np.ones(pixels.shape[:2])]
    )


@kernel
def _reproject(
    depth_m: np.ndarray,
    rays: np.ndarray,
    origin_m: np.ndarray,
    lens: np.ndarray,
    reach_px: np.ndarray,
    seen_m: np.ndarray,
) -> None:
    """Each pixel covers the rectangle that it projects to, and the nearest wins."""
    height, width = seen_m.shape
    for j in range(depth_m.shape[0]):
        for i in range(depth_m.shape[1]):
            along, ray = depth_m[j, i], rays[j, i]
            z = along * ray[2] + origin_m[2]
            if not (along > 0 and z > along / 2):
                continue
            u = lens[0] * (along * ray[0] + origin_m[0]) / z + lens[2]
            v = lens[1] * (along * ray[1] + origin_m[1]) / z + lens[3]
            left, right = max(math.ceil(u - reach_px[0]), 0), min(math.floor(u + reach_px[0]) + 1, width)
            top, bottom = max(math.ceil(v - reach_px[1]), 0), min(math.floor(v + reach_px[1]) + 1, height)
            for row in range(top, bottom):
                for column in range(left, right):
                    seen_m[row, column] = z if seen_m[row, column] == 0 else min(z, seen_m[row, column])
