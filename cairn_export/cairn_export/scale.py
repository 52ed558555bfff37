"""Where an export's size comes from, and what the taped distances say of it."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from cairn_core.errors import InputError
from cairn_core.surfels import join
from cairn_core.tapes import doubt
from cairn_export.source import Source

_END_SIGMA_RADII = 0.7  # of the surfels: how well an end can be picked
_OFF_SURFACE_RADII = 20.0
_PLAUSIBLE = 0.15  # no sensor leaves the scale further off


class Taped(NamedTuple):
    ends_map_m: np.ndarray  # (2, 3)
    taped_m: float

    @property
    def mapped_m(self) -> float:
        return float(np.linalg.norm(np.subtract(*self.ends_map_m)))


@dataclass(frozen=True)
class Scale:
    factor: float  # the export's metres in one of the scan's
    sensors: list[str]  # what gave the scan its own size: imu, gnss, depth camera, outside poses
    sigma: float | None  # as a share: of the tape if there is one, or else from the sensors' noise
    tapes: list[dict]
    warnings: list[str]


def find_scale(source: Source, sensors: list[str], sensors_sigma: float | None, tapes: list[Taped]) -> Scale:
    """The first tape sets it."""
    if not tapes:
        return Scale(1.0, sensors, sensors_sigma, [], [])
    radius_m = float(np.median(source.surfels["radius_m"]))
    for number, tape in enumerate(tapes, 1):
        _check_ends(number, tape, source.surfels, radius_m)
    first, warnings = tapes[0], []
    factor, end_sigma_m = first.taped_m / first.mapped_m, _END_SIGMA_RADII * radius_m
    sigma = math.sqrt(2) * end_sigma_m / first.mapped_m
    if doubted := doubt(first.taped_m, first.mapped_m, sets_scale=True):
        # Outside poses may come from photographs alone, in no unit at all.
        if "outside poses" not in sensors and abs(math.log(factor)) > max(
            _PLAUSIBLE, 5 * (sensors_sigma or 0)
        ):
            raise InputError(f"The first taped distance cannot set the scale. {doubted}")
        warnings.append(doubted)
    rows = [_compared(tape, factor, "check" if number else "scale") for number, tape in enumerate(tapes)]
    for number, (row, tape) in enumerate(zip(rows, tapes, strict=True), 1):
        if abs(row["error_m"]) > 4 * sigma * factor * math.hypot(first.mapped_m, tape.mapped_m):
            warnings.append(
                f"Taped distance {number} is {100 * abs(row['error_m']):.0f} cm off, more than picking "
                "explains. One of the tapes is wrong, or the map is bent."
            )
    return Scale(factor, sensors, sigma, rows, warnings)


def scaled(source: Source, factor: float) -> Source:
    """About the map's origin."""
    surfels, map_from_camera = join([source.surfels]), source.map_from_camera.copy()
    for field in ("position_m", "radius_m", "sigma_m"):
        surfels[field] *= factor
    map_from_camera[:, :3, 3] *= factor
    return replace(source, surfels=surfels, map_from_camera=map_from_camera)


def _check_ends(number: int, tape: Taped, surfels: np.ndarray, radius_m: float) -> None:
    if not (tape.taped_m > 0 and tape.mapped_m > radius_m):
        raise InputError(
            f"Taped distance {number} has no length. Give two ends, and the metres between them."
        )
    for end_m in tape.ends_map_m:
        gap_m = np.linalg.norm(surfels["position_m"] - end_m.astype(np.float32), axis=1).min()
        if gap_m > _OFF_SURFACE_RADII * radius_m:
            raise InputError(
                f"An end of taped distance {number} is {gap_m:.1f} m from anything that was mapped. "
                "Pick it in `cairn view`, or give it in the frame of the scan's surfels.ply."
            )


def _compared(tape: Taped, factor: float, role: str) -> dict:
    return {
        "role": role,
        "ends_map_m": tape.ends_map_m.round(4).tolist(),
        "taped_m": tape.taped_m,
        "exported_m": round(tape.mapped_m * factor, 4),
        "error_m": round(tape.mapped_m * factor - tape.taped_m, 4) + 0.0,
    }
