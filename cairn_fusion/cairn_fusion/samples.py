"""A depth frame as an image of surfels in its camera's frame."""

import math

import numpy as np

from cairn_core.jit import kernel
from cairn_core.records import SURFEL, DepthFrame
from cairn_render.raster import lens_of

_COVER = 0.75  # disks of this radius leave no gap on a grid of side 1
_MIN_COSINE = 0.5  # a disk grows with its tilt to cover its pixel, but no more than this allows
_REACH = 2  # pixels to each side over which a normal is taken
_MAX_SLOPE = 5.0  # a steeper run of depth is an edge


def samples_of(frame: DepthFrame) -> np.ndarray:
    """(H, W) SURFEL; `views` is 0 where the frame has no depth, and only `rgb` is set there."""
    usable = (frame.depth_m > 0) & (frame.sigma_m > 0) & np.isfinite(frame.depth_m + frame.sigma_m)
    depth_m = np.where(usable, frame.depth_m, np.float32(0))
    samples = np.zeros(depth_m.shape, SURFEL)
    _fill(samples, depth_m, frame.sigma_m.copy(), frame.rgb.copy(), lens_of(frame.view))
    samples["inferred"] = frame.inferred
    return samples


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
    lens: tuple[float, float, float, float],
) -> None:
    height, width = depth_m.shape
    fx, fy, cx, cy = lens
    for row in range(height):
        above, below = max(row - _REACH, 0), min(row + _REACH, height - 1)
        for column in range(width):
            z, sample = depth_m[row, column], samples[row, column]
            for channel in range(3):
                sample.rgb[channel] = rgb[row, column, channel]
            if z == 0:
                continue
            left, right = max(column - _REACH, 0), min(column + _REACH, width - 1)
            x, y = (column - cx) / fx, (row - cy) / fy
            nx = _slope(depth_m[row, left], z, depth_m[row, right], fx / _REACH)
            ny = _slope(depth_m[above, column], z, depth_m[below, column], fy / _REACH)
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
    if abs(back - ahead) < 1 and abs(back) < _MAX_SLOPE:
        return (back + ahead) / 2
    gentler = back if abs(back) < abs(ahead) else ahead
    return gentler if abs(gentler) < _MAX_SLOPE else 0.0
