"""Flies a plan, and writes its recording and its truth."""

from collections import deque
from pathlib import Path

import numpy as np
from tqdm import tqdm

from cairn_bringup.simulator.bag import Bag
from cairn_bringup.simulator.camera import Sensor, frame_times_s
from cairn_bringup.simulator.imu import simulate_imu
from cairn_bringup.simulator.navigation import simulate_barometer, simulate_gnss
from cairn_bringup.simulator.plan import DEMO, EPOCH_NS, SHORT, FlightPlan, stamp_ns
from cairn_bringup.simulator.simulation import Simulation
from cairn_bringup.simulator.truth import SeenMasonry, write_mesh, write_ply
from cairn_core.errors import InputError
from cairn_core.measurements import GnssFix, ImuSample, Pressure
from cairn_core.tum import write_poses

__all__ = ["DEMO", "SHORT", "FlightPlan", "write_flight"]

_IMAGE_DELAY_S = 0.03  # from exposure to logging
_SEEN_EVERY_S = 0.5


def write_flight(folder: Path, plan: FlightPlan) -> None:
    """Write `bag/`, `truth.tum`, `truth_mesh.ply` and `truth_seen.ply`. The plan decides every byte."""
    simulation = Simulation(plan)
    motion = simulation.motion
    times_s = frame_times_s(plan, motion.duration_s)
    if not len(times_s):
        raise InputError(
            f"The flight ends after {motion.duration_s:.1f} s, so a recording from {plan.start_s} s has no "
            "frames. Lower start_s, or lengthen the flight."
        )
    if (folder / "bag").exists():
        raise InputError(f"{folder} already holds a recording. Name another folder, or delete it.")

    imu = simulate_imu(plan, motion)
    samples: list[ImuSample | GnssFix | Pressure]
    samples = [*imu, *simulate_gnss(plan, motion), *simulate_barometer(plan, motion)]
    with Bag(folder / "bag", plan, simulation.rig) as bag:
        bag.write_mount(stamp_ns(plan.start_s))
        seen_m = _record(bag, simulation, times_s, deque(sorted(samples, key=lambda sample: sample.stamp_ns)))

    stamps_ns = np.array([sample.stamp_ns for sample in imu])
    write_poses(folder / "truth.tum", stamps_ns, motion.pose((stamps_ns - EPOCH_NS) * 1e-9))
    write_mesh(folder / "truth_mesh.ply", simulation.surface)
    write_ply(folder / "truth_seen.ply", seen_m)


def _record(bag: Bag, simulation: Simulation, times_s: np.ndarray, samples: deque) -> np.ndarray:
    """Log each frame among the other sensors' samples, and return the masonry that the frames showed."""
    plan = simulation.plan
    sensor, seen = Sensor(plan), SeenMasonry(simulation)
    for index, time_s in enumerate(tqdm(times_s, "Simulating", unit="frame", disable=None)):
        world_from_camera = simulation.world_from_camera(time_s)
        view = simulation.render(world_from_camera)
        if index % np.ceil(_SEEN_EVERY_S * plan.image_rate_hz) == 0:
            seen.add(view, world_from_camera)
        logged_ns = stamp_ns(time_s + _IMAGE_DELAY_S)
        while samples and samples[0].stamp_ns <= logged_ns:
            bag.write_sample(samples.popleft())
        bag.write_image(sensor.expose(view.rgb, time_s), stamp_ns(time_s - plan.time_offset_s), logged_ns)
    for sample in samples:
        bag.write_sample(sample)
    return seen.points_m()
