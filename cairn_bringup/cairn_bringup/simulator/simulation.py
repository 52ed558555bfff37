"""A plan's world, which can be asked for the truth without writing anything."""

from functools import cached_property

import numpy as np

from cairn_bringup.simulator import imu
from cairn_bringup.simulator.camera import make_camera, make_mount, pixel_rays, ray_density_px, state_rig
from cairn_bringup.simulator.facade import design_facade, design_obstacle
from cairn_bringup.simulator.materials import Material
from cairn_bringup.simulator.motion import Motion
from cairn_bringup.simulator.plan import FlightPlan
from cairn_bringup.simulator.raycast import Raycaster, View
from cairn_bringup.simulator.reflection import Reflection, plan_opposite
from cairn_bringup.simulator.surface import Surface, build_surface
from cairn_bringup.simulator.textures import bake_textures
from cairn_core.geometry import Pose
from cairn_core.rig import Rig


class Simulation:
    """The building and its textures are made when first needed. `rig` is the true one."""

    def __init__(self, plan: FlightPlan):
        self.plan = plan
        self.motion = Motion(plan)
        self.rig = Rig(make_camera(plan), make_mount(), imu.NOISE, plan.time_offset_s)
        self.stated_rig = state_rig(plan)

    def time_offset_s(self, time_s: float) -> float:
        """IMU clock minus camera clock."""
        drift = self.plan.clock_drift
        share = -np.expm1(-time_s / drift.settling_s) if drift.settling_s else time_s / self.motion.duration_s
        return float(self.plan.time_offset_s + drift.by_s * share)

    @cached_property
    def surface(self) -> Surface:
        return build_surface(design_facade(self.plan))

    @cached_property
    def obstacle(self) -> Surface:
        """No part of `surface`."""
        return build_surface(design_obstacle(self.plan))

    def on_blank(self, points_m: np.ndarray, within_m: float = 0.002) -> np.ndarray:
        """Which of (N, 3) points lie on the blank third."""
        return self.surface.made_of(Material.SMOOTH).distance_m(points_m) < within_m

    def on_ironwork(self, points_m: np.ndarray, within_m: float = 0.002) -> np.ndarray:
        return self.surface.made_of(Material.IRON).distance_m(points_m) < within_m

    def on_obstacle(self, points_m: np.ndarray, within_m: float = 0.2) -> np.ndarray:
        """Which points lie that near the obstacle, and no nearer to the ground or the wall."""
        near = self.obstacle.distance_m(points_m) < within_m
        near[near] = self.surface.distance_m(points_m[near]) > within_m
        return near

    @cached_property
    def rays(self) -> np.ndarray:
        """(H, W, 2): where each pixel meets the camera's plane z = 1."""
        return pixel_rays(self.rig.camera)

    def world_from_camera(self, time_s: np.ndarray | float) -> Pose:
        return self.motion.pose(time_s) @ self.rig.body_from_camera

    def render(self, world_from_camera: Pose, obstructed: bool = False) -> View:
        """Through the rig's lens, so the depth image is distorted like the picture."""
        view = (self._obstructed if obstructed else self._clear).draw(world_from_camera)
        return self._reflection.add(view, world_from_camera) if self.plan.scenery.reflectance else view

    @cached_property
    def _clear(self) -> Raycaster:
        return self._raycaster(self.plan, self.surface)

    @cached_property
    def _obstructed(self) -> Raycaster:
        return self._raycaster(self.plan, self.surface.beside(self.obstacle))

    @cached_property
    def _reflection(self) -> Reflection:
        opposite = plan_opposite(self.plan)
        return Reflection(self.plan, self._raycaster(opposite, build_surface(design_facade(opposite))))

    def _raycaster(self, plan: FlightPlan, surface: Surface) -> Raycaster:
        density_px, mirrors = ray_density_px(self.rig.camera, self.rays), plan.scenery.reflectance > 0
        return Raycaster(surface, bake_textures(plan, surface), self.rays, density_px, mirrors)
