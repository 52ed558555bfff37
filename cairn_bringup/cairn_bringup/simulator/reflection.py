"""What the panes mirror: the sky, and a building across the street.

A flat mirror shows a scene that stands still behind it, so that building is drawn there.
"""

import numpy as np

from cairn_bringup.simulator.camera import GAMMA
from cairn_bringup.simulator.faults import Scenery
from cairn_bringup.simulator.plan import FlightPlan
from cairn_bringup.simulator.raycast import Raycaster, View
from cairn_core.geometry import Pose

_BEHIND_DRONE_M = 4.0
_WIDER_M = 8.0  # at each end
_LOWER = 0.8  # so that the upper windows show sky


def plan_opposite(plan: FlightPlan) -> FlightPlan:
    """Its `distance_m` is from the drone to the mirror image."""
    return FlightPlan(
        seed=plan.seed + 1,
        wall_width_m=plan.wall_width_m + 2 * _WIDER_M,
        wall_height_m=max(_LOWER * plan.wall_height_m, 4.5),
        distance_m=2 * plan.distance_m + _BEHIND_DRONE_M,
        scenery=Scenery(light=plan.scenery.light),
    )


class Reflection:
    def __init__(self, plan: FlightPlan, opposite: Raycaster):
        self._reflectance, self._opposite = plan.scenery.reflectance, opposite
        self._origin_m = np.array([-_WIDER_M, plan.distance_m + _BEHIND_DRONE_M, 0.0])

    def add(self, view: View, world_from_camera: Pose) -> View:
        """The depth stays the pane's."""
        opposite_from_camera = world_from_camera.copy()
        opposite_from_camera[:3, 3] -= self._origin_m
        glazed, rgb = view.glazing > 0, view.rgb.copy()
        mirrored = self._opposite.draw(opposite_from_camera).rgb[glazed] ** GAMMA
        linear = rgb[glazed] ** GAMMA + self._reflectance * view.glazing[glazed, None] * mirrored
        rgb[glazed] = np.minimum(np.rint(linear ** (1 / GAMMA)), 255)
        return view._replace(rgb=rgb)
