"""The pictures of a flight, each made when it is asked for."""

from collections.abc import Callable
from functools import lru_cache

import cv2
import numpy as np

from cairn_bringup.simulator.airframe import Airframe
from cairn_bringup.simulator.camera import Sensor, frame_times_s, gain, jpeg
from cairn_bringup.simulator.people import People
from cairn_bringup.simulator.plan import FlightPlan
from cairn_bringup.simulator.raycast import View
from cairn_bringup.simulator.shutter import Shutter
from cairn_bringup.simulator.simulation import Simulation
from cairn_core.geometry import Pose

_STILL = 1e-9  # in metres and radians
_FRESH_FRAMES = 150  # of a rest; after them, the last few go round
_CYCLE_FRAMES = 16

Render = Callable[[Pose], View]


class Film:
    """`film[frame]` is a picture as the camera sends it. Frames count from switch-on."""

    def __init__(self, simulation: Simulation, render: Render | None = None):
        """`render` stands in for the simulation's own, so that flights can share what they have drawn."""
        self._plan, self._render = simulation.plan, render or simulation.render
        self._sensor, self._shutter = Sensor(self._plan), Shutter(simulation)
        self._people = People(simulation)
        self._simulation = simulation
        self._airframe = Airframe(simulation) if self._plan.imaging.airframe else None
        self._times_s = frame_times_s(self._plan, simulation.motion.duration_s)
        self.cameras = simulation.world_from_camera(self._times_s)
        steps = np.abs(np.diff(self.cameras, axis=0)).max(axis=(1, 2))
        self._obstructed = self._times_s < self._plan.scenery.obstacle_until_s
        changed = np.append(True, (steps > _STILL) | np.diff(self._obstructed))
        self._still_since = np.maximum.accumulate(np.arange(len(self)) * changed)
        self._drawn = lru_cache(maxsize=1)(self._draw)
        self._developed = lru_cache(maxsize=_CYCLE_FRAMES)(self._develop)

    def __len__(self) -> int:
        return len(self._times_s)

    def __getitem__(self, frame: int) -> bytes:
        time_s = self._times_s[frame]
        brightness = gain(self._plan, time_s)
        if self._people.about(time_s):
            return self._develop(frame, brightness, peopled=True)
        if self.repeats(frame):
            frame = self._still_since[frame] + _FRESH_FRAMES - 1 - frame % _CYCLE_FRAMES
        return self._developed(frame, brightness)

    def repeats(self, frame: int) -> bool:
        """Whether the camera has been still for so long that earlier pictures are used again."""
        return bool(frame - self._still_since[frame] >= _FRESH_FRAMES)

    def view(self, frame: int) -> tuple[View, Pose]:
        """The bare scene, and world_from_camera."""
        return self._drawn(self._still_since[frame])

    def _draw(self, frame: int) -> tuple[View, Pose]:
        camera = self.cameras[frame]
        if self._obstructed[frame]:
            return self._simulation.render(camera, obstructed=True), camera
        return self._render(camera), camera

    def _develop(self, frame: int, brightness: float, peopled: bool = False) -> bytes:
        time_s = self._times_s[frame]
        rgb = self._shutter.take(self.view(frame)[0], time_s)
        if peopled:
            rgb = self._people.draw(rgb, time_s)
        if self._airframe:
            rgb = self._airframe.draw(rgb, time_s)
        return encode(self._plan, self._sensor.expose(rgb, time_s, brightness))


def encode(plan: FlightPlan, rgb: np.ndarray) -> bytes:
    return rgb.tobytes() if plan.raw_images else jpeg(cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR))
