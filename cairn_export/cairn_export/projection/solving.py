"""From picked points to a projector, and to others that the points allow just as well."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import fdtrc

from cairn_core.errors import InputError
from cairn_export.projection.fitting import LENS, Fitter, Trials
from cairn_export.projection.projector import Projector

MIN_POINTS = 6
MIRRORED = (
    "The points fit only a mirrored picture. Count pixels from the top left corner, with x to the right and "
    "y down, and switch off the projector's rear projection."
)

# The log of the throw ratio, and the shift: of projectors at large, and as a data sheet or a menu gives them.
_USUAL_LENS, _USUAL_SIGMAS, _GIVEN_SIGMAS = (0.4, 0.0, 0.0), (0.7, 0.15, 0.4), (0.01, 0.01, 0.01)
_START_LENSES = np.array([(0.4, 0.0, 0.0), (-0.7, 0.0, 0.5), (-0.7, 0.0, -0.5), (1.4, 0.0, 0.0)])
_PICK_SIGMA_PX, _MODEL_SIGMA_M = 1.0, 0.005
_NOISE_WEIGHT = 4  # those two count as this many residuals, since few points say little of their own noise
_HOPELESS_SIGMAS = 6.0
_FALSE_ALARMS = 0.002
_MOST_STRAYS, _BEAM = 3, 6
_AS_GOOD = 6.0  # in variances: a fit that is worse by less is a rival
_CONTRADICTED = 25.0  # in variances
_DRAWS = 100


@dataclass(frozen=True)
class Picks:
    names: list[str]
    points_m: np.ndarray  # (N, 3)
    pixels: np.ndarray  # (N, 2)


@dataclass(frozen=True)
class Optics:
    """What the user knows of the projector."""

    size_px: tuple[int, int]
    throw_ratio: float | None = None
    shift: tuple[float, float] | None = None

    def belief(self) -> tuple[np.ndarray, np.ndarray]:
        given = np.array([np.log(self.throw_ratio or np.nan), *(self.shift or (np.nan, np.nan))])
        unknown = np.isnan(given)
        return np.where(unknown, _USUAL_LENS, given), np.where(unknown, _USUAL_SIGMAS, _GIVEN_SIGMAS)


@dataclass(frozen=True)
class Solution:
    projector: Projector
    used: np.ndarray  # (N,) False for a point that was mis-picked
    misfits_px: np.ndarray  # (N,)
    alternatives: list[Projector]  # drawn as often as they are likely
    looseness: float  # the points' scatter over that of careful picks, and at least 1


def solve(picks: Picks, optics: Optics) -> Solution:
    _check_spread(picks, optics.size_px)
    problem = _Problem(picks, optics.size_px)
    used, free_cost, free_lens = problem.screen()
    variance, freedom = max(free_cost / (2 * used.sum() - 9), 1.0), _noise(free_cost, used.sum())[1]
    lens, lens_sigmas = optics.belief()
    weights = used / (problem.sigma_px * math.sqrt(variance))
    starts = np.array([[free_lens, lens, *_START_LENSES]])
    best = problem.fitter.fit(Trials.of(picks.pixels, weights[None], lens, lens_sigmas), starts)
    if (lens_sigmas != _USUAL_SIGMAS).any() and best.costs[0] > free_cost / variance + _CONTRADICTED:
        raise InputError(
            "The points contradict the lens that you gave. By themselves they suggest a throw ratio of "
            f"{np.exp(free_lens[0]):.2f} and a shift of {100 * free_lens[1]:.0f} {100 * free_lens[2]:.0f} %. "
            "Check the zoom and --size, or leave out --throw and --shift."
        )
    projector = problem.fitter.projector(best, 0)

    # Each alternative is the best fit after the picks and the beliefs are shaken by their own errors.
    rng = np.random.default_rng(0)
    sigmas_px = problem.sigma_px * np.sqrt(variance * freedom / rng.chisquare(freedom, (_DRAWS, 1)))
    pixels = picks.pixels + sigmas_px[..., None] * rng.normal(size=(_DRAWS, *picks.pixels.shape))
    lenses = rng.normal(lens, lens_sigmas, (_DRAWS, 3))
    starts = np.stack(np.broadcast_arrays(lenses, best.unknowns[:, LENS]), 1)
    shaken = problem.fitter.fit(Trials.of(pixels, used / sigmas_px, lenses, lens_sigmas), starts)
    alternatives = [problem.fitter.projector(shaken, i) for i in range(_DRAWS) if shaken.costs[i] < np.inf]
    misfits_px = np.linalg.norm(projector.pixels(picks.points_m) - picks.pixels, axis=1)
    return Solution(projector, used, misfits_px, alternatives, math.sqrt(variance))


def _check_spread(picks: Picks, size_px: tuple[int, int]) -> None:
    if (count := len(np.unique(picks.points_m.round(3), axis=0))) < MIN_POINTS:
        raise InputError(f"A projector needs {MIN_POINTS} different points, and there are {count}. Add more.")
    outside = ((picks.pixels < -1) | (picks.pixels > size_px)).any(1)
    if outside.any():
        x, y = picks.pixels[outside.argmax()]
        raise InputError(
            f"Point {picks.names[outside.argmax()]} is at pixel {x:g}, {y:g}, which a picture of "
            f"{size_px[0]} x {size_px[1]} does not have. Correct the point, or --size."
        )
    for places in (picks.points_m, picks.pixels):
        extents = np.linalg.svd(places - places.mean(0), compute_uv=False)
        if extents[1] <= 0.01 * extents[0]:
            raise InputError("The points lie along one line. Spread them over the whole picture.")


def _noise(cost: float, points: int) -> tuple[float, int]:
    """A pick's variance over the expected one, and the degrees of freedom of that estimate."""
    freedom = _NOISE_WEIGHT + 2 * points - 9
    return (_NOISE_WEIGHT + cost) / freedom, freedom


