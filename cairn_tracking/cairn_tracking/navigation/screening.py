"""Finds the outliers and jumps in a sensor's misfit with the path."""

import numpy as np
from scipy.ndimage import median_filter

from cairn_tracking.navigation.wander import DRIFT_M2_PER_M, Misfits

FEWEST_ROWS = 3

_GATE_SIGMAS = 4.5
_MOST_LEVELS = 6


def sample_weights(misfit_m: np.ndarray, grade: np.ndarray, doubt_m: np.ndarray) -> np.ndarray:
    """Inverse variances, and zero for a sample that strays from its neighbours."""
    variance_m2 = (_usual(np.diff(misfit_m, axis=0) / grade[1:, None]) * grade) ** 2 + doubt_m**2 + 0.005**2
    stray_m = misfit_m - median_filter(misfit_m, (9, 1), mode="mirror")
    return ((stray_m**2).mean(axis=1) < _GATE_SIGMAS**2 * variance_m2) / variance_m2


def find_levels(misfits: Misfits, slack: float) -> tuple[np.ndarray, np.ndarray]:
    """Splits the rows where they jump; a stretch that jumps back rejoins its old level.

    Returns each row's level, from 0 for the commonest, or -1 if it is too brief to use; and how far the row
    has jumped from level 0. `slack` is the share of each step that the prediction may be off by.
    """
    steps_m, flown_m, gaps_s = (
        np.diff(a, axis=0) for a in (misfits.values_m, misfits.flown_m, misfits.times_s)
    )
    grade = np.maximum(misfits.grade[1:], misfits.grade[:-1])
    stretch = grade * np.sqrt(np.maximum(gaps_s / np.median(gaps_s), 1.0))
    variance_m2 = (_usual(steps_m / stretch[:, None]) * stretch) ** 2 + DRIFT_M2_PER_M * flown_m
    variance_m2 += (slack * flown_m) ** 2 + misfits.doubt_m[1:] ** 2 + misfits.doubt_m[:-1] ** 2
    sizes_m = np.linalg.norm(steps_m, axis=1)
    # A change of the declared sigma announces its jump, which the noise model then expects.
    jumps = (sizes_m > _GATE_SIGMAS * np.sqrt(variance_m2)) & (np.diff(misfits.grade) == 0)

    levels, heights_m = np.zeros(len(misfits.times_s), int), [np.zeros(steps_m.shape[1])]
    for step in np.flatnonzero(jumps):
        height_m = heights_m[levels[step]] + steps_m[step]
        apart_m = np.linalg.norm(heights_m - height_m, axis=1)
        if apart_m.min() < min(_GATE_SIGMAS * np.sqrt(variance_m2[step]), sizes_m[step] / 2):
            levels[step + 1 :] = apart_m.argmin()
        else:
            levels[step + 1 :] = len(heights_m)
            heights_m.append(height_m)
    counts = np.bincount(levels)
    order = np.argsort(-counts, kind="stable")
    ranks = np.argsort(order)
    ranks[(ranks >= _MOST_LEVELS) | (counts < FEWEST_ROWS)] = -1
    return ranks[levels], np.array(heights_m)[levels] - heights_m[order[0]]


def _usual(values: np.ndarray) -> float:
    """A sigma that outliers do not move."""
    return 1.48 * float(np.median(abs(values)))
