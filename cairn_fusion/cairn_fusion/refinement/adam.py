"""Adam's step for the disks that one photo shows, and the springs that hold them to the fused map."""

import math
from typing import Any

import numpy as np

from cairn_core.jit import kernel
from cairn_fusion.kernels import Vector, dot, scaled, shifted
from cairn_fusion.refinement.disks import UNKNOWNS, put, tangents, vector
from cairn_render.gradients import HARM, LOSS, NORMAL, PIXELS, POSITION, RADIUS, RGB

_MAX_SIGMAS = 3.0  # from the fused depth
_MAX_SLIDE_RADII = 1.5
_SLIDE_SIGMAS = 1.0  # how far off a bent surface a slide may take a disk
_MIN_FACING = 0.3  # the least cosine between a disk's normal and the way that its depth moves

_FORGET_MEAN, _FORGET_SQUARE = 0.2, 0.02  # faster than is usual: a disk gets only some tens of steps
_LEAST_GRADIENT = 1.0  # a pull much weaker than this is noise, and is not scaled up to a whole step
_RADII = 0.4, 1.6  # the limits, as shares of the radius at the start
# Each spring's stiffness, in squared levels for each view.
_DEPTH_SPRING = 10.0  # per squared sigma
_SLIDE_SPRING = 30.0  # per squared radius
_TILT_SPRING = 100.0  # per squared radian
_RADIUS_SPRING = 30.0  # per squared radius


def step_sizes(pace: float, shaping: bool) -> np.ndarray:
    """In radii, radians and levels. Depth and tilt decide which disk lies on top, so they stop early."""
    slide, depth, tilt, radius, colour = 0.05, 0.03 * shaping, 0.005 * shaping, 0.03, 3.0
    return pace * np.array([slide, slide, depth, tilt, tilt, radius, colour, colour, colour])


@kernel
def step(
    table: np.ndarray, states: np.ndarray, rows: np.ndarray, gradients: np.ndarray, sizes: np.ndarray
) -> None:
    change = np.empty(UNKNOWNS, np.float32)  # first the gradient, then the step
    for j in range(len(rows)):
        if gradients[j, PIXELS] <= 0:
            continue
        i = rows[j]
        state = states[i]
        state.pixels += gradients[j, PIXELS]
        state.loss += gradients[j, LOSS]
        state.harm += gradients[j, HARM]
        state.views += 1

        unit_m, (across, up), sight = state.radius_m, tangents(state.normal), scaled(state.sight, 1.0)
        normal, (depth_m, slide_m) = vector(table, i, NORMAL), from_home(vector(table, i, POSITION), state)
        by_position, by_normal = scaled(vector(gradients, j, POSITION), unit_m), vector(gradients, j, NORMAL)
        by_slide = shifted(by_position, slide_m, _SLIDE_SPRING / unit_m)
        by_tilt = shifted(by_normal, normal, _TILT_SPRING)
        change[0], change[1] = dot(by_slide, across), dot(by_slide, up)
        change[2] = dot(by_position, sight) + _DEPTH_SPRING * depth_m * unit_m / state.sigma_m**2
        change[3], change[4] = dot(by_tilt, across), dot(by_tilt, up)
        change[5] = gradients[j, RADIUS] * unit_m + _RADIUS_SPRING * (table[i, RADIUS] / unit_m - 1)
        change[6], change[7], change[8] = vector(gradients, j, RGB)
        _adam(state, change, sizes)

        for k in range(3):
            table[i, RGB + k] = min(max(table[i, RGB + k] + change[6 + k], 0.0), 255.0)
        # No smaller than its sigma, or it would no longer be fit to show.
        least_m = max(_RADII[0] * unit_m, min(state.sigma_m, unit_m))
        table[i, RADIUS] = min(max(table[i, RADIUS] + unit_m * change[5], least_m), _RADII[1] * unit_m)
        if state.free:
            slide_m = shifted(shifted(slide_m, across, unit_m * change[0]), up, unit_m * change[1])
            put(table, i, POSITION, _tethered(depth_m + unit_m * change[2], slide_m, state))
            normal = shifted(shifted(normal, across, change[3]), up, change[4])
            put(table, i, NORMAL, scaled(normal, 1 / math.sqrt(dot(normal, normal))))


@kernel
def lift(table: np.ndarray, i: int, state: Any, height_m: float) -> None:
    """Move a disk along its line of sight to that height above its plane, as far as its tether lets it."""
    depth_m, slide_m = from_home(vector(table, i, POSITION), state)
    put(table, i, POSITION, _tethered(depth_m + height_m / facing(state), slide_m, state))


@kernel
def _adam(state: Any, change: np.ndarray, sizes: np.ndarray) -> None:
    state.weight[0] += _FORGET_MEAN * (1 - state.weight[0])
    state.weight[1] += _FORGET_SQUARE * (1 - state.weight[1])
    unbiased = math.sqrt(state.weight[1]) / state.weight[0]
    for k in range(UNKNOWNS):
        state.mean[k] += np.float32(_FORGET_MEAN) * (change[k] - state.mean[k])
        state.square[k] += np.float32(_FORGET_SQUARE) * (change[k] * change[k] - state.square[k])
        change[k] = -sizes[k] * (unbiased * state.mean[k] / (math.sqrt(state.square[k]) + _LEAST_GRADIENT))


@kernel
def facing(state: Any) -> float:
    return max(dot(state.sight, state.normal), _MIN_FACING)


@kernel
def from_home(position_m: Vector, state: Any) -> tuple[float, Vector]:
    """How far it has moved along its line of sight, and then within the surface."""
    offset_m = shifted(position_m, scaled(state.home_m, 1.0), -1.0)
    depth_m = dot(offset_m, state.normal) / facing(state)
    return depth_m, shifted(offset_m, scaled(state.sight, 1.0), -depth_m)


@kernel
def _tethered(depth_m: float, slide_m: Vector, state: Any) -> Vector:
    depth_m = min(max(depth_m, -_MAX_SIGMAS * state.sigma_m), _MAX_SIGMAS * state.sigma_m)
    reach_m = state.radius_m * min(_MAX_SLIDE_RADII, _SLIDE_SIGMAS / (state.relief + 1e-6))
    share = min(1.0, reach_m / math.sqrt(dot(slide_m, slide_m) + 1e-18))
    return shifted(shifted(scaled(state.home_m, 1.0), scaled(state.sight, 1.0), depth_m), slide_m, share)
