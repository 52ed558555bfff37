"""How far from its place a solved projector's light may land, over all of the model that it lights."""

from typing import NamedTuple

import numpy as np

from cairn_export.projection.projector import Projector

_WORST = 0.995  # of the lit surface: stray specks of mesh do not count, and a portico does
_SURE = 0.95


class Miss(NamedTuple):
    typical_m: float  # the median over the model that is to be expected
    worst_m: float  # what its worst part stays within, 19 times in 20
    worst_at_m: np.ndarray  # (3,)


def misses_m(solved: Projector, true: Projector, points_m: np.ndarray, facings: np.ndarray) -> np.ndarray:
    """Along each point's wall, whose normal is in `facings`."""
    beams, ways_m = true.beams(solved.pixels(points_m)), points_m - true.position_m
    reach = np.einsum("ij,ij->i", ways_m, facings) / np.einsum("ij,ij->i", beams, facings)
    return np.linalg.norm(beams * reach[:, None] - ways_m, axis=1)


def predict(
    solved: Projector, alternatives: list[Projector], points_m: np.ndarray, facings: np.ndarray
) -> Miss:
    found_m = np.array([misses_m(solved, other, points_m, facings) for other in alternatives])
    typical_m, worst_m = np.quantile(found_m, [0.5, _WORST], axis=1)
    place = np.argsort(np.median(found_m, 0))[int(_WORST * len(points_m))]
    return Miss(float(np.median(typical_m)), float(np.quantile(worst_m, _SURE)), points_m[place])
