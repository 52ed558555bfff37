"""Passers-by: upright cut-outs in patterned coats, who walk across the view close to the camera."""

from functools import lru_cache

import cv2
import numpy as np

from cairn_bringup.simulator.simulation import Simulation
from cairn_core.geometry import invert, make_pose

_TEXEL_M = 0.002
_WIDTH_M, _HEIGHT_M = 0.56, 1.8
_WALK_S = 2.5  # before and after crossing the middle of the view
_NEAREST_M = 0.4  # every third comes this close, and covers most of the view
_FURTHEST_M = 2.5


class People:
    def __init__(self, simulation: Simulation):
        self._simulation, self._crossings_s = simulation, np.array(simulation.plan.imaging.people_s)
        self._rays = simulation.rays.astype(np.float32)
        self._person = lru_cache(maxsize=8)(self._make_person)

    def about(self, time_s: float) -> list[int]:
        return np.flatnonzero(np.abs(self._crossings_s - time_s) < _WALK_S).tolist()

    def draw(self, rgb: np.ndarray, time_s: float) -> np.ndarray:
        for index in sorted(self.about(time_s), key=lambda index: -self._person(index)[0]):
            _, speed_m_s, world_from_person, rgba = self._person(index)
            person_from_camera = invert(world_from_person) @ self._simulation.world_from_camera(time_s)
            x_m, y_m, z_m = person_from_camera[:3, 3].tolist()
            x_m -= speed_m_s * float(time_s - self._crossings_s[index])
            along, away, up = cv2.split(cv2.transform(self._rays, person_from_camera[:3, :3]))
            reach = -y_m / np.where(away * y_m < -1e-6, away, np.float32(1e-6))
            columns, rows = (x_m + reach * along + _WIDTH_M / 2) / _TEXEL_M, (z_m + reach * up) / _TEXEL_M
            seen = cv2.remap(rgba, columns.clip(-9, 9999), rows.clip(-9, 9999), cv2.INTER_LINEAR)
            cover = seen[..., 3].astype(np.float32) / 255
            rgb = cv2.blendLinear(cv2.cvtColor(seen, cv2.COLOR_RGBA2RGB), rgb, cover, 1 - cover)
        return rgb

    def _make_person(self, index: int) -> tuple[float, float, np.ndarray, np.ndarray]:
        """Distance, speed, the pose as they cross (x along their way, y away from the camera) and looks."""
        plan = self._simulation.plan
        rng = plan.random("person", index)
        camera = self._simulation.world_from_camera(self._crossings_s[index])
        furthest_m = min(_FURTHEST_M, plan.distance_m - 2)
        distance_m = rng.uniform(_NEAREST_M, furthest_m) if index % 3 else _NEAREST_M
        along = np.append(camera[:2, 0], 0.0) / np.linalg.norm(camera[:2, 0])
        away = np.cross([0.0, 0.0, 1.0], along)
        pose = make_pose(
            np.column_stack([along, away, [0, 0, 1]]), camera[:3, 3] * [1, 1, 0] + distance_m * away
        )
        return distance_m, float(rng.choice([-1, 1]) * rng.uniform(0.7, 1.4)), pose, _figure(rng)


def _figure(rng: np.random.Generator) -> np.ndarray:
    """RGBA, with rows that run upwards."""
    width, height = round(_WIDTH_M / _TEXEL_M), round(_HEIGHT_M / _TEXEL_M)
    checks = np.clip(rng.uniform(50, 170, 3) * rng.uniform(0.4, 1.5, (60, 18, 1)), 0, 255).astype(np.uint8)
    rgb = cv2.blur(cv2.resize(checks, (width, height), interpolation=cv2.INTER_NEAREST), (3, 3))
    alpha = np.zeros((height, width), np.uint8)
    half_m = np.array([(0.18, 0.0), (0.27, 0.12), (0.27, 1.4), (0.06, 1.55), (0.11, 1.68), (0.05, 1.79)])
    outline_m = np.concatenate([half_m, half_m[::-1] * [-1, 1]]) + np.array([_WIDTH_M / 2, 0.0])
    cv2.fillPoly(alpha, [np.rint(outline_m / _TEXEL_M).astype(np.int32)], (255,))
    return np.dstack([rgb, alpha])
