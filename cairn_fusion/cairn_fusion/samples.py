"""A depth frame as an image of surfels in its camera's frame."""

import math

import cv2
import numpy as np

from cairn_core.jit import kernel
from cairn_core.records import SURFEL, DepthFrame
from cairn_render.raster import Lens, lens_of

_LEAST_M, _MOST_M = 1e-8, 1e5  # beyond these, products of lengths leave the range of float32
_COVER = 0.75  # disks of this radius leave no gap on a grid of side 1
_MIN_COSINE = 0.5  # a disk grows with its tilt to cover its pixel, but no more than this allows
_REACH = 2  # pixels to each side over which a normal is taken
_MAX_SLOPE = 8.0  # a steeper run of depth is an edge
_MAX_BEND = 2.0  # and so is one whose slope changes by more
_RIM = 2  # pixels by which stereo may carry an outline out into the sky or a pane
_RIM_CONTRAST = 60  # summed over red, green and blue


def samples_of(frame: DepthFrame) -> np.ndarray:
    """(H, W) SURFEL; `views` is 0 where the frame has no depth, and only `rgb` is set there."""
    usable = _is_sound(frame.depth_m) & _is_sound(frame.sigma_m)
    rgb, ring = frame.rgb.copy(), np.ones((2 * _RIM + 1,) * 2, np.uint8)
    if not (frame.inferred or frame.sensed):
        usable = _trimmed(usable, usable & (cv2.erode(usable.view(np.uint8), ring) == 0), rgb)
    depth_m = np.where(usable, frame.depth_m, np.float32(0))
    samples = np.zeros(depth_m.shape, SURFEL)
    _fill(samples, depth_m, frame.sigma_m.copy(), rgb, lens_of(frame.view))
    if frame.inferred:
        samples["inferred"] = 1
    if frame.sensed:  # on a rim the normal is a guess, so there it waits for a second view
        samples["views"] += cv2.erode(usable.view(np.uint8), ring)
    return samples


def _is_sound(lengths_m: np.ndarray) -> np.ndarray:
    return (lengths_m > _LEAST_M) & (lengths_m < _MOST_M)


def brighten(samples: np.ndarray, gain: float) -> None:
    _recolour(samples, np.minimum(np.arange(256) * gain + 0.5, 255).astype(np.uint8))


@kernel
def _recolour(samples: np.ndarray, table: np.ndarray) -> None:
    for row in range(samples.shape[0]):
        for column in range(samples.shape[1]):
            rgb = samples[row, column].rgb
            rgb[0], rgb[1], rgb[2] = table[rgb[0]], table[rgb[1]], table[rgb[2]]


@kernel
def _fill(
    samples: np.ndarray,
    depth_m: np.ndarray,
    sigma_m: np.ndarray,
    rgb: np.ndarray,
    lens: Lens,
) -> None:
    height, width = depth_m.shape
    fx, fy, cx, cy = lens
    for row in range(height):
        for column in range(width):
            z, sample = depth_m[row, column], samples[row, column]
            for channel in range(3):
                sample.rgb[channel] = rgb[row, column, channel]
            if z == 0:
                continue
            # Beyond the border is a hole, so that the slope there comes from the other side.
            left = depth_m[row, column - _REACH] if column >= _REACH else 0.0
            right = depth_m[row, column + _REACH] if column + _REACH < width else 0.0
            above = depth_m[row - _REACH, column] if row >= _REACH else 0.0
            below = depth_m[row + _REACH, column] if row + _REACH < height else 0.0
            x, y = (column - cx) / fx, (row - cy) / fy
            nx = _slope(left, z, right, fx / _REACH)
            ny = _slope(above, z, below, fy / _REACH)
            nz = -1 - nx * x - ny * y
            unit = 1 / math.sqrt(nx * nx + ny * ny + nz * nz)
            sample.position_m[0], sample.position_m[1], sample.position_m[2] = x * z, y * z, z
            sample.normal[0], sample.normal[1], sample.normal[2] = nx * unit, ny * unit, nz * unit
            sample.radius_m = _COVER * z / (min(fx, fy) * max(unit, _MIN_COSINE))
            sample.sigma_m = sigma_m[row, column] * math.sqrt(1 + x * x + y * y)
            sample.views = 1


@kernel
def _slope(before: float, here: float, after: float, per_step: float) -> float:
    """Of the depth's logarithm against the ray's tangent, from whichever sides lie on the same surface."""
    back, ahead = (here - before) * per_step / here, (after - here) * per_step / here
    if abs(back - ahead) < _MAX_BEND and abs(back) < _MAX_SLOPE:
        return (back + ahead) / 2
    gentler = back if abs(back) < abs(ahead) else ahead
    return gentler if abs(gentler) < _MAX_SLOPE else 0.0


@kernel
def _trimmed(usable: np.ndarray, rim: np.ndarray, rgb: np.ndarray) -> np.ndarray:
    """Without the pixels on a hole's rim that have its colour rather than that of the surface behind them."""
    height, width = usable.shape
    kept = usable.copy()
    for row in range(_RIM, height - _RIM):
        for column in range(_RIM, width - _RIM):
            if not rim[row, column]:
                continue
            for down, across in ((_RIM, 0), (-_RIM, 0), (0, _RIM), (0, -_RIM)):
                hole, inner = (row + down, column + across), (row - down, column - across)
                if usable[inner] and not usable[hole] and rgb[hole][1] > 0:  # black is the airframe
                    to_hole = to_inner = 0.0
                    for k in range(3):
                        to_hole += abs(float(rgb[row, column, k]) - float(rgb[hole][k]))
                        to_inner += abs(float(rgb[row, column, k]) - float(rgb[inner][k]))
                    kept[row, column] &= to_inner < max(2 * to_hole, _RIM_CONTRAST)
    return kept
