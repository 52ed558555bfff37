"""Counts a run's surfels by where they lie in a simulated flight's world."""

from pathlib import Path

import numpy as np
from scipy.spatial import KDTree

from cairn_bringup import run_folder
from cairn_bringup.simulator.plan import FlightPlan
from cairn_bringup.simulator.simulation import Simulation
from cairn_core.scan import Edition, Scan
from common.reference import trajectory_scorer
from common.runs import Figures

_STRAY_M = 0.3  # from every true surface, or three tolerances if that is more
_GROUND_M = 0.5
_AIRFRAME_M = 1.0


def strays(tools: Path, flight: Path, out: Path, plan: FlightPlan, tolerance_m: float) -> Figures:
    """Those that lie on nothing, and how much of any ironwork has a surfel as near as recall asks."""
    simulation, points_m = Simulation(plan), _surfels_m(tools, flight, out)
    astray = simulation.surface.distance_m(points_m) > max(_STRAY_M, 3 * tolerance_m)
    strays_m = points_m[astray & (points_m[:, 2] > _GROUND_M)]
    by_drone = KDTree(np.loadtxt(flight / "truth.tum")[::10, 1:4]).query(strays_m)[0] < _AIRFRAME_M
    _, y_m, z_m = strays_m[~by_drone].T
    sky = z_m > plan.wall_height_m
    figures = {
        "surfels": len(points_m),
        "in_sky": sky.sum(),
        "behind_wall": (~sky & (y_m > 0)).sum(),
        "before_wall": (~sky & (y_m <= 0)).sum(),
        "on_airframe": by_drone.sum(),
    }
    if plan.scenery.ironwork:
        seen_m = _read_points_m(flight / "truth_seen.ply")
        gaps_m = KDTree(points_m).query(seen_m[simulation.on_ironwork(seen_m)])[0]
        figures["ironwork_recall"] = (gaps_m < 1.5 * tolerance_m).mean()
    return figures


def on_obstacle(tools: Path, flight: Path, out: Path, plan: FlightPlan) -> int:
    return int(Simulation(plan).on_obstacle(_surfels_m(tools, flight, out)).sum())


def kept_and_shown(out: Path, edition: Edition) -> np.ndarray:
    """The surfels that the scan holds, and those of them that its file shows."""
    with Scan(out) as scan:
        kept = sum(len(submap.surfels) for submap in scan.submaps(edition))
    folder = out / run_folder.LANDED if edition == "landed" else out
    return np.array([kept, len(_read_points_m(folder / run_folder.SURFELS))])


def _surfels_m(tools: Path, flight: Path, out: Path) -> np.ndarray:
    """In the truth's frame, by the trajectory's similarity fit."""
    paths = np.loadtxt(flight / "truth.tum"), np.loadtxt(out / run_folder.TRAJECTORY)
    (scale, rotation, shift_m), _ = trajectory_scorer(tools)(*paths)
    return scale * _read_points_m(out / run_folder.SURFELS) @ rotation.T + shift_m


def _read_points_m(path: Path) -> np.ndarray:
    import open3d  # late, since it would swell the process that starts the runs

    return np.asarray(open3d.io.read_point_cloud(str(path)).points)
