"""Sun and sky. The scene is matte and still, so its light is worked out once."""

import cv2
import numpy as np

from cairn_bringup.simulator.camera import GAMMA
from cairn_bringup.simulator.plan import FlightPlan
from cairn_bringup.simulator.surface import Surface
from cairn_core.jit import kernel

# In linear light, as RGB.
_SUN = np.array([1.15, 1.02, 0.80], np.float32)
_SKY = np.array([0.25, 0.31, 0.43], np.float32)
_BOUNCE = np.array([0.10, 0.09, 0.08], np.float32)
_TERMS = {
    "sunny": (_SUN, 2 * _SKY, _BOUNCE),
    "harsh": (1.5 * _SUN, 0.06 * _SKY, 0.06 * _BOUNCE),
    "overcast": (0 * _SUN, np.full(3, 2.6, np.float32), 2 * _BOUNCE),
}
_SKY_RAYS = 48
_SKY_STEP = 8  # texels between samples; the sky's shadows are soft
_SUN_STEP = 2


class Light:
    def __init__(self, plan: FlightPlan, surface: Surface):
        rng = plan.random("sun")
        azimuth, elevation = np.radians([rng.choice([-1, 1]) * rng.uniform(28, 48), rng.uniform(28, 40)])
        self._sun = _directions(np.array([azimuth]), np.sin([elevation]))
        turns = np.arange(_SKY_RAYS) + 0.5  # a Fibonacci spiral spreads them evenly
        self._sky = _directions(turns * np.pi * (3 - np.sqrt(5)), turns / _SKY_RAYS)
        self._solids_m, self._terms = surface.solids_m, np.column_stack(_TERMS[plan.scenery.light])

    def gain(
        self, bounds_m: np.ndarray, normal: np.ndarray, spans: list[int], size: np.ndarray
    ) -> np.ndarray:
        """What multiplies a face's colour: an RGB image of `size` texels along the two axes in `spans`."""
        lifted_m, (across, along), lights = bounds_m + 1e-4 * normal, spans, []
        for rays, step in ((self._sun, _SUN_STEP), (self._sky, _SKY_STEP)):
            columns, rows = -(-size // step)
            light = gather_light(lifted_m, normal, across, along, columns, rows, rays, self._solids_m)
            lights.append(cv2.resize(light, size.tolist()))
        return cv2.pow(cv2.transform(cv2.merge(lights), self._terms), 1 / GAMMA)


def _directions(azimuth: np.ndarray, up: np.ndarray) -> np.ndarray:
    level = np.sqrt(1 - up**2)
    return np.column_stack([level * np.sin(azimuth), -level * np.cos(azimuth), up])


@kernel
def gather_light(
    bounds: np.ndarray,
    normal: np.ndarray,
    across: int,
    along: int,
    columns: int,
    rows: int,
    directions: np.ndarray,
    solids: np.ndarray,
) -> np.ndarray:
    """On a grid over a face: the mean cosine of the directions, counting those that meet a solid as 0."""
    light, blockers = np.zeros((rows, columns), np.float32), np.empty(len(solids), np.int64)
    point = np.empty(3)
    for ray in range(len(directions)):
        x, y, z = directions[ray, 0], directions[ray, 1], directions[ray, 2]
        cosine, inverse, count = x * normal[0] + y * normal[1] + z * normal[2], (1 / x, 1 / y, 1 / z), 0
        if cosine <= 0:
            continue
        low, high = (bounds[0, 0], bounds[0, 1], bounds[0, 2]), (bounds[1, 0], bounds[1, 1], bounds[1, 2])
        for solid in range(len(solids)):
            blockers[count] = solid
            count += _sweep_meets(low, high, inverse, solids, solid)
        point[0], point[1], point[2] = low
        for row in range(rows):
            point[along] = low[along] + (row + 0.5) / rows * (high[along] - low[along])
            for column in range(columns):
                point[across] = low[across] + (column + 0.5) / columns * (high[across] - low[across])
                start = (point[0], point[1], point[2])
                for blocker in range(count):
                    if _sweep_meets(start, start, inverse, solids, blockers[blocker]):
                        break
                else:
                    light[row, column] += cosine / len(directions)
    return light


@kernel
def _sweep_meets(low: tuple, high: tuple, inverse: tuple, solids: np.ndarray, solid: int) -> bool:
    """Whether a box, or a point, meets the solid as it moves along a direction, given by its reciprocals."""
    enter, leave = 0.0, np.inf
    for axis in range(3):
        first = (solids[solid, 0, axis] - high[axis]) * inverse[axis]
        second = (solids[solid, 1, axis] - low[axis]) * inverse[axis]
        enter, leave = max(enter, min(first, second)), min(leave, max(first, second))
    return enter < leave
