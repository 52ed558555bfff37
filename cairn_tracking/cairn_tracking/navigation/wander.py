"""Measures a sensor's noise from its misfit with poses that drift themselves.

The misfit is a linear function of a few unknowns, plus white noise, plus the sensor's wander (first-order
Gauss-Markov), plus the poses' drift (a random walk along the path). A Kalman filter gives its likelihood.
"""

from collections.abc import Iterable
from dataclasses import dataclass, fields, replace

import numpy as np

from cairn_core.jit import kernel

DRIFT_M2_PER_M = 0.01**2  # on the low side: what is in doubt is blamed on the sensor

_LEAST_WHITE_M = 0.01
_MEMORIES_S = (60.0, 240.0, 960.0)
_WANDERS, _WHITES_M = 1.5 ** np.arange(22), 0.005 * 2.0 ** np.arange(12)


@dataclass(frozen=True)
class Noise:
    white_m: float
    wander_m: float
    memory_s: float


@dataclass(frozen=True)
class Fit:
    surprise: float  # -2 log likelihood, but for a constant
    unknowns: np.ndarray
    covariance: np.ndarray


@dataclass(frozen=True)
class Misfits:
    times_s: np.ndarray  # (M,)
    flown_m: np.ndarray  # (M,)
    grade: np.ndarray  # (M,): the declared sigma over its usual value
    doubt_m: np.ndarray  # (M,): the path's own share of the white noise
    values_m: np.ndarray  # (M, axes): measured less predicted
    basis: np.ndarray  # (M, axes, unknowns)

    def __getitem__(self, rows: slice | np.ndarray) -> "Misfits":
        return Misfits(*(getattr(self, field.name)[rows] for field in fields(self)))

    def process(self, noise: Noise) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each row: the share of the last wander that is kept, the sigma of the new, and the white."""
        change = self.grade / np.roll(self.grade, 1)
        # A receiver that changes its sigma has changed its solution, and forgets that much of its error.
        likeness = np.exp(-np.diff(self.times_s, prepend=-np.inf) / noise.memory_s)
        likeness *= np.minimum(change, 1 / change)
        white_m = np.sqrt((noise.white_m * self.grade) ** 2 + self.doubt_m**2 + _LEAST_WHITE_M**2)
        return likeness * change, noise.wander_m * self.grade * np.sqrt(1 - likeness**2), white_m

    def fit(self, noise: Noise, priors: np.ndarray) -> Fit:
        """Generalised least squares. `priors` are the unknowns' sigmas."""
        count, axes = self.values_m.shape
        table = np.concatenate([self.basis * priors, self.values_m[..., None]], axis=2).reshape(count, -1)
        drift_m2 = DRIFT_M2_PER_M * np.diff(self.flown_m, prepend=0.0)
        spread = whiten(table, *self.process(noise), drift_m2)
        table = table.reshape(count * axes, -1)
        information = table[:, :-1].T @ table[:, :-1] + np.eye(len(priors))
        covariance = np.linalg.inv(information)
        unknowns = covariance @ (table[:, -1] @ table[:, :-1])
        left = table[:, -1] - table[:, :-1] @ unknowns
        surprise = left @ left + unknowns @ unknowns + axes * spread + np.linalg.slogdet(information)[1]
        return Fit(surprise, unknowns * priors, covariance * np.outer(priors, priors))


def measure_noise(misfits: Misfits, priors: np.ndarray, least_wander_m: float) -> Noise:
    def likeliest(rows: Misfits, noises: Iterable[Noise]) -> Noise:
        """From a list that runs upwards; it stops once the best is well behind."""
        tried: dict[Noise, float] = {}
        for noise in noises:
            tried[noise] = rows.fit(noise, priors).surprise + np.log(noise.wander_m)
            if tried[noise] > min(tried.values()) + 4:
                break
        return min(tried, key=tried.__getitem__)

    def widened(rows: Misfits, noise: Noise, least_m: float) -> Noise:
        return likeliest(rows, (replace(noise, wander_m=least_m * factor) for factor in _WANDERS))

    jitter_m = float(np.median(abs(np.diff(misfits.values_m, axis=0)) / misfits.grade[1:, None]))
    noise = widened(misfits, Noise(jitter_m / 2, least_wander_m, _MEMORIES_S[0]), least_wander_m)
    noise = likeliest(misfits, (replace(noise, white_m=white_m) for white_m in _WHITES_M))
    memories_s = [s for s in _MEMORIES_S if s <= max(np.ptp(misfits.times_s) / 2, _MEMORIES_S[0])]
    noise = min(
        (widened(misfits, replace(noise, memory_s=s), least_wander_m) for s in memories_s),
        key=lambda noise: misfits.fit(noise, priors).surprise - np.log(noise.memory_s),
    )
    # A receiver's own filter hides its wander from one second to the next, but not over longer strides.
    for stride in (3, 9, 27):
        if len(misfits.times_s) > 2 * stride:
            noise = widened(misfits[::stride], noise, noise.wander_m)
    return noise


@kernel
def whiten(
    table: np.ndarray, kept: np.ndarray, kick_m: np.ndarray, white_m: np.ndarray, drift_m2: np.ndarray
) -> float:
    """Turns each column into its innovations, in sigmas. Returns the log determinant of their covariance."""
    wander, drift = np.zeros(table.shape[1]), np.zeros(table.shape[1])
    wander_m2 = both_m2 = drifted_m2 = spread = 0.0
    for n in range(len(table)):
        wander_m2 = kept[n] ** 2 * wander_m2 + kick_m[n] ** 2
        both_m2 *= kept[n]
        drifted_m2 += drift_m2[n]
        total_m2 = wander_m2 + 2 * both_m2 + drifted_m2 + white_m[n] ** 2
        to_wander, to_drift = (wander_m2 + both_m2) / total_m2, (drifted_m2 + both_m2) / total_m2
        for c in range(table.shape[1]):
            news = table[n, c] - kept[n] * wander[c] - drift[c]
            wander[c] = kept[n] * wander[c] + to_wander * news
            drift[c] += to_drift * news
            table[n, c] = news / np.sqrt(total_m2)
        wander_m2 -= to_wander**2 * total_m2
        both_m2 -= to_wander * to_drift * total_m2
        drifted_m2 -= to_drift**2 * total_m2
        spread += np.log(total_m2)
    return spread
