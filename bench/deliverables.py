"""What an export is worth on site, and what it costs."""

import shutil
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from cairn_bringup.simulator.facade import design_facade, window_corners_m
from cairn_bringup.simulator.materials import Material
from cairn_bringup.simulator.plan import DEMO, FlightPlan
from cairn_bringup.simulator.scenes import HALL
from cairn_core.errors import InputError
from cairn_core.geometry import transform_points
from cairn_export.projection.projector import Projector
from cairn_export.projection.saving import read_saved
from common import projector_trials as trials
from common.cases import case_parser
from common.landmarks import Elevation, TrueWall
from common.reference import yardstick_ms
from common.runs import cairn, mapped
from common.scoring import fit
from common.store import stored_flight, workplace
from common.tables import print_heading, print_row

_SEEDS, _PLACES = range(3), range(3)
_DOT_SPACING_M, _DOT_M = 0.7, 0.04
_HIDDEN_M = 0.5
_TRIALS = 200


def cost(reference: Path, store: Path) -> None:
    run = mapped(store / "facade_brick", [reference / "data/facade_brick"])
    cairn("export", run, "--out", store / "facade_brick-export")  # compiles the kernels
    costs = cairn("export", run, "--out", store / "facade_brick-export")
    print_heading(["Wall time, s", "CPU time, s", "Peak memory, MB", "Yardstick, ms"])
    print_row(
        [
            f"{figure:.1f}"
            for figure in (
                costs["wall_s"],
                costs["cpu_s"],
                costs["peak_mb"],
                yardstick_ms(reference / "tools"),
            )
        ]
    )


def hall(_reference: Path, store: Path) -> None:
    flights = [stored_flight(store, plan) for plan in HALL]
    run, out = mapped(store / "hall", flights), store / "hall-export"
    true, tape = TrueWall(HALL[0]), []
    corners_m, jambs_m = _corners(HALL[0])
    print_heading(["Scale", "Corners", "Found", "Median, cm", "95 %, cm", "Worst found, cm"])
    for scale in ("the sensors'", "taped"):
        cairn("export", run, "--out", out, *tape)
        elevation = Elevation(out, run, flights[0])
        found_m = elevation.corners_m(true, corners_m, jambs_m)
        found = np.isfinite(found_m[:, 0])
        errors_m = _fitted_errors_m(found_m, corners_m, found)
        # A corner behind the balustrade has that one's depth. It counts, but must not tilt the fit.
        errors_m = _fitted_errors_m(found_m, corners_m, errors_m < _HIDDEN_M)
        figures_m = *_quantiles(errors_m, [0.5, 0.95]), np.nanmax(errors_m)
        print_row([scale, str(len(found)), str(found.sum()), *(f"{100 * m:.1f}" for m in figures_m)])
        within_reach = np.flatnonzero(found & (corners_m[:, 2] < 1.5))
        ends = within_reach[corners_m[within_reach, 0].argsort()[[0, -1]]]
        ends_map_m = transform_points(elevation.map_from_wall, found_m[ends])
        tape = [
            "--tape",
            *map("{:.4f}".format, ends_map_m.ravel()),
            np.linalg.norm(np.subtract(*corners_m[ends])),
        ]


def projector(_reference: Path, store: Path) -> None:
    print_heading(
        [
            "Wall",
            "Place",
            "Points",
            "Dots",
            "Median miss, cm",
            "90 %, cm",
            "Predicted: typical, cm",
            "Worst, cm",
        ]
    )
    for seed in _SEEDS:
        flight = stored_flight(store, plan := replace(DEMO, seed=seed))
        run, out = mapped(store / f"wall{seed}", [flight]), store / f"wall{seed}-export"
        cairn("export", run, "--out", out)
        true, elevation = TrueWall(plan), Elevation(out, run, flight)
        targets_m = _paint_dots(out / "dots.png", true, elevation)
        for place in _PLACES:
            rng = np.random.default_rng([seed, place])
            lamp = trials.random_projector(rng, plan.wall_width_m, plan.wall_height_m)
            for name, points_m in _point_sets(true, elevation).items():
                pixels = np.hstack(
                    [elevation.find(true, points_m), trials.picked(lamp, points_m, rng).pixels]
                )
                header = "elevation_x,elevation_y,projector_x,projector_y"
                np.savetxt(out / "points.csv", pixels, "%.0f", ",", header=header, comments="")
                shutil.rmtree(out / "projectors", ignore_errors=True)
                given = "--points", out / "points.csv", "--size", "1920x1080", "--artwork", out / "dots.png"
                cairn("projector", out, "one", *given, "--out", out / "shown.png")
                misses_m = _misses_m(out / "shown.png", lamp, true, targets_m)
                predicted = read_saved(out / "projectors/one")["predicted_miss"]
                figures_m = *_quantiles(misses_m, [0.5, 0.9]), *predicted.values()
                print_row(
                    [str(seed), str(place), name, str(len(misses_m)), *(f"{100 * m:.1f}" for m in figures_m)]
                )