class _Ranking(NamedTuple):
    """Subsets of the points, the best fitting first."""

    subsets: np.ndarray  # (S, N) masks
    costs: np.ndarray
    lenses: np.ndarray


class _Problem:
    """The points alone, with nothing given of the lens."""

    def __init__(self, picks: Picks, size_px: tuple[int, int]):
        self._picks, self._size_px, self.fitter = picks, size_px, Fitter(picks.points_m, size_px)
        spread_px, spread_m = (
            np.median(np.linalg.norm(places - np.median(places, 0), axis=1))
            for places in (picks.pixels, picks.points_m)
        )
        self.sigma_px = math.hypot(_PICK_SIGMA_PX, _MODEL_SIGMA_M * spread_px / max(spread_m, 0.1))

    def screen(self) -> tuple[np.ndarray, float, np.ndarray]:
        """The points that agree, their cost and their lens."""
        count = len(self._picks.names)
        subsets = np.ones((1, count), bool)
        chosen = ranked = self._ranked(subsets, self._picks.pixels)
        for strays in range(1, min(_MOST_STRAYS, count - 5) + 1):
            if ranked.costs[0] < 2 * (count - strays):  # nothing is left to explain
                break
            subsets = np.unique(
                (ranked.subsets[:_BEAM, None] & ~np.eye(count, dtype=bool)).reshape(-1, count), axis=0
            )
            ranked = self._ranked(subsets[subsets.sum(1) == count - strays], self._picks.pixels)
            dropped = int(chosen.subsets[0].sum()) - (count - strays)
            variance, freedom = _noise(ranked.costs[0], count - strays)
            chance = fdtrc(
                2 * dropped, freedom, (chosen.costs[0] - ranked.costs[0]) / (2 * dropped * variance)
            )
            if chance * math.comb(count - strays + dropped, dropped) < _FALSE_ALARMS:
                chosen = ranked
        subsets, costs, lenses = chosen
        self._check(subsets, costs)
        return subsets[0], costs[0], lenses[0]

    def _ranked(self, subsets: np.ndarray, pixels: np.ndarray) -> _Ranking:
        trials = Trials.of(pixels, subsets / self.sigma_px, *Optics(self._size_px).belief())
        fits = self.fitter.fit(trials, np.tile(_START_LENSES, (len(subsets), 1, 1)))
        order = fits.costs.argsort()
        return _Ranking(subsets[order], fits.costs[order], fits.unknowns[order, LENS])

    def _check(self, subsets: np.ndarray, costs: np.ndarray) -> None:
        kept, whole = subsets[0].sum(), np.ones_like(subsets[:1])
        variance = max(_noise(costs[0], kept)[0], 1.0)
        if variance > 1 or kept < whole.size:
            mirrored = self._ranked(whole, self._picks.pixels * (1, -1) + (0, self._size_px[1] - 1)).costs[0]
            if mirrored + _CONTRADICTED < self._ranked(whole, self._picks.pixels).costs[0] and (
                _noise(mirrored, whole.size)[0] < min(variance + 1, _HOPELESS_SIGMAS**2)
            ):
                raise InputError(MIRRORED)
        if not variance < _HOPELESS_SIGMAS**2:
            raise InputError(
                "No projector fits these points. Check that each pixel is in its own point's row, that the "
                "header names the right frame, and that the projector's keystone and warping are off."
            )
        rivals = subsets[costs < costs[0] + _AS_GOOD * variance]
        if kept < whole.size and (len(rivals) > 1 or kept < MIN_POINTS):
            suspects = (" and ".join(np.array(self._picks.names)[~subset]) for subset in rivals)
            raise InputError(
                f"Point {', or '.join(suspects)} is mis-picked: the rest agree without it, but are too few "
                "to go on with. Pick it again, or add points."
            )
