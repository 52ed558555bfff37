"""What the depth prior adds to a map and what it costs it, as Markdown tables.

The simulated cases use true depth, bent, in place of a network. `nonsense` maps facade_brick with `--model`.
"""

import argparse
import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import open3d
from scipy.spatial import KDTree

from cairn_bringup import run_folder
from cairn_bringup.simulator.faults import Route, Stop
from cairn_bringup.simulator.materials import Material
from cairn_bringup.simulator.scenes import SCENES
from cairn_bringup.simulator.simulation import Simulation
from cairn_core.errors import NothingMappedError
from cairn_core.geometry import transform_points
from cairn_core.tum import read_poses
from cairn_depth.network.prediction import Prediction
from cairn_depth.prior.fit import Fitter
from cairn_depth.prior.picture import resized, spread
from cairn_depth.prior.reference import cell_means
from common.bent_truth import bend, map_flight, poses_between, surfels_of, true_depth_m
from common.reference import add_reference, score_run
from common.runs import run_cairn
from common.scoring import fit_to_flight
from common.store import add_keep, stored_flight, workplace
from common.tables import print_heading, print_row

FIRST_SEED = 30  # the prior was tuned on lower ones
EDITIONS = {"landed": run_folder.LANDED, "final": ""}
STOP_S = (10.4, 17.0)  # the drone drifts 4 cm in this time
CALM = Route(calm_s=((0.0, 30.0),))
STILL = replace(SCENES["plain"], rows=1, start_s=STOP_S[0])
WITHOUT_PARALLAX = {
    "hover": replace(STILL, route=replace(CALM, stops=(Stop(10.0, 8.0),))),
    "turn": replace(STILL, route=replace(CALM, stops=(Stop(10.0, 8.0, turn_deg=70.0),))),
    "hover in gusts": replace(STILL, route=Route(stops=(Stop(10.0, 8.0),))),
    "head_on": SCENES["head_on"],
}
_STRAY_M = 0.3


def blank_third(work: Path, seeds: range, own_poses: bool) -> None:
    columns = ["recall off", "recall", "its precision", "lost at 5 cm", "lost at 15 cm", "in sky", "passes"]
    print_heading(["scene", "seed", "map", *columns])
    for seed in seeds:
        # Every other seed is overcast, with a network that takes the sky for a wall.
        name = ("blank", "overcast")[seed % 2]
        plan, runs = replace(SCENES[name], seed=seed), (work / "off", work / f"{name}-{seed}")
        flight, simulation = stored_flight(work / "flights", plan), Simulation(plan)
        given = flight / "bag", None if own_poses else flight / "truth.tum", simulation
        map_flight(*given, runs[0], "none")
        report = map_flight(*given, runs[1], wall_like_sky=name == "overcast")
        for edition in EDITIONS:
            off, on = (_judge_blank(flight, simulation, run, edition, own_poses) for run in runs)
            shares = [f"{share:.3f}" for share in (off[0], on[0], on[1])]
            lost = [f"{off[column] - on[column]:.4f}" for column in (2, 3)]
            print_row([name, str(seed), edition, *shares, *lost, f"{on[4]}", str(report["network_passes"])])


def _judge_blank(flight: Path, simulation: Simulation, out: Path, edition: str, own_poses: bool) -> tuple:
    """Recall and precision on the third, precision on the rest at 5 and 15 cm, and guesses in the sky."""
    surfels, seen_m = surfels_of(out, edition), _seen_m(flight)
    points_m = surfels["position_m"].astype(float)
    if own_poses:
        path = read_poses(out / EDITIONS[edition] / run_folder.TRAJECTORY)
        points_m = transform_points(fit_to_flight(flight, *path)[0], points_m)
    errors_m = simulation.surface.distance_m(points_m)
    blank = simulation.surface.made_of(Material.SMOOTH).distance_m(points_m) <= np.minimum(errors_m, _STRAY_M)
    in_sky = (
        (surfels["inferred"] > 0) & (errors_m > _STRAY_M) & (points_m[:, 2] > simulation.plan.wall_height_m)
    )
    return (
        np.mean(KDTree(points_m).query(seen_m[simulation.on_blank(seen_m)])[0] < 0.15),
        np.mean(errors_m[blank] < 0.15),
        np.mean(errors_m[~blank] < 0.05),
        np.mean(errors_m[~blank] < 0.15),
        in_sky.sum(),
    )


