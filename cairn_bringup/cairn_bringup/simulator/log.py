"""All that a flight's sensors send, in the order of arrival: for a bag, or straight for tracking."""

import heapq
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from cairn_bringup.recordings.one_clock import on_one_clock
from cairn_bringup.recordings.recording import Recording
from cairn_bringup.recordings.source import Sample, Source
from cairn_bringup.simulator.camera import Sensor, frame_times_s
from cairn_bringup.simulator.checks import during
from cairn_bringup.simulator.depth_camera import measure_depth
from cairn_bringup.simulator.film import Film, encode
from cairn_bringup.simulator.imu import simulate_imu
from cairn_bringup.simulator.navigation import simulate_barometer, simulate_gnss
from cairn_bringup.simulator.plan import FlightPlan, stamp_ns
from cairn_bringup.simulator.simulation import Simulation
from cairn_core.errors import InputError
from cairn_core.images import compressed_frame, frame_of
from cairn_core.measurements import DepthImage, Frame, GnssFix, ImuSample, Pressure, Shot
from cairn_core.pixel_formats import BitDepth, raw_pixels

_IMAGE_DELAY_S = 0.03  # from exposure to logging

Pictures = Film | Sequence[bytes]
Reading = ImuSample | GnssFix | Pressure


class Exposure(NamedTuple):
    frame: int  # of the film
    time_s: float
    stamp_ns: int  # on the camera's clock
    logged_ns: int


class Log:
    def __init__(self, simulation: Simulation):
        plan, motion = simulation.plan, simulation.motion
        times_s = frame_times_s(plan, motion.duration_s)
        frames = np.flatnonzero((times_s >= plan.start_s) & ~during(plan.outages.camera_s, times_s))
        if not len(frames):
            raise InputError(
                f"The flight ends after {motion.duration_s:.1f} s, so a recording from {plan.start_s} s has "
                "no frames. Lower start_s, shorten the camera's outages, or lengthen the flight."
            )
        self.exposures = [
            Exposure(frame, t, stamp_ns(t - simulation.time_offset_s(t)), stamp_ns(t + _IMAGE_DELAY_S))
            for frame, t in zip(frames.tolist(), times_s[frames].tolist(), strict=True)
        ]
        self._readings: list[Reading] = [
            *simulate_imu(plan, motion),
            *simulate_gnss(plan, motion),
            *simulate_barometer(plan, motion),
        ]
        self._readings.sort(key=_arrival_ns)
        self._simulation, self._plan, self._sensor = simulation, plan, Sensor(plan)

    def __iter__(self) -> Iterator[Reading | Exposure]:
        return iter(heapq.merge(self._readings, self.exposures, key=_arrival_ns))

    def picture(self, exposure: Exposure, pictures: Pictures) -> bytes:
        if not during(self._plan.outages.black_s, exposure.time_s):
            return pictures[exposure.frame]
        black = np.zeros((*self._plan.image_size[::-1], 3), np.uint8)
        return encode(self._plan, self._sensor.expose(black, exposure.time_s))

    def depth(self, exposure: Exposure) -> tuple[int, np.ndarray]:
        """The depth camera's stamp, and its image in millimetres."""
        simulation, plan = self._simulation, self._plan
        assert plan.depth_camera
        time_s = exposure.time_s + plan.depth_camera.delay_s
        view = simulation.render(simulation.world_from_camera(time_s), time_s < plan.scenery.obstacle_until_s)
        depth_mm = measure_depth(plan, view, simulation.rig.camera.pinhole.fx, exposure.frame)
        stamp = exposure.stamp_ns + round(plan.depth_camera.delay_s * 1e9)
        return stamp, depth_mm * ~during(plan.outages.depth_s, time_s)


def open_flight(plan: FlightPlan, pictures: Pictures | None = None) -> Recording:
    """What reading the plan's bag would give. `pictures` is the film of a plan that is `filmed()` alike."""
    simulation = Simulation(plan)
    log, film = Log(simulation), Film(simulation) if pictures is None else pictures
    width, height = plan.image_size

    def decode(exposure: Exposure) -> Frame:
        picture = log.picture(exposure, film)
        if not plan.raw_images:
            return compressed_frame(exposure.stamp_ns, picture)
        data = np.frombuffer(picture, np.uint8)
        return frame_of(
            exposure.stamp_ns, raw_pixels(data, "rgb8", width, height, 3 * width, False, BitDepth())
        )

    def decode_depth(exposure: Exposure) -> DepthImage:
        stamp, depth_mm = log.depth(exposure)
        return DepthImage(stamp, depth_mm / np.float32(1000))

    def shot(exposure: Exposure) -> Shot:
        depth = partial(decode_depth, exposure) if plan.depth_camera else None
        return Shot(exposure.stamp_ns, partial(decode, exposure), depth)

    def samples() -> Iterator[Sample]:
        return (shot(entry) if isinstance(entry, Exposure) else entry for entry in log)

    source = Source(
        lambda: simulation.stated_rig, len(log.exposures), lambda: map(shot, log.exposures), samples, []
    )
    return Recording(on_one_clock(source), None)


def _arrival_ns(entry: Reading | Exposure) -> int:
    return entry.logged_ns if isinstance(entry, Exposure) else entry.stamp_ns
