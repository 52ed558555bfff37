"""Flies a plan, and writes its recording and its truth."""

from pathlib import Path

import cv2
import numpy as np
from tqdm import tqdm

from cairn_bringup.simulator.airframe import Airframe
from cairn_bringup.simulator.bag import Bag
from cairn_bringup.simulator.film import Film, Render
from cairn_bringup.simulator.imu import sample_times_s
from cairn_bringup.simulator.log import Exposure, Log
from cairn_bringup.simulator.plan import EPOCH_NS, FlightPlan, stamp_ns
from cairn_bringup.simulator.simulation import Simulation
from cairn_bringup.simulator.truth import SeenMasonry, write_mesh, write_ply
from cairn_core.errors import InputError
from cairn_core.tum import write_poses

_SEEN_EVERY_S = 0.5


def write_flight(folder: Path, plan: FlightPlan, render: Render | None = None) -> None:
    """Write `bag/`, and the files named `truth*` beside it. The plan decides every byte."""
    simulation = Simulation(plan)
    log = Log(simulation)
    if (folder / "bag").exists():
        raise InputError(f"{folder} already holds a recording. Name another folder, or delete it.")
    with Bag(folder / "bag", plan, simulation.stated_rig) as bag:
        bag.write_mount(stamp_ns(plan.start_s))
        seen_m = _record(bag, log, Film(simulation, render), simulation)
    write_path(folder / "truth.tum", simulation)
    write_mesh(folder / "truth_mesh.ply", simulation.surface)
    write_ply(folder / "truth_seen.ply", seen_m)
    if plan.imaging.airframe:
        cv2.imwrite(
            str(folder / "truth_mask.png"), np.where(Airframe(simulation).covered, 0, 255).astype(np.uint8)
        )


def write_path(path: Path, simulation: Simulation) -> None:
    """The IMU's true pose at each of its samples."""
    times_s = sample_times_s(simulation.plan, simulation.motion)
    stamps_ns = np.array([stamp_ns(time_s) for time_s in times_s[times_s >= simulation.plan.start_s]])
    write_poses(path, stamps_ns, simulation.motion.pose((stamps_ns - EPOCH_NS) * 1e-9))


def _record(bag: Bag, log: Log, film: Film, simulation: Simulation) -> np.ndarray:
    """Returns the masonry that the camera faced."""
    seen = SeenMasonry(simulation)
    stride = int(np.ceil(_SEEN_EVERY_S * simulation.plan.image_rate_hz))
    looks = {exposure.frame for exposure in log.exposures[::stride]}
    with tqdm(total=len(log.exposures), desc="Simulating", unit="frame", disable=None) as bar:
        for entry in log:
            if not isinstance(entry, Exposure):
                bag.write_sample(entry)
                continue
            bag.write_image(log.picture(entry, film), entry.stamp_ns, entry.logged_ns)
            if simulation.plan.depth_camera:
                bag.write_depth(*log.depth(entry), entry.logged_ns)
            if entry.frame in looks and not film.repeats(entry.frame):
                seen.add(*film.view(entry.frame))
            bar.update()
    return seen.points_m()