def without_parallax(work: Path, seed: int) -> None:
    print_heading(["flight", "network", "measured", "inferred", "their median error, m", "recall at 50 cm"])
    for name, plan in WITHOUT_PARALLAX.items():
        plan = replace(plan, seed=seed)
        flight, simulation = stored_flight(work / "flights", plan), Simulation(plan)
        poses = (
            flight / "truth.tum" if name == "head_on" else poses_between(flight, *STOP_S, work / "poses.tum")
        )
        for kind, options in {"off": {"model": "none"}, "relative": {}, "metric": {"metric": True}}.items():
            try:
                map_flight(flight / "bag", poses, simulation, out := work / f"{name}-{kind}", **options)
            except NothingMappedError:
                print_row([name, kind, "0", "0", "", "0.00"])
                continue
            surfels = surfels_of(out, "final")
            points_m, inferred = surfels["position_m"].astype(float), surfels["inferred"] > 0
            error = (
                f"{np.median(simulation.surface.distance_m(points_m[inferred])):.2f}"
                if inferred.any()
                else ""
            )
            recall = np.mean(KDTree(points_m).query(_seen_m(flight))[0] < 0.5)
            print_row([name, kind, str((~inferred).sum()), str(inferred.sum()), error, f"{recall:.2f}"])


def smoothing() -> None:
    """Scale and shift alone, fitted to true depth every two seconds of a flight."""
    simulation, rng = Simulation(replace(SCENES["plain"], seed=FIRST_SEED)), np.random.default_rng(0)
    view = simulation.rig.camera.pinhole.resized(160, 120)
    depths_m = [true_depth_m(simulation, simulation.world_from_camera(time_s)) for time_s in range(5, 20, 2)]
    print_heading(["model", "its own fit", "30 % of it", "the last fit", "the running fit"])
    for name, metric in {"jumping": False, "steady": True}.items():
        errors, last, running = [], None, None
        for depth_m in depths_m * 8:
            predicted = resized(bend(depth_m, rng, metric).inverse_depth, view)
            true = resized(1 / np.where(depth_m > 0, depth_m, np.float32(np.inf)), view)
            wall = (true > 0.05) & (spread(true) < 0.05 * true)
            samples = cell_means(wall, predicted, true, np.full_like(true, 0.002))
            if not (fit := Fitter().fit(Prediction(predicted, metric), samples, view)):
                continue
            own = np.array([fit.scale, fit.shift])
            blend = own if running is None else running + 0.3 * (own - running)
            if last is not None:
                ratios = [
                    np.polyval(each, predicted[wall]) / true[wall] for each in (own, blend, last, running)
                ]
                errors.append(np.median(np.abs(np.array(ratios) - 1), axis=1))
            last, running = own, blend
        print_row([name, *(f"{100 * error:.1f} %" for error in np.median(errors, axis=0))])


def nonsense(work: Path, reference: Path, model: str) -> None:
    truth, tools, out = reference / "data/facade_brick", reference / "tools", work / "facade_brick"
    print_heading(["model", "F-score", "inferred, landed", "inferred, final", "network, s"])
    for name in ("none", model):
        arguments = ["map", str(truth / "bag"), f"--out={out}", "--overwrite", f"--set=depth.model={name}"]
        costs = run_cairn(arguments, out, tools)
        inferred = [str(np.count_nonzero(surfels_of(out, edition)["inferred"])) for edition in EDITIONS]
        f_score = score_run(tools, truth, out)["f_score"]
        print_row([Path(name).name, f"{f_score:.4f}", *inferred, f"{costs['network_s']:.1f}"])


def _seen_m(flight: Path) -> np.ndarray:
    return np.asarray(open3d.io.read_point_cloud(str(flight / "truth_seen.ply")).points)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("case", choices=("blank", "still", "smoothing", "nonsense"))
    add("--seeds", type=int, default=4, help="flights past a blank third")
    add("--own-poses", action="store_true", help="for those, in place of the true ones")
    add_reference(parser, "--reference")
    add("--model", help="an untrained model, as bench/stand_in.py writes one")
    add_keep(parser)
    given = parser.parse_args()
    if given.case == "nonsense" and not (given.reference and given.model):
        parser.error("nonsense needs --reference and --model")
    os.environ["TQDM_DISABLE"] = "1"
    with workplace(given.keep) as work:
        if given.case == "blank":
            blank_third(work, range(FIRST_SEED, FIRST_SEED + given.seeds), given.own_poses)
        elif given.case == "still":
            without_parallax(work, FIRST_SEED)
        elif given.case == "smoothing":
            smoothing()
        else:
            nonsense(work, given.reference, given.model)


if __name__ == "__main__":
    main()