def honesty(_reference: Path, _store: Path) -> None:
    """The solver alone, on an exact model. Each figure but the shares is the median of the trials."""
    cases = {
        "8 on one plane": (trials.ON_THE_WALL,),
        "the same, with --throw": (trials.ON_THE_WALL, True),
        "the same, with --throw and --shift": (trials.ON_THE_WALL, True, True),
        "6 on the wall, 2 on the portico": (trials.WITH_THE_PORTICO,),
        "the same, picked to 3 px": (trials.WITH_THE_PORTICO, False, False, 3.0),
    }
    print_heading(
        [
            "Points",
            "Typical, cm: predicted",
            "true",
            "Worst, cm: bound",
            "true",
            "Within the bound",
            "Refused",
        ]
    )
    for name, case in cases.items():
        results = []
        for seed in range(_TRIALS):
            try:
                results.append(trials.trial(seed, *case))
            except InputError:
                continue
        typical, bound, true_typical, true_worst = 100 * np.transpose(results)
        medians = (f"{np.median(column):.1f}" for column in (typical, true_typical, bound, true_worst))
        print_row([name, *medians, f"{(true_worst < bound).mean():.0%}", f"{1 - len(results) / _TRIALS:.1%}"])


def _corners(plan: FlightPlan) -> tuple[np.ndarray, np.ndarray]:
    """The openings' corners, and a point on the jamb beside each."""
    corners_m = window_corners_m(plan)
    outward = np.sign(corners_m - corners_m.mean(1, keepdims=True))
    return corners_m.reshape(-1, 3), (corners_m + outward * (0.065, 0, -0.1)).reshape(-1, 3)


def _fitted_errors_m(found_m: np.ndarray, true_m: np.ndarray, fitted: np.ndarray) -> np.ndarray:
    """Of all the points, after a rigid fit of some."""
    return np.linalg.norm(transform_points(fit(found_m[fitted], true_m[fitted])[0], found_m) - true_m, axis=1)


def _point_sets(true: TrueWall, elevation: Elevation) -> dict[str, np.ndarray]:
    """Upper corners of windows, all over the wall; and the same with two traded for the balcony's."""
    tops_m = window_corners_m(true.plan)[:, 1::2].reshape(-1, 3)
    tops_m = tops_m[np.isfinite(elevation.find(true, tops_m)[:, 0])]
    spots = np.array([(x, z) for x in (0, 1, 0.3, 0.7) for z in (0, 1)]) * (
        true.plan.wall_width_m,
        true.plan.wall_height_m,
    )
    windows_m = tops_m[np.linalg.norm(spots[:, None] - tops_m[:, [0, 2]], axis=2).argmin(1)]
    return {
        "windows": windows_m,
        "and balcony": np.vstack([windows_m[[0, 1, 2, 3, 5, 7]], _balcony_m(true.plan)]),
    }


def _balcony_m(plan: FlightPlan) -> np.ndarray:
    """The upper front corners of its deck."""
    boxes = [box for box, kind in design_facade(plan) if kind is Material.STONE and box[2] > 100]
    x0, y, _, x1, _, z = min(boxes, key=lambda box: box[1])
    return np.array([(x0, y, z), (x1, y, z)]) / 100


def _paint_dots(path: Path, true: TrueWall, elevation: Elevation) -> np.ndarray:
    """On a grid of spots of the wall, wherever they show in the elevation. Returns their true places."""
    xs, zs = (
        np.arange(0.4, side - 0.3, _DOT_SPACING_M)
        for side in (true.plan.wall_width_m, true.plan.wall_height_m)
    )
    points_m = np.array([(x, 0.0, z) for x in xs for z in zs])
    faces = true.faces_at(points_m)
    points_m[:, 1] = true.surface.bounds_m[faces, 0, 1]
    pixels = elevation.find(true, points_m)
    painted = (faces >= 0) & (true.surface.materials[faces] != Material.GLASS) & np.isfinite(pixels[:, 0])
    artwork = np.zeros(elevation.size_px[::-1], np.uint8)
    for x, y in np.rint(16 * pixels[painted]).astype(int).tolist():
        cv2.circle(artwork, (x, y), round(16 * _DOT_M / elevation.m_per_px), 255, -1, cv2.LINE_AA, 4)
    cv2.imwrite(str(path), artwork)
    return points_m[painted]


def _misses_m(shown: Path, lamp: Projector, true: TrueWall, targets_m: np.ndarray) -> np.ndarray:
    """From each spot that the true projector can light, to where its dot's middle lands on the true mesh."""
    targets_m = targets_m[
        np.linalg.norm(_landings_m(lamp, lamp.pixels(targets_m), true) - targets_m, axis=1) < 1e-3
    ]
    dots = cv2.connectedComponentsWithStats(np.uint8(cv2.imread(str(shown), cv2.IMREAD_GRAYSCALE) > 127))[3][
        1:
    ]
    gaps_m = np.linalg.norm(targets_m[:, None] - _landings_m(lamp, dots, true), axis=2)
    return np.nanmin(gaps_m, axis=1)


def _landings_m(lamp: Projector, pixels: np.ndarray, true: TrueWall) -> np.ndarray:
    beams = lamp.beams(pixels)
    ends = (true.surface.solids_m - lamp.position_m) / beams[:, None, None]
    enters, leaves = ends.min(2).max(2), ends.max(2).min(2)
    reach = np.where((enters <= leaves) & (enters > 0), enters, 1e6).min(1)
    return lamp.position_m + beams * reach[:, None]


def _quantiles(errors_m: np.ndarray, shares: list[float]) -> np.ndarray:
    """What was not found counts as the worst."""
    return np.quantile(np.nan_to_num(errors_m, nan=np.inf), shares, method="higher")


def main() -> None:
    cases = {case.__name__: case for case in (cost, projector, hall, honesty)}
    given = case_parser(__doc__, list(cases), list(cases)).parse_args()
    with workplace(given.keep) as store:
        for name in given.only:
            print(f"\n{name}\n")
            cases[name](given.reference, store)


if __name__ == "__main__":
    main()
