"""A depth camera's image as the stages use it: free of distortion, on time, and with a sigma for each pixel.

All of it works on inverse depth. That is linear across any plane, and a sensor that triangulates has the same
noise in it near and far.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np

from cairn_core import masks
from cairn_core.camera import Camera, Pinhole
from cairn_core.geometry import Pose
from cairn_core.images import decompress
from cairn_core.jit import kernel
from cairn_core.records import Keyframe

MOST_PIXELS = 105_000  # a Kinect's 640 x 480 is halved, and resolves no more than that
LEAST_M = 0.05

_STEPS = 7000  # of stored depth, in a factor of e: a millimetre at 7 m, and 16 bits reach to 580 m
_EDGE = 0.04  # as a share of the depth; a larger step between neighbours is not interpolated across
_LEAST_SIGMA = 2e-4  # as a share of the depth
_LAG_PX = 3  # nearer pixels share their noise
_SMOOTH_SHARE = 0.85  # of the pixels; the rest may lie on edges
_SIGMAS_PER_BEND = 1 / (0.606 * math.sqrt(6))  # for the mean of that share, were the noise Gaussian
_UNSEEN_PX = 0.05


class SensedDepth(NamedTuple):
    view: Pinhole
    depth_m: np.ndarray  # (H, W) float32; 0 where unknown
    sigma_m: np.ndarray
    noise_per_m: float  # the sigma of inverse depth


def sense(depth_m: np.ndarray, camera: Camera, mask: bytes, view: Pinhole | None = None) -> SensedDepth:
    view = view or halved(camera.pinhole, MOST_PIXELS)
    if mask:
        depth_m = depth_m * (masks.clear(mask, depth_m.shape[::-1]) > 0)
    depth_m = _resampled(np.require(depth_m, np.float32, ["C", "W"]), camera.sources(view))
    noise_per_m = measure_noise(depth_m)
    sigma_m = depth_m * np.maximum(np.float32(noise_per_m) * depth_m, np.float32(_LEAST_SIGMA))
    return SensedDepth(view, depth_m, sigma_m, noise_per_m)


def sense_keyframe(keyframe: Keyframe, view: Pinhole | None = None) -> SensedDepth:
    return sense(unpack(keyframe.depth), keyframe.camera, keyframe.mask, view)


def halved(lens: Pinhole, most_pixels: int) -> Pinhole:
    """As often as it takes."""
    while lens.width * lens.height > most_pixels:
        lens = lens.resized(lens.width // 2, lens.height // 2)
    return lens


def measure_noise(depth_m: np.ndarray) -> float:
    """The sigma of inverse depth, from how it bends between neighbours."""
    grid = depth_m[::_LAG_PX, ::_LAG_PX]
    inverse = 1 / np.where(grid > 0, grid, np.float32(np.nan))
    bends = np.abs(np.concatenate([np.diff(inverse[::3], 2), np.diff(inverse.T[::3], 2)], axis=None))
    smooth = np.sort(bends)[: int(_SMOOTH_SHARE * np.count_nonzero(bends >= 0))]
    return _SIGMAS_PER_BEND * float(smooth.mean()) if len(smooth) else 0.0


def moved(depth_m: np.ndarray, camera: Camera, depth_from_photo: Pose) -> np.ndarray:
    """As the camera would have measured it from the photo's pose, a few milliseconds away."""
    lens = camera.pinhole  # for so small a move, the distortion is the same at both ends
    if np.abs(depth_from_photo - np.eye(4)).max() * lens.fx < _UNSEEN_PX or not depth_m.any():
        return depth_m
    depth_m, typical_m = np.require(depth_m, np.float32, ["C", "W"]), float(depth_m[depth_m > 0].mean())
    sources = _flow(depth_m, typical_m, lens.matrix @ depth_from_photo[:3] @ _from_pixels(lens))
    return _resampled(depth_m, sources) / sources[2]


def pack(depth_m: np.ndarray) -> bytes:
    """A 16-bit PNG."""
    return cv2.imencode(".png", to_steps(depth_m))[1].tobytes()


@lru_cache(maxsize=2)
def unpack(packed: bytes) -> np.ndarray:
    """Do not write to it."""
    return from_steps(decompress(packed, cv2.IMREAD_UNCHANGED))


def to_steps(depth_m: np.ndarray) -> np.ndarray:
    """Of its logarithm, in 16 bits."""
    steps = _STEPS * np.log(np.maximum(depth_m, np.float32(LEAST_M)) / LEAST_M)
    return np.where(steps < 2**16 - 1, steps + 0.5, 0).astype(np.uint16)


def from_steps(steps: np.ndarray) -> np.ndarray:
    return np.exp(steps.astype(np.float32) / _STEPS) * LEAST_M * (steps > 0)


def warm_up_sensing() -> None:
    camera, depth_m = Camera(Pinhole(8, 8, 8.0, 8.0, 4.0, 4.0)), np.ones((8, 8), np.float32)
    sense(moved(depth_m, camera, np.eye(4) + np.eye(4, k=3)), camera, b"")


def _from_pixels(lens: Pinhole) -> np.ndarray:
    """From column, row, 1 and inverse depth to a homogeneous point."""
    matrix = np.eye(4)
    matrix[:3, :3] = np.linalg.inv(lens.matrix)
    return matrix


@kernel
def depth_at(depth_m: np.ndarray, u: float, v: float) -> float:
    """Interpolated on a surface, and the nearest pixel's at its edge. 0 if unknown or outside."""
    height, width = depth_m.shape
    if not (-0.5 < u < width - 0.5 and -0.5 < v < height - 0.5):
        return 0.0
    x, y = np.uint32(min(max(u, 0.0), width - 1.001)), np.uint32(min(max(v, 0.0), height - 1.001))
    right, below = np.uint32(x + 1), np.uint32(y + 1)
    a, b, c, d = depth_m[y, x], depth_m[y, right], depth_m[below, x], depth_m[below, right]
    if max(max(a, b), max(c, d)) >= (1 + _EDGE) * min(min(a, b), min(c, d)):
        return float(depth_m[np.uint32(v + 0.5), np.uint32(u + 0.5)])
    across, down = u - x, v - y
    upper, lower = (b + across * (a - b)) * c * d, (d + across * (c - d)) * a * b
    return float(a) * b * c * d / (upper + down * (lower - upper))


@kernel
def _resampled(depth_m: np.ndarray, sources: np.ndarray) -> np.ndarray:
    out = np.empty((sources.shape[1], sources.shape[2]), np.float32)
    for row in range(out.shape[0]):
        for column in range(out.shape[1]):
            out[row, column] = depth_at(
                depth_m, float(sources[0, row, column]), float(sources[1, row, column])
            )
    return out


@kernel
def _flow(depth_m: np.ndarray, typical_m: float, warp: np.ndarray) -> np.ndarray:
    """(3, H, W): the column and row that each pixel comes from, and how many times as deep it is there."""
    out = np.empty((3, depth_m.shape[0], depth_m.shape[1]), np.float32)
    for row in range(depth_m.shape[0]):
        for column in range(depth_m.shape[1]):
            inverse = 1 / (depth_m[row, column] if depth_m[row, column] > 0 else typical_m)
            u = warp[0, 0] * column + warp[0, 1] * row + warp[0, 2] + warp[0, 3] * inverse
            v = warp[1, 0] * column + warp[1, 1] * row + warp[1, 2] + warp[1, 3] * inverse
            w = warp[2, 0] * column + warp[2, 1] * row + warp[2, 2] + warp[2, 3] * inverse
            out[0, row, column], out[1, row, column], out[2, row, column] = u / w, v / w, w
    return out
