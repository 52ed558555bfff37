"""A depth camera's image as a depth frame. Stereo and the network are for what lies beyond its range."""

from dataclasses import replace

import cv2
import numpy as np

from cairn_core import masks
from cairn_core.camera import Pinhole
from cairn_core.images import decode_resized
from cairn_core.records import DepthFrame, Keyframe
from cairn_core.sensed_depth import halved, sense_keyframe, unpack
from cairn_depth.gates import flying

_MOST_UNMEASURED = 0.6  # of the corners, or of the pixels if those are too few
_MIN_CORNERS = 12
_NOISY_PX = 0.2  # noise of this many pixels' width spoils the normals
_SMOOTHING_PX, _SMOOTHING_SIGMAS = 2.0, 3.0


def is_sensed(keyframe: Keyframe) -> bool:
    """Whether the sensor has left so little texture unmeasured that stereo is not worth its cost."""
    if not keyframe.depth:
        return False
    depth_m = unpack(keyframe.depth)
    if len(keyframe.observations) < _MIN_CORNERS:
        return bool(np.mean(depth_m == 0) < _MOST_UNMEASURED)
    columns, rows = keyframe.observations["pixel"].astype(int).clip(0, np.subtract(depth_m.shape[::-1], 1)).T
    return bool(np.mean(depth_m[rows, columns] == 0) < _MOST_UNMEASURED)


def sensor_frame(keyframe: Keyframe, max_pixels: int) -> DepthFrame:
    """As large as stereo's at most, which has a depth for 2 x 2 of the pixels that it matches."""
    lens = keyframe.camera.pinhole
    view, size = halved(lens, max_pixels // 4), (lens.width, lens.height)
    rgb = decode_resized(keyframe.photo, size, (view.width, view.height), colour=True)
    rgb = cv2.copyTo(np.maximum(rgb, 1), masks.clear(keyframe.mask, (view.width, view.height)))
    rgb = keyframe.camera.straightened(rgb, view)
    return DepthFrame(keyframe.key, keyframe.stamp_ns, view, *_cleaned(keyframe, view), rgb, sensed=True)


def overlaid(stereo: DepthFrame, keyframe: Keyframe) -> DepthFrame:
    """With the sensor's depth wherever it has any."""
    depth_m, sigma_m = _cleaned(keyframe, stereo.view)
    known = depth_m > 0
    return replace(
        stereo,
        depth_m=np.where(known, depth_m, stereo.depth_m),
        sigma_m=np.where(known, sigma_m, stereo.sigma_m),
    )


def _cleaned(keyframe: Keyframe, view: Pinhole) -> tuple[np.ndarray, np.ndarray]:
    """Depth and sigma, without flying pixels. Noisy depth is smoothed, but not across its edges."""
    _, depth_m, sigma_m, noise_per_m = sense_keyframe(keyframe, view)
    known = depth_m > 0
    inverse = np.divide(1, depth_m, out=np.zeros_like(depth_m), where=known)
    if known.any() and noise_per_m * depth_m[known].mean() * view.fx > _NOISY_PX:
        inverse = cv2.bilateralFilter(inverse, 7, _SMOOTHING_SIGMAS * noise_per_m, _SMOOTHING_PX) * known
    known &= ~flying(inverse, view.fx)
    return np.divide(1, inverse, out=np.zeros_like(inverse), where=known), sigma_m * known
