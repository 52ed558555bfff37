"""From a table of points to a saved projector's record, with its predicted miss and what would lessen it."""

from dataclasses import asdict

import numpy as np

from cairn_core.errors import InputError
from cairn_core.geometry import transform_points
from cairn_export.projection.drawing import lit_points
from cairn_export.projection.model import Model
from cairn_export.projection.picks import locate
from cairn_export.projection.point_table import Row
from cairn_export.projection.prediction import Miss, predict
from cairn_export.projection.saving import FORMAT, describe
from cairn_export.projection.solving import MIRRORED, Optics, Solution, solve

_GOOD_M, _GOOD_PX = 0.05, 7.0  # for the worst part: a miss below either needs no advice
_FLAT = 0.35  # points that span less of the lit model's depth hardly tell the lens
_GRAZING = 0.15  # the cosine below which a wall is too edge-on to project on
_LEAST_LIT = 20
_LOOSE = 2.5
_LOOSE_FIT = (
    "The points fit loosely. Check that they were read off elevation.png at its own size, that no columns "
    "are swapped, and that keystone is off."
)


def align(rows: list[Row], optics: Optics, model: Model, saved_points: list[dict]) -> dict:
    picks = locate(rows, model, saved_points)
    solution = solve(picks, optics)
    projector = solution.projector
    lit_m, walls = lit_points(model, projector)
    ways_m = projector.position_m - lit_m
    faced = (ways_m * model.facings[walls]).sum(1) > _GRAZING * np.linalg.norm(ways_m, axis=1)
    lit_m, walls = lit_m[faced], walls[faced]
    if len(lit_m) < _LEAST_LIT:  # points on one plane fit a mirrored picture too, from behind the wall
        raise InputError(MIRRORED)
    miss = predict(projector, solution.alternatives, lit_m, model.facings[walls])
    advice = _advice(solution, miss, optics, picks.points_m[solution.used], lit_m)
    points_map_m = transform_points(np.linalg.inv(model.facade_from_map), picks.points_m)
    points = zip(rows, points_map_m, solution.used.tolist(), solution.misfits_px.round(2), strict=True)
    return {
        "format": FORMAT,
        **describe(projector, model.facade_from_map),
        "scan": model.manifest["scan"],
        "given": asdict(optics),
        "fit_px": round(float(np.sqrt(np.mean(solution.misfits_px[solution.used] ** 2))), 2),
        "predicted_miss": {"typical_m": round(miss.typical_m, 4), "worst_m": round(miss.worst_m, 4)},
        "advice": " ".join(filter(None, [_LOOSE_FIT * (solution.looseness > _LOOSE), advice])),
        "points": [
            row._asdict()
            | {"used": used, "misfit_px": misfit_px, "map_m": map_m, "host": model.hosts.nearest(map_m)}
            for row, map_m, used, misfit_px in points
        ],
    }


def _advice(solution: Solution, miss: Miss, optics: Optics, points_m: np.ndarray, lit_m: np.ndarray) -> str:
    projector = solution.projector
    pixel_m = np.linalg.norm(miss.worst_at_m - projector.position_m) / projector.view.fx
    if miss.worst_m < max(_GOOD_M, _GOOD_PX * pixel_m):
        return ""
    x, y = projector.pixels(miss.worst_at_m[None])[0]
    where = f"near the projector's pixel {x:.0f}, {y:.0f}, where the miss is worst"
    unknown = [
        text
        for text, value in (
            ("the throw ratio (--throw)", optics.throw_ratio),
            ("the lens shift (--shift)", optics.shift),
        )
        if value is None
    ]
    otherwise = f" Or give {' and '.join(unknown)}." * bool(unknown)
    across = np.linalg.svd(points_m - points_m.mean(0))[2][2]
    if np.ptp(points_m @ across) > _FLAT * np.ptp(np.quantile(lit_m @ across, [0.005, 0.995])):
        return f"Add points towards the picture's edges, on what stands out most, and {where}.{otherwise}"
    return (
        "The points lie nearly on one plane, so whatever stands off it may be missed. "
        f"Add two or more points off that plane, one of them {where}.{otherwise}"
    )
